package chaperon

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"

	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	byPodUID = "podUID"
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

// podEvents caches the autoscalers' and kubelets' events about pods, and all warnings about pods. A
// field selector has no "or", so each needs its own watch.
type podEvents []cache.SharedIndexInformer

func newPodEvents(client kubernetes.Interface) podEvents {
	indexers := cache.Indexers{byPodUID: func(obj any) ([]string, error) {
		return []string{string(obj.(*corev1.Event).InvolvedObject.UID)}, nil
	}}
	selectors := []fields.Set{{"type": corev1.EventTypeWarning}, {"type": corev1.EventTypeNormal, "source": kubelet}}
	for source := range outlooks {
		selectors = append(selectors, fields.Set{"source": source})
	}
	var informers podEvents
	for _, selector := range selectors {
		selector["involvedObject.kind"] = "Pod"
		informer := coreinformers.NewFilteredEventInformer(client, metav1.NamespaceAll, 0, indexers,
			func(options *metav1.ListOptions) { options.FieldSelector = selector.String() })
		// It fails only for an informer that has been started.
		_ = informer.SetTransform(ctrlcache.TransformStripManagedFields())
		informers = append(informers, informer)
	}
	return informers
}

// Start runs the watches until ctx ends. Nothing waits for them: they are hints.
func (p podEvents) Start(ctx context.Context) error {
	for _, informer := range p {
		go informer.RunWithContext(ctx)
	}
	<-ctx.Done()
	return nil
}

func (p podEvents) about(pod types.UID) []*corev1.Event {
	var events []*corev1.Event
	for _, informer := range p {
		// The only error is an index that does not exist.
		objects, _ := informer.GetIndexer().ByIndex(byPodUID, string(pod))
		for _, obj := range objects {
			events = append(events, obj.(*corev1.Event))
		}
	}
	return events
}

// withWarnings returns a chaperon's warnings with what a pod's events add. A reason
// keeps its first message for a while: a kubelet says "Failed" with the cause of a
// failed pull, and then again with only "ErrImagePull".
func withWarnings(known []v1alpha1.Warning, events []*corev1.Event) []v1alpha1.Warning {
	warnings := slices.Clone(known)
	events = slices.DeleteFunc(slices.Clone(events), func(event *corev1.Event) bool {
		return event.Type != corev1.EventTypeWarning || event.Reason == "" || event.Reason == "FailedScheduling" || outlookOf(event) != ""
	})
	// Names are in the order of creation.
	slices.SortFunc(events, func(a, b *corev1.Event) int { return strings.Compare(a.Name, b.Name) })
	for _, event := range events {
		warning := v1alpha1.Warning{
			Reason: text.Truncate(event.Reason, maxReason), Message: text.Truncate(event.Message, text.MaxMessage),
			Time: metav1.NewTime(lastSeen(event).Truncate(time.Second)),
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
		return cmp.Or(lastSeen(a).Compare(lastSeen(b)), strings.Compare(a.Name, b.Name))
	})
	events = slices.Clone(known)
	for _, raw := range seen {
		event := v1alpha1.Event{
			Reason: text.Truncate(raw.Reason, maxReason), Message: text.Truncate(raw.Message, maxEventMessage),
			FieldPath: text.Truncate(raw.InvolvedObject.FieldPath, maxReason), Time: metav1.NewTime(lastSeen(raw).Truncate(time.Second)),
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
