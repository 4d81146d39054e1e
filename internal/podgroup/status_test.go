package podgroup

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestTally(t *testing.T) {
	phases := map[rune]corev1.PodPhase{'p': corev1.PodPending, 'r': corev1.PodRunning, 's': corev1.PodSucceeded, 'f': corev1.PodFailed}
	for letters, want := range map[string]tally{
		"p":   {Phase: "Pending"},
		"pr":  {Phase: "Scheduling", Running: 1},
		"rs":  {Phase: "Running", Running: 1, Succeeded: 1},
		"frr": {Phase: "Running", Running: 2, Failed: 1},
		"ssf": {Phase: "Finished", Succeeded: 2, Failed: 1},
		"sf":  {Phase: "Failed", Succeeded: 1, Failed: 1},
	} {
		var pods []*corev1.Pod
		for _, letter := range letters {
			pods = append(pods, &corev1.Pod{Status: corev1.PodStatus{Phase: phases[letter]}})
		}
		if got := tallyOf(pods, 2); got != want {
			t.Errorf("%s: got %+v, want %+v", letters, got, want)
		}
	}
}
