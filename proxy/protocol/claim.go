package protocol

import (
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/proxy/placement"
)

// ClaimCondition holds a proxy pod's claim, as JSON in its message. It is in the
// status because a pod's author can neither forge nor drop that. It is True while
// the claim holds, and False, with the last claim, once that was declined.
const ClaimCondition corev1.PodConditionType = "outrigger.dev/Claimed"

// Claim names the one pod, in all targets, that may run for a proxy pod.
// Running pods carry it, so its fields must keep their meaning.
type Claim struct {
	placement.Place
	// Policy is the PlacementPolicy by which the place was chosen, and ClusterPolicy a ClusterPlacementPolicy that allowed it.
	Policy        string    `json:"policy,omitempty"`
	ClusterPolicy string    `json:"clusterPolicy,omitempty"`
	Chaperon      string    `json:"chaperon"`
	PodUID        types.UID `json:"podUID"`
	// Since is when the claim was made, and Deadline when to stop waiting for nodes.
	Since    metav1.Time `json:"since"`
	Deadline metav1.Time `json:"deadline"`
	// Grouped says that the pod was placed as a member of its group.
	Grouped bool `json:"grouped,omitempty"`
	// StandIns are the target's own objects that the pod uses, each as its kind and name.
	StandIns []string `json:"standIns,omitempty"`
}

// ClaimOf returns the claim that holds for a pod, or nil. It must not be modified.
func ClaimOf(pod *corev1.Pod) *Claim {
	claim, holds := lastClaim(pod)
	// If someone else bound the pod, they have taken it out of our hands.
	if !holds || pod.Spec.NodeName != "" && pod.Spec.NodeName != claim.Node {
		return nil
	}
	return claim
}

// HasClaim reports whether ClaimOf would return one. For a pod that is bound where we claimed it, it parses nothing.
func HasClaim(pod *corev1.Pod) bool {
	if condition := podstatus.Condition(&pod.Status, ClaimCondition); condition != nil && condition.Status == corev1.ConditionTrue {
		if rest, _ := strings.CutPrefix(condition.Message, `{"node":"`); strings.HasPrefix(rest, pod.Spec.NodeName+`",`) {
			return true
		}
	}
	return ClaimOf(pod) != nil
}

// lastClaim returns a pod's latest claim, if any, and whether it holds. One that
// cannot be read holds, on no target: the pod must not be offered again.
func lastClaim(pod *corev1.Pod) (claim *Claim, holds bool) {
	if pod == nil {
		return nil, false
	}
	condition := podstatus.Condition(&pod.Status, ClaimCondition)
	if condition == nil {
		return nil, false
	}
	if claim = parseClaim(condition.Message); claim == nil {
		claim = &Claim{Place: placement.Place{Node: pod.Spec.NodeName}}
	}
	return claim, condition.Status == corev1.ConditionTrue
}

// parsed holds recent claims by their JSON. A pod's claim is read dozens of times while it starts.
var parsed = lru.New(2048)

// parseClaim returns nil for a claim that cannot be read.
func parseClaim(encoded string) *Claim {
	if known, ok := parsed.Get(encoded); ok {
		return known.(*Claim)
	}
	claim := &Claim{}
	if json.Unmarshal([]byte(encoded), claim) != nil {
		return nil
	}
	parsed.Add(encoded, claim)
	return claim
}

func (c *Claim) names(chaperon Chaperon) bool {
	return c != nil && c.Node == chaperon.Node && c.Chaperon == chaperon.Name
}

func withClaim(pod *corev1.Pod, claim Claim) *corev1.PodStatus {
	// Strings and times always encode.
	encoded, _ := json.Marshal(claim)
	status := pod.Status.DeepCopy()
	podstatus.Set(status, corev1.PodCondition{Type: ClaimCondition, Status: corev1.ConditionTrue, Reason: "Claimed", Message: string(encoded)}, claim.Since.Time)
	return status
}

func withoutClaim(pod *corev1.Pod, claim *Claim, now time.Time) *corev1.PodStatus {
	status := pod.Status.DeepCopy()
	last := podstatus.Condition(status, ClaimCondition).Message
	podstatus.Set(status, corev1.PodCondition{Type: ClaimCondition, Status: corev1.ConditionFalse, Reason: "Declined", Message: last}, now)
	if status.NominatedNodeName == claim.Node {
		status.NominatedNodeName = ""
	}
	return status
}
