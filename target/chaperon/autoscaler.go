package chaperon

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// outlooks gives the meaning of each autoscaler's event reasons. The source of
// an event matters: Karpenter's FailedScheduling is not the scheduler's.
var outlooks = map[string]map[string]v1alpha1.ScaleUpOutlook{
	"cluster-autoscaler": {
		"TriggeredScaleUp":  v1alpha1.ScaleUpScaling,
		"NotTriggerScaleUp": v1alpha1.ScaleUpCannot,
		"FailedScaleUp":     v1alpha1.ScaleUpCannot,
	},
	"karpenter": {
		"Nominated":        v1alpha1.ScaleUpScaling,
		"FailedScheduling": v1alpha1.ScaleUpCannot,
	},
}

// verdictOf returns what the latest autoscaler event among a pod's says, or nil.
func verdictOf(events []*corev1.Event) *v1alpha1.ScaleUpVerdict {
	var latest *corev1.Event
	for _, event := range events {
		if outlookOf(event) != "" && (latest == nil || later(event, latest)) {
			latest = event
		}
	}
	if latest == nil {
		return nil
	}
	return &v1alpha1.ScaleUpVerdict{Outlook: outlookOf(latest), Message: text.Truncate(latest.Message, text.MaxMessage)}
}

func outlookOf(event *corev1.Event) v1alpha1.ScaleUpOutlook {
	source := event.Source.Component
	if source == "" {
		source = event.ReportingController
	}
	return outlooks[source][event.Reason]
}

// later orders events by when they were last seen. Most have whole seconds, so
// ties go by the order in which they were stored.
func later(a, b *corev1.Event) bool {
	if order := lastSeen(a).Compare(lastSeen(b)); order != 0 {
		return order > 0
	}
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order > 0
}

func lastSeen(event *corev1.Event) time.Time {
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
