package demo

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/test/lab"
)

// timeline is every version of the demo's pods, from the API servers' watches, on one clock.
type timeline struct {
	mu        sync.Mutex
	sightings []sighting
}

type sighting struct {
	at      time.Time
	cluster *lab.Cluster
	pod     *corev1.Pod
}

// watchPods records until the context ends.
func watchPods(ctx context.Context, clusters []*lab.Cluster) (*timeline, error) {
	t := &timeline{}
	for _, cluster := range clusters {
		// Any starting point will do, as there are no pods yet, and this one is served at once.
		watch, err := cluster.Clientset.CoreV1().Pods(namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return nil, fmt.Errorf("watching pods in %s: %w", cluster.Name, err)
		}
		go func() {
			for event := range watch.ResultChan() {
				if pod, ok := event.Object.(*corev1.Pod); ok {
					t.mu.Lock()
					t.sightings = append(t.sightings, sighting{at: time.Now(), cluster: cluster, pod: pod})
					t.mu.Unlock()
				}
			}
		}()
	}
	return t, nil
}

// find returns the earliest sighting that matches.
func (t *timeline) find(matches func(sighting) bool) (sighting, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.IndexFunc(t.sightings, matches); i >= 0 {
		return t.sightings[i], true
	}
	return sighting{}, false
}

// first waits until find has an answer.
func (t *timeline) first(ctx context.Context, what string, matches func(sighting) bool) (found sighting, err error) {
	err = poll(ctx, what, func(context.Context) (ok bool, _ error) {
		found, ok = t.find(matches)
		return ok, nil
	})
	return found, err
}
