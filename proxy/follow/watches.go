package follow

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"outrigger.dev/outrigger/internal/copies"
)

// watches knows the versions of one cluster's objects, and none of their content.
// It watches a kind once it is asked about it, so pods that need nothing cost nothing.
type watches struct {
	lifetime context.Context
	client   metadata.Interface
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
	informer := metadatainformer.NewFilteredMetadataInformer(w.client, of.Resource, w.namespace, 0, nil,
		func(options *metav1.ListOptions) { options.LabelSelector = w.selector }).Informer()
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
		// kubectl leaves a copy of a Secret's data in its annotations.
		object := obj.(*metav1.PartialObjectMetadata)
		object.Annotations, object.ManagedFields = nil, nil
		return object, nil
	})
	go informer.RunWithContext(w.lifetime)
	if w.informers == nil {
		w.informers = map[copies.Kind]cache.SharedIndexInformer{}
	}
	w.informers[of] = informer
	return informer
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
