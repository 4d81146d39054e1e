// Package history records every change to the pods of a lab, and checks Outrigger's guarantees
// against that record. It reads what Kubernetes stored about pods, and never Outrigger's own
// account of them: not the claim, and not a chaperon's status.
package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Kind is what an object is to a proxy pod.
type Kind string

const (
	// Proxy is the user's pod in the source.
	Proxy Kind = "proxy pod"
	// Copy is a pod in a target: held, a candidate or a delegate.
	Copy Kind = "pod"
	// Chaperon is a PodChaperon, of which only the existence is recorded.
	Chaperon Kind = "chaperon"
)

// Event is the state of one object after one write.
type Event struct {
	// Revision orders the events of all clusters.
	Revision int64
	// Seen is when it was recorded. It leads to the right place in the logs, and no check reads it.
	Seen time.Time
	// Pod is the name of the proxy pod that the object is, or is for.
	Pod string

	Kind          Kind
	Cluster, Name string
	UID           types.UID
	Finalizers    []string
	// Deleting objects have a deletion timestamp. Gone ones were removed by this write.
	Deleting, Gone bool

	Node  string
	Gated bool
	Phase corev1.PodPhase
	// Disrupted pods have the condition DisruptionTarget, which a proxy pod gets before it is deleted for its delegate.
	Disrupted bool
}

// Ended reports whether a pod's phase is terminal.
func (e Event) Ended() bool { return e.Phase == corev1.PodSucceeded || e.Phase == corev1.PodFailed }

// candidate reports whether a target's scheduler may bind the pod, and its autoscaler act on it.
func (e Event) candidate() bool {
	return e.Kind == Copy && !e.Gated && e.Node == "" && !e.Deleting && !e.Gone
}

func (e Event) object() string { return fmt.Sprintf("%s %s/%s", e.Kind, e.Cluster, e.Name) }

func (e Event) String() string {
	text := fmt.Sprintf("%d: %s", e.Revision, e.object())
	if e.Gone {
		return text + " gone"
	}
	if e.Phase != "" {
		text += " " + string(e.Phase)
	}
	if e.Gated {
		text += " gated"
	}
	if e.Node != "" {
		text += " on " + e.Node
	}
	if e.Deleting {
		text += " deleting"
	}
	if len(e.Finalizers) > 0 {
		text += fmt.Sprintf(" finalizers=%v", e.Finalizers)
	}
	return text
}

// Remaining returns the last event of each object that exists after all the events.
func Remaining(events []Event) []Event {
	present := map[types.UID]Event{}
	for _, e := range events {
		if e.Gone {
			delete(present, e.UID)
		} else {
			present[e.UID] = e
		}
	}
	return slices.SortedFunc(maps.Values(present), func(a, b Event) int { return cmp.Compare(a.Revision, b.Revision) })
}
