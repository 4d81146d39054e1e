package bystander

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/podstatus"
)

func TestStatusFor(t *testing.T) {
	now := metav1.Unix(100, 0)
	for _, tc := range []struct {
		name, owner string
		deleted     *metav1.Time
		phase, want corev1.PodPhase
		reason      string
	}{
		{"a DaemonSet's pod blocks no rollout", "DaemonSet", nil, "Pending", "Running", reasonNotForwarded},
		{"nor its own deletion", "DaemonSet", &now, "Running", "Failed", ""},
		{"any other stays Pending, and says why", "ReplicaSet", nil, "Pending", "Pending", reasonNotForwarded},
		{"a terminal phase never changes", "DaemonSet", &now, "Succeeded", "Succeeded", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			pod := &corev1.Pod{Status: corev1.PodStatus{Phase: tc.phase}}
			pod.DeletionTimestamp, pod.OwnerReferences = tc.deleted, []metav1.OwnerReference{{Kind: tc.owner, Controller: new(true)}}
			got := statusFor(pod, now.Time)
			if got.Phase != tc.want || got.Reason != tc.reason || podstatus.IsTrue(got, corev1.PodReady) != (tc.want == corev1.PodRunning) {
				t.Errorf("got %v, want %s with the reason %q", got, tc.want, tc.reason)
			}
			pod.Status = *got
			if diff := cmp.Diff(got, statusFor(pod, now.Add(time.Hour))); diff != "" {
				t.Errorf("a second look would write again:\n%s", diff)
			}
		})
	}
}
