package simulation

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/protocol"
)

// flaw is a deliberate break in the protocol, to show that the checks can fail.
type flaw string

const (
	noFlaw             flaw = ""
	noGate             flaw = "pods are created without the gate"
	ungateAnyUID       flaw = "the gate is removed without a UID precondition"
	claimAnyVersion    flaw = "the claim is written without a version precondition"
	lostIsDeclined     flaw = "the agent takes a missing pod for Declined"
	vanishedIsDeclined flaw = "the source takes a missing chaperon for Declined"
	withdrawAnyVersion flaw = "a pod is withdrawn without a version precondition"
	sourceTrustsCache  flaw = "the source confirms nothing by a live read"
	agentTrustsCache   flaw = "the agent confirms nothing by a live read"
)

// declineVanished shows a claimed chaperon that was not found as Declined.
func declineVanished(v protocol.View) protocol.View {
	if claim := protocol.ClaimOf(v.Pod); claim != nil && claim.PodUID == v.Vanished {
		v.Chaperons = slices.Insert(v.Chaperons, 0, protocol.Chaperon{Node: claim.Node, PodChaperon: &v1alpha1.PodChaperon{
			ObjectMeta: metav1.ObjectMeta{Name: claim.Chaperon},
			Status:     v1alpha1.PodChaperonStatus{Phase: v1alpha1.ChaperonDeclined, PodUID: claim.PodUID},
		}})
	}
	return v
}
