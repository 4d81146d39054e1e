package podgroup

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
)

// ErrLoading means that it is too soon to tell whether a group exists.
var ErrLoading = errors.New("the PodGroups are being loaded")

// Cache holds a cluster's PodGroups. It watches an API only once a group of it
// is asked for, because most clusters serve neither.
type Cache struct {
	client    dynamic.Interface
	lifetime  context.Context
	observers []func(before, after Group)

	mu      sync.Mutex
	watches map[API]*watch
}

type watch struct {
	informer cache.SharedIndexInformer
	// failure is the last error, which counts until the first list.
	failure error
}

// NewCache returns a Cache that watches until ctx ends.
func NewCache(ctx context.Context, client dynamic.Interface) *Cache {
	return &Cache{client: client, lifetime: ctx, watches: map[API]*watch{}}
}

// Observe registers a function for each change. A group that does not exist has no
// object, and a call with neither says that Get may answer differently for any name.
// Call it before the first Get.
func (c *Cache) Observe(observer func(before, after Group)) {
	c.observers = append(c.observers, observer)
}

// Get returns a group, which the caller must not change, or says why there is none.
// It does no I/O.
func (c *Cache) Get(ref Ref) (Group, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.watches[ref.API]
	if w == nil {
		w = c.start(ref.API)
		c.watches[ref.API] = w
	}
	// A store's lookups cannot fail.
	obj, exists, _ := w.informer.GetStore().GetByKey(cache.NewObjectName(ref.Namespace, ref.Name).String())
	switch {
	case exists:
		return groupIn(obj), nil
	case w.informer.HasSynced():
		return Group{}, fmt.Errorf("PodGroup %s (%s) does not exist: create it", ref.Name, ref.API)
	case apierrors.IsNotFound(w.failure):
		return Group{}, NotServed(ref.API)
	case w.failure != nil:
		return Group{}, fmt.Errorf("cannot read PodGroups: %w", w.failure)
	default:
		return Group{}, ErrLoading
	}
}

// NotServed says how to get a cluster to serve an API.
func NotServed(api API) error {
	fix := "install the chart there with podGroupCRD=true"
	if api == Native {
		fix = "turn on the feature gate GenericWorkload and that API version"
	}
	return fmt.Errorf("the cluster does not serve the PodGroups of %s: %s", api.Resource().GroupVersion(), fix)
}

func (c *Cache) start(api API) *watch {
	w := &watch{informer: dynamicinformer.NewFilteredDynamicInformer(c.client, api.Resource(), metav1.NamespaceAll, 0, cache.Indexers{}, nil).Informer()}
	// These two fail only for an informer that has been started.
	_ = w.informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		c.mu.Lock()
		w.failure = err
		c.mu.Unlock()
		c.notify(nil, nil)
	})
	_, _ = w.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { c.notify(nil, obj) },
		UpdateFunc: c.notify,
		DeleteFunc: func(obj any) { c.notify(obj, nil) },
	})
	go w.informer.RunWithContext(c.lifetime)
	go func() {
		if cache.WaitFor(c.lifetime, "", w.informer.HasSyncedChecker()) {
			c.notify(nil, nil)
		}
	}()
	return w
}

func (c *Cache) notify(before, after any) {
	for _, observer := range c.observers {
		observer(groupIn(before), groupIn(after))
	}
}

func groupIn(obj any) Group {
	if unknown, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = unknown.Obj
	}
	object, _ := obj.(*unstructured.Unstructured)
	return Group{object}
}

// Client returns a client for the groups of that API and namespace.
func (c *Cache) Client(ref Ref) dynamic.ResourceInterface {
	return c.client.Resource(ref.API.Resource()).Namespace(ref.Namespace)
}
