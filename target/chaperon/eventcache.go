package chaperon

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/sieve"
	"outrigger.dev/outrigger/target/autoscaler"
)

const byPodUID = "podUID"

// eventCache holds all of Cluster Autoscaler's events. Of those about the agent's pods, it holds the other
// autoscalers', the kubelets', and all warnings.
type eventCache struct {
	// A field selector has no "or", so each kind needs its own watch.
	informers []cache.SharedIndexInformer
	// clusterAutoscaler is the one of them that has all of its events.
	clusterAutoscaler cache.SharedIndexInformer
	status            autoscaler.Log
}

// newEventCache takes a test of whether a pod's name is that of a chaperon.
func newEventCache(cluster kubernetes.Interface, isOurs func(types.NamespacedName) bool) *eventCache {
	indexers := cache.Indexers{byPodUID: func(obj any) ([]string, error) {
		return []string{string(obj.(*corev1.Event).InvolvedObject.UID)}, nil
	}}
	selectors := []fields.Set{{"type": corev1.EventTypeWarning}, {"type": corev1.EventTypeNormal, "source": kubelet}}
	for _, source := range names.Autoscalers {
		selectors = append(selectors, fields.Set{"source": source})
	}
	c := &eventCache{}
	for _, selector := range selectors {
		whole := selector["source"] == names.ClusterAutoscaler
		if !whole {
			selector["involvedObject.kind"] = "Pod"
		}
		var source cache.ListerWatcher = cache.NewListWatchFromClient(cluster.CoreV1().RESTClient(), "events", metav1.NamespaceAll, selector.AsSelector())
		if !whole {
			source = sieve.New(source, func(event client.Object) bool {
				about := event.(*corev1.Event).InvolvedObject
				return isOurs(types.NamespacedName{Namespace: about.Namespace, Name: about.Name})
			}, nil)
		}
		informer := cache.NewSharedIndexInformer(source, &corev1.Event{}, 0, indexers)
		// It fails only for an informer that has been started.
		_ = informer.SetTransform(ctrlcache.TransformStripManagedFields())
		if c.informers = append(c.informers, informer); whole {
			c.clusterAutoscaler = informer
		}
	}
	return c
}

// Start runs the watches until ctx ends. Nothing waits for them: they are hints.
func (c *eventCache) Start(ctx context.Context) error {
	for _, informer := range c.informers {
		go informer.RunWithContext(ctx)
	}
	<-ctx.Done()
	return nil
}

func (c *eventCache) about(pod types.UID) []*corev1.Event {
	var events []*corev1.Event
	for _, informer := range c.informers {
		// The only error is an index that does not exist.
		objects, _ := informer.GetIndexer().ByIndex(byPodUID, string(pod))
		for _, obj := range objects {
			events = append(events, obj.(*corev1.Event))
		}
	}
	return events
}

// evidence takes the events about the pod.
func (c *eventCache) evidence(pod *corev1.Pod, events []*corev1.Event) autoscaler.Evidence {
	created := pod.CreationTimestamp.Time
	return autoscaler.Evidence{
		Pod: events, Status: c.status.Since(created), Created: created,
		// The API server keeps an event for an hour.
		ClusterAutoscalerRuns: len(c.clusterAutoscaler.GetStore().ListKeys()) > 0,
	}
}
