package history

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// FewestRunning returns the fewest delegates that ran at one time, and were not being deleted, after there had
// first been so many. It returns -1 if there never were.
func FewestRunning(events []Event, replicas int) int {
	running, fewest := sets.New[types.UID](), -1
	for _, e := range events {
		if running.Delete(e.UID); e.Kind == Copy && e.Phase == corev1.PodRunning && !e.Deleting && !e.Gone {
			running.Insert(e.UID)
		}
		if fewest < 0 && len(running) >= replicas || len(running) < fewest {
			fewest = len(running)
		}
	}
	return fewest
}
