package chaperon

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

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

// autoscalerEvents caches the autoscalers' events about pods, and no others. A
// field selector has no "or", so each autoscaler needs its own watch.
type autoscalerEvents []cache.SharedIndexInformer

const byPodUID = "podUID"

func newAutoscalerEvents(client kubernetes.Interface) autoscalerEvents {
	indexers := cache.Indexers{byPodUID: func(obj any) ([]string, error) {
		return []string{string(obj.(*corev1.Event).InvolvedObject.UID)}, nil
	}}
	var informers autoscalerEvents
	for source := range outlooks {
		selector := fields.SelectorFromSet(fields.Set{"source": source, "involvedObject.kind": "Pod"}).String()
		informers = append(informers, coreinformers.NewFilteredEventInformer(client, metav1.NamespaceAll, 0, indexers,
			func(options *metav1.ListOptions) { options.FieldSelector = selector }))
	}
	return informers
}

// Start runs the watches until ctx ends. Nothing waits for them: they are hints.
func (a autoscalerEvents) Start(ctx context.Context) error {
	for _, informer := range a {
		go informer.RunWithContext(ctx)
	}
	<-ctx.Done()
	return nil
}

func (a autoscalerEvents) verdict(pod types.UID) (*v1alpha1.ScaleUpVerdict, error) {
	var events []*corev1.Event
	for _, informer := range a {
		objects, err := informer.GetIndexer().ByIndex(byPodUID, string(pod))
		if err != nil {
			return nil, fmt.Errorf("looking up autoscaler events: %w", err)
		}
		for _, obj := range objects {
			events = append(events, obj.(*corev1.Event))
		}
	}
	return verdictOf(events), nil
}
