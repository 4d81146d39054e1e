package autoscaler

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/names"
)

// logLength bounds a Log. A busy autoscaler writes a few events on its status in a minute.
const logLength = 512

// Log keeps the events about Cluster Autoscaler's status ConfigMap as they were when they were seen. Its
// recorder combines similar events into one object, and so overwrites their messages. The zero value is empty.
type Log struct {
	mu     sync.Mutex
	events []*corev1.Event
}

// Add notes an event if it is of that kind, and reports whether it is.
func (l *Log) Add(event *corev1.Event) bool {
	if SourceOf(event) != names.ClusterAutoscaler || event.InvolvedObject.Kind != "ConfigMap" {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// A handler sees each version twice: as the new one, and then as the old.
	if slices.Contains(l.events, event) {
		return true
	}
	l.events = append(l.events[max(0, len(l.events)-logLength+1):], event)
	return true
}

// Since returns the events from a time on.
func (l *Log) Since(start time.Time) []*corev1.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.events), func(event *corev1.Event) bool { return LastSeen(event).Before(start) })
}
