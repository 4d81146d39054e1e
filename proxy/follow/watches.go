package follow

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// watches knows the versions of one cluster's objects, and none of their content.
// It watches a kind once it is asked about it, so pods that need nothing cost nothing.
type watches struct {
	lifetime context.Context
	client   metadata.Interface
	// namespace and selector narrow what is watched, unless they are "".
	namespace, selector string
	changed             func(key)

	mu     sync.Mutex
	stores map[*kind]cache.Indexer
}

func (w *watches) start(of *kind) cache.Indexer {
	w.mu.Lock()
	defer w.mu.Unlock()
	if store := w.stores[of]; store != nil {
		return store
	}
	informer := metadatainformer.NewFilteredMetadataInformer(w.client, of.resource, w.namespace, 0,
		cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
		func(options *metav1.ListOptions) { options.LabelSelector = w.selector }).Informer()
	notify := func(obj any) {
		if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
			w.changed(key{of, name.Namespace, name.Name})
		}
	}
	// These three fail only for an informer that has been started.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: notify, UpdateFunc: func(_, obj any) { notify(obj) }, DeleteFunc: notify})
	_ = informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		// The live requests that this leads to report the cause, on the pod.
		klog.FromContext(w.lifetime).V(2).Info("Cannot watch", "kind", of.name, "err", err)
	})
	_ = informer.SetTransform(func(obj any) (any, error) {
		// kubectl leaves a copy of a Secret's data in its annotations.
		object := obj.(*metav1.PartialObjectMetadata)
		object.Annotations, object.ManagedFields = nil, nil
		return object, nil
	})
	go informer.RunWithContext(w.lifetime)
	if w.stores == nil {
		w.stores = map[*kind]cache.Indexer{}
	}
	w.stores[of] = informer.GetIndexer()
	return w.stores[of]
}

// version returns an object's resourceVersion, or "" if none is known.
func (w *watches) version(k key) string {
	if obj, exists, _ := w.start(k.kind).GetByKey(cache.NewObjectName(k.namespace, k.name).String()); exists {
		return obj.(metav1.Object).GetResourceVersion()
	}
	return ""
}

// in returns the known objects of a namespace, or of all for "".
func (w *watches) in(namespace string) map[key]metav1.Object {
	w.mu.Lock()
	defer w.mu.Unlock()
	found := map[key]metav1.Object{}
	for kind, store := range w.stores {
		// Listing a cache cannot fail.
		_ = cache.ListAllByNamespace(store, namespace, labels.Everything(), func(obj any) {
			object := obj.(metav1.Object)
			found[key{kind, object.GetNamespace(), object.GetName()}] = object
		})
	}
	return found
}
