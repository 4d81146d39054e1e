package follow

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/proxy/fleet"
)

// watches knows the versions of one cluster's objects, and none of their content.
// It watches a kind once it is asked about it, so pods that need nothing cost nothing.
type watches struct {
	lifetime context.Context
	client   metadata.Interface
	// session is nil for the source.
	session *fleet.Session
	// namespace and selector narrow what is watched, unless they are "".
	namespace, selector string
	changed             func(copies.Ref)

	mu        sync.Mutex
	informers map[copies.Kind]cache.SharedIndexInformer
}

func (w *watches) start(of copies.Kind) cache.SharedIndexInformer {
	w.mu.Lock()
	defer w.mu.Unlock()
	if informer := w.informers[of]; informer != nil {
		return informer
	}
	informer := cache.NewSharedIndexInformer(w.source(of), &metav1.PartialObjectMetadata{}, 0, nil)
	notify := func(obj any) {
		if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
			w.changed(copies.Ref{Kind: of, Namespace: name.Namespace, Name: name.Name})
		}
	}
	// These three fail only for an informer that has been started.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: notify, UpdateFunc: func(_, obj any) { notify(obj) }, DeleteFunc: notify})
	_ = informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		// The live requests that this leads to report the cause, on the pod.
		klog.FromContext(w.lifetime).V(2).Info("Cannot watch", "kind", of.Name, "err", err)
	})
	_ = informer.SetTransform(func(obj any) (any, error) {
		trim(obj.(metav1.Object))
		return obj, nil
	})
	go informer.RunWithContext(w.lifetime)
	if w.informers == nil {
		w.informers = map[copies.Kind]cache.SharedIndexInformer{}
	}
	w.informers[of] = informer
	return informer
}

func (w *watches) source(of copies.Kind) cache.ListerWatcher {
	objects, selector := w.client.Resource(of.Resource).Namespace(w.namespace), w.selector
	if of == copies.NetworkPolicies {
		selector = "" // A target's own bear on the copies.
	}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = selector
			return objects.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return objects.Watch(ctx, options)
		},
	}
	if w.session == nil {
		return source
	}
	return w.session.Budgeted(w.lifetime, source, trim)
}

// trim drops the annotations too, in which kubectl leaves a copy of a Secret's data.
func trim(object metav1.Object) {
	object.SetAnnotations(nil)
	object.SetManagedFields(nil)
}

// version returns an object's resourceVersion, or "" if none is known.
func (w *watches) version(ref copies.Ref) string {
	if obj, exists, _ := w.start(ref.Kind).GetStore().GetByKey(cache.NewObjectName(ref.Namespace, ref.Name).String()); exists {
		return obj.(metav1.Object).GetResourceVersion()
	}
	return ""
}

func (w *watches) all() map[copies.Ref]metav1.Object {
	w.mu.Lock()
	defer w.mu.Unlock()
	found := map[copies.Ref]metav1.Object{}
	for kind, informer := range w.informers {
		for _, obj := range informer.GetStore().List() {
			object := obj.(metav1.Object)
			found[copies.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}] = object
		}
	}
	return found
}
