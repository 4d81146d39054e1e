package chaperon

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/target/autoscaler"
)

const (
	// maxWarnings and maxReason are the limits of the schema.
	maxWarnings, maxReason     = 8, 128
	maxEvents, maxEventMessage = 24, 320
	// eventDelay is how long a Normal event waits for others, which bounds the rate of writes.
	eventDelay = 2 * time.Second
	// kubelet is the source of the Normal events that are passed on.
	kubelet = "kubelet"
	// An event that keeps coming is passed on again after repeatAfter, so that it
	// does not expire in the source.
	repeatAfter = 5 * time.Minute
)

// withWarnings returns a chaperon's warnings with what a pod's events add. A reason
// keeps its first message for a while: a kubelet says "Failed" with the cause of a
// failed pull, and then again with only "ErrImagePull".
func withWarnings(known []v1alpha1.Warning, events []*corev1.Event) []v1alpha1.Warning {
	warnings := slices.Clone(known)
	events = slices.DeleteFunc(slices.Clone(events), func(event *corev1.Event) bool {
		return event.Type != corev1.EventTypeWarning || event.Reason == "" || event.Reason == "FailedScheduling" || slices.Contains(names.Autoscalers, autoscaler.SourceOf(event))
	})
	// Names are in the order of creation.
	slices.SortFunc(events, func(a, b *corev1.Event) int { return strings.Compare(a.Name, b.Name) })
	for _, event := range events {
		warning := v1alpha1.Warning{
			Reason: text.Truncate(event.Reason, maxReason), Message: text.Truncate(event.Message, text.MaxMessage),
			Time: metav1.NewTime(autoscaler.LastSeen(event).Truncate(time.Second)),
		}
		switch i := slices.IndexFunc(warnings, func(w v1alpha1.Warning) bool { return w.Reason == warning.Reason }); {
		case i < 0:
			warnings = append(warnings, warning)
		case warning.Time.Sub(warnings[i].Time.Time) >= repeatAfter:
			warnings[i] = warning
		}
	}
	slices.SortStableFunc(warnings, func(a, b v1alpha1.Warning) int { return b.Time.Compare(a.Time.Time) })
	return warnings[:min(len(warnings), maxWarnings)]
}

// withEvents returns a chaperon's Normal events with what the kubelet's add, oldest first, and how
// long those may still wait for a report.
func withEvents(known []v1alpha1.Event, seen []*corev1.Event, now time.Time) (events []v1alpha1.Event, wait time.Duration) {
	seen = slices.DeleteFunc(slices.Clone(seen), func(event *corev1.Event) bool {
		return event.Type != corev1.EventTypeNormal || event.Source.Component != kubelet || event.Reason == ""
	})
	slices.SortFunc(seen, func(a, b *corev1.Event) int {
		return cmp.Or(autoscaler.LastSeen(a).Compare(autoscaler.LastSeen(b)), strings.Compare(a.Name, b.Name))
	})
	events = slices.Clone(known)
	for _, raw := range seen {
		event := v1alpha1.Event{
			Reason: text.Truncate(raw.Reason, maxReason), Message: text.Truncate(raw.Message, maxEventMessage),
			FieldPath: text.Truncate(raw.InvolvedObject.FieldPath, maxReason), Time: metav1.NewTime(autoscaler.LastSeen(raw).Truncate(time.Second)),
		}
		i := slices.IndexFunc(events, func(e v1alpha1.Event) bool { return e.Reason == event.Reason && e.FieldPath == event.FieldPath })
		switch {
		case i < 0 && (len(known) < maxEvents || event.Time.After(known[len(known)-1].Time.Time)):
			events = append(events, event)
		case i < 0: // It has had its turn, and was dropped for lack of room.
		case event.Time.Sub(events[i].Time.Time) >= repeatAfter, event.Time.After(events[i].Time.Time) && event.Message != events[i].Message:
			events = append(slices.Delete(events, i, i+1), event)
		}
	}
	events = events[max(0, len(events)-maxEvents):]
	first := slices.IndexFunc(events, func(e v1alpha1.Event) bool {
		return !slices.ContainsFunc(known, func(old v1alpha1.Event) bool { return equality.Semantic.DeepEqual(old, e) })
	})
	if first < 0 {
		return events, 0
	}
	// A longer wait means that the node's clock is ahead.
	if wait = events[first].Time.Add(eventDelay).Sub(now); wait > eventDelay {
		wait = 0
	}
	return events, wait
}
