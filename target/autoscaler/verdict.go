// Package autoscaler reads, from the events of Cluster Autoscaler and Karpenter, whether a node is coming for a pod.
package autoscaler

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// firstWord is how long Cluster Autoscaler may take to speak of a new pod. It leaves one for GPUs alone for 30 s.
const firstWord = time.Minute

// Evidence is what autoscalers have said.
type Evidence struct {
	// Pod are the events about the pod, from any source, and Status those about Cluster Autoscaler's status ConfigMap.
	Pod, Status []*corev1.Event
	// Created is when the pod was.
	Created time.Time
	// ClusterAutoscalerRuns says that it has spoken of anything lately.
	ClusterAutoscalerRuns bool
}

// Verdict returns the autoscalers' last word on a pod, or nil, and when time alone changes that, or zero.
// Where two run, a node from either will do.
func Verdict(evidence Evidence, now time.Time) (verdict *v1alpha1.ScaleUpVerdict, changesAt time.Time) {
	cluster, changesAt := followOrders(evidence, now)
	other := lastOfKarpenter(evidence.Pod)
	switch due := evidence.Created.Add(firstWord); {
	case other == nil, cluster != nil && cluster.Outlook == v1alpha1.ScaleUpScaling:
		return cluster, changesAt
	case cluster == nil && other.Outlook == v1alpha1.ScaleUpCannot && evidence.ClusterAutoscalerRuns && now.Before(due):
		return nil, due
	default:
		return other, time.Time{}
	}
}

func lastOfKarpenter(events []*corev1.Event) (verdict *v1alpha1.ScaleUpVerdict) {
	for _, event := range inOrder(events) {
		switch source := SourceOf(event); {
		case source != names.Karpenter && source != names.EKSAutoMode: // The scheduler says FailedScheduling too.
		case event.Reason == "Nominated":
			verdict = verdictOf(v1alpha1.ScaleUpScaling, event)
		case event.Reason == "FailedScheduling":
			verdict = verdictOf(v1alpha1.ScaleUpCannot, event)
		}
	}
	return verdict
}

func verdictOf(outlook v1alpha1.ScaleUpOutlook, event *corev1.Event) *v1alpha1.ScaleUpVerdict {
	// Cluster Autoscaler gives these reasons for every group, also one that would not do. So a failure of any may be the true cause.
	atLimit := strings.Contains(event.Message, "max node group size reached") && !strings.Contains(event.Message, "in backoff") ||
		strings.Contains(event.Message, "exceed limits for nodepool")
	return &v1alpha1.ScaleUpVerdict{Outlook: outlook, AtLimit: atLimit && outlook == v1alpha1.ScaleUpCannot, Message: text.Truncate(event.Message, text.MaxMessage)}
}

// SourceOf returns the component that wrote an event.
func SourceOf(event *corev1.Event) string {
	return cmp.Or(event.Source.Component, event.ReportingController)
}

// inOrder sorts events by when they were last seen. Most have whole seconds, so ties go by the order in which they were stored.
func inOrder(events []*corev1.Event) []*corev1.Event {
	return slices.SortedStableFunc(slices.Values(events), func(a, b *corev1.Event) int {
		stored, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion) // It is 0 for a malformed one.
		return cmp.Or(LastSeen(a).Compare(LastSeen(b)), stored)
	})
}

// LastSeen returns when an event last happened, in whichever field its recorder uses.
func LastSeen(event *corev1.Event) time.Time {
	switch {
	case event.Series != nil:
		return event.Series.LastObservedTime.Time
	case !event.LastTimestamp.IsZero():
		return event.LastTimestamp.Time
	case !event.EventTime.IsZero():
		return event.EventTime.Time
	default:
		return event.CreationTimestamp.Time
	}
}
