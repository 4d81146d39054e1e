package protocol

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// latestClaim is far longer than a write can be on its way. One that is later
// still would fail its pod, and could not make it run twice.
const latestClaim = 10 * time.Minute

// TargetAction is a kind of request to a target.
type TargetAction string

const (
	// Create makes the offer's chaperon. It can land at any time: nothing runs.
	Create TargetAction = "Create"
	// Release lets the claimed pod, and only that UID, be scheduled.
	Release TargetAction = "Release"
	// Withdraw asks for the pod to be deleted unless it is bound.
	Withdraw TargetAction = "Withdraw"
	// Stop asks for the pod to be deleted, if the chaperon's resourceVersion is the
	// same: it may have been claimed and released since.
	Stop TargetAction = "Stop"
	// Permit evicts the proxy pod, or tells the target why it may not evict the delegate.
	Permit TargetAction = "Permit"
	// Discard deletes the chaperon, if its UID and resourceVersion are the same.
	Discard TargetAction = "Discard"
	// Verify reads the claimed chaperon live, as the cache does not have it.
	Verify TargetAction = "Verify"
)

// TargetStep is a request to a target.
type TargetStep struct {
	Action TargetAction
	// Name is the chaperon's, and Chaperon is nil for Create and Verify.
	Name     string
	Chaperon *v1alpha1.PodChaperon
	// PodUID is the pod to Release or Verify.
	PodUID types.UID
	Stop   *v1alpha1.Stop
	// Confirm marks a step that would do harm if the proxy pod is newer than we
	// think. It is taken only if a live read of that pod leads to it too.
	Confirm bool
}

// NextInTarget decides the next requests to the target behind a virtual node.
func NextInTarget(v View, node string) []TargetStep {
	var steps []TargetStep
	for _, chaperon := range v.Chaperons {
		if chaperon.Node != node {
			continue
		}
		if step := nextForChaperon(v, chaperon); step.Action != "" {
			step.Name, step.Chaperon = chaperon.Name, chaperon.PodChaperon
			steps = append(steps, step)
		}
	}

	claim := ClaimOf(v.Pod)
	if claim != nil && claim.Node == node && v.Claimed(claim) == nil && v.Vanished != claim.PodUID && !podstatus.Terminal(&v.Pod.Status) {
		steps = append(steps, TargetStep{Action: Verify, Name: claim.Chaperon, PodUID: claim.PodUID})
	}
	if offer := v.Unclaimed(claim); offer != nil && offer.Node == node && !offer.Sent && Pending(v.Pod) && v.Find(node, offer.Chaperon) == nil {
		steps = append(steps, TargetStep{Action: Create, Name: offer.Chaperon})
	}
	return steps
}

func nextForChaperon(v View, chaperon Chaperon) TargetStep {
	if v.Pod != nil && v.Pod.UID != chaperon.Spec.Source.PodUID {
		v.Pod = nil
	}
	claim := ClaimOf(v.Pod)
	if claim.names(chaperon) && claim.PodUID == chaperon.Status.PodUID {
		return nextForClaimed(v, claim, chaperon)
	}
	if Pending(v.Pod) && v.Unclaimed(claim).names(chaperon) {
		return TargetStep{}
	}
	step := nextForUnwanted(v, claim, chaperon)
	last, _ := lastClaim(v.Pod)
	declined := last.names(chaperon) && chaperon.Status.Phase == v1alpha1.ChaperonDeclined
	step.Confirm = chaperon.Status.PodUID != "" && !declined
	return step
}

func nextForClaimed(v View, claim *Claim, chaperon Chaperon) TargetStep {
	switch phase := chaperon.Status.Phase; {
	case phase == v1alpha1.ChaperonFinished && !v.Home.Draining:
		return TargetStep{} // The delegate stays, for its logs, as long as the proxy pod.
	case phase.Final() && podstatus.Terminal(&v.Pod.Status):
		return TargetStep{Action: Discard}
	case phase.Final():
		return TargetStep{} // The proxy pod has yet to hear of it.
	case over(v.Pod):
		return stop(v.Pod, chaperon)
	case phase == v1alpha1.ChaperonBound && chaperon.AwaitsPermit():
		return TargetStep{Action: Permit, Confirm: true}
	case phase == v1alpha1.ChaperonBound, chaperon.Spec.Withdraw:
		return TargetStep{}
	case v.Home.Draining, v.Home.Cordoned, v.Recalled == chaperon.Name:
		return TargetStep{Action: Withdraw}
	case v.held(v.Unclaimed(claim)) != nil:
		// The next target holds the pod already, so no refusal can strand it.
		return TargetStep{Action: Withdraw}
	case chaperon.Spec.Release == "" && v.cleared(claim, chaperon):
		return TargetStep{Action: Release, PodUID: claim.PodUID}
	default:
		return TargetStep{}
	}
}

// nextForUnwanted clears away a chaperon that is neither claimed nor on offer.
func nextForUnwanted(v View, claim *Claim, chaperon Chaperon) TargetStep {
	// A claim that is still on its way, or that another leader has yet to make,
	// would find the chaperon gone and fail the pod. None is made twice.
	last, _ := lastClaim(v.Pod)
	claimable := Pending(v.Pod) && !last.names(chaperon)
	// Or else a target that deletes each held pod would fill up with chaperons.
	ancient := !chaperon.CreationTimestamp.IsZero() && v.Now.Sub(chaperon.CreationTimestamp.Time) > latestClaim

	switch phase := chaperon.Status.Phase; {
	case chaperon.Status.PodUID == "", phase.Final() && !claimable, phase == v1alpha1.ChaperonDeclined && ancient:
		return TargetStep{Action: Discard}
	case phase.Final(), phase == v1alpha1.ChaperonBound && claimable && claim == nil:
		return TargetStep{}
	case !claimable, claim != nil:
		return stop(v.Pod, chaperon)
	case !chaperon.Spec.Withdraw:
		return TargetStep{Action: Withdraw}
	default:
		return TargetStep{}
	}
}

// stop gives the delegate the grace that the proxy pod was given. One that is gone
// was deleted by force, which must work when the delegate's node is dead too.
func stop(pod *corev1.Pod, chaperon Chaperon) TargetStep {
	want := &v1alpha1.Stop{GracePeriodSeconds: new(int64(0))}
	if pod != nil {
		want.GracePeriodSeconds = pod.DeletionGracePeriodSeconds
	}
	if have := chaperon.Spec.Stop; have != nil && (want.GracePeriodSeconds == nil || ptr.Equal(have.GracePeriodSeconds, want.GracePeriodSeconds)) {
		return TargetStep{}
	}
	return TargetStep{Action: Stop, Stop: want}
}
