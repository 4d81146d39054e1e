package chaperon

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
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
	maxWarnings, maxReason = 8, 128
	// A warning that keeps coming is passed on again after repeatAfter, so that it
	// does not expire in the source.
	repeatAfter = 5 * time.Minute
)

// podEvents caches the autoscalers' events about pods, and all warnings about pods. A
// field selector has no "or", so each needs its own watch.
type podEvents []cache.SharedIndexInformer

func newPodEvents(client kubernetes.Interface) podEvents {
	indexers := cache.Indexers{byPodUID: func(obj any) ([]string, error) {
		return []string{string(obj.(*corev1.Event).InvolvedObject.UID)}, nil
	}}
	selectors := []fields.Set{{"type": corev1.EventTypeWarning}}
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
