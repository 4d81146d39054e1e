package protocol

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/proxy/placement"
)

// Running pods carry this condition through an upgrade.
func TestStoredClaimNeverChanges(t *testing.T) {
	stored := []corev1.PodCondition{{
		Type: "outrigger.dev/Claimed", Status: "True", Reason: "Claimed", LastTransitionTime: metav1.NewTime(now),
		Message: `{"node":"a","chaperon":"chaperon-a","podUID":"pod-a","since":"2026-01-02T03:04:05Z","deadline":"2026-01-02T03:19:05Z"}`,
	}}
	if diff := cmp.Diff(stored, NextForPod(given{offered("a"), seen("a", held)}.view()).Status.Conditions); diff != "" {
		t.Errorf("written (-want +got):\n%s", diff)
	}
	want := &Claim{Place: placement.Place{Node: "a"}, Chaperon: "chaperon-a", PodUID: "pod-a", Since: metav1.NewTime(now), Deadline: metav1.NewTime(now.Add(15 * time.Minute))}
	if diff := cmp.Diff(want, ClaimOf(&corev1.Pod{Status: corev1.PodStatus{Conditions: stored}})); diff != "" {
		t.Errorf("read (-want +got):\n%s", diff)
	}
}

func TestClearingAClaimClearsTheNomination(t *testing.T) {
	v := given{claimed, seen("a", declined)}.view()
	v.Pod.Status.NominatedNodeName = "a"
	v.Pod.Status = *NextForPod(v).Status
	if claim, nominated := ClaimOf(v.Pod), v.Pod.Status.NominatedNodeName; claim != nil || nominated != "" {
		t.Errorf("the pod still has the claim %v and the nomination %q", claim, nominated)
	}
}

func TestAnUnreadableClaimStillHolds(t *testing.T) {
	v := given{claimed, offered("b"), seen("b", held)}.view()
	v.Pod.Status.Conditions[0].Message = "{"
	if step := NextForPod(v); step.Action != "" {
		t.Errorf("got %s, although the pod may be running elsewhere", gist(step))
	}
}
