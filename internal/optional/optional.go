// Package optional follows a custom resource whose CRD a cluster may lack, may
// get later, and may lose again.
package optional

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

var errLoading = errors.New("they are being loaded")

// Cluster is where the objects are read.
type Cluster struct {
	Discovery discovery.ServerResourcesInterface
	Dynamic   dynamic.Interface
	// Poll bounds how long a new CRD goes unnoticed. An informer's own retries back off to a minute.
	Poll time.Duration
}

// CRD describes a custom resource, which is cached as a T.
type CRD[T any] struct {
	Resource schema.GroupVersionResource
	// IfMissing tells the log's reader what a missing CRD means, and how to get it.
	IfMissing string
	// Parse must not return nil. It is called once for each version of an object.
	Parse func(*unstructured.Unstructured) *T
}

// Cache holds the objects of a CRD, and none while the CRD is missing.
type Cache[T any] struct {
	crd       CRD[T]
	cluster   Cluster
	observers []func(before, after *T)
	settled   chan struct{}
	settle    func()

	mu      sync.RWMutex
	objects map[cache.ObjectName]*T
	err     error
}

// NewCache returns a Cache, which is filled once it is started.
func NewCache[T any](cluster Cluster, crd CRD[T]) *Cache[T] {
	c := &Cache[T]{crd: crd, cluster: cluster, objects: map[cache.ObjectName]*T{}, err: errLoading, settled: make(chan struct{})}
	c.settle = sync.OnceFunc(func() { close(c.settled) })
	return c
}

// Observe registers a function for each change, with nil for an object that does
// not exist. It is called after Get shows the change. Register it before Start.
func (c *Cache[T]) Observe(observer func(before, after *T)) {
	c.observers = append(c.observers, observer)
}

// Err is nil if the cache is complete, or the CRD is missing. Otherwise a plugin must
// not go by it, and returns the error as its status, so that the pod is tried again.
func (c *Cache[T]) Err() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.err != nil {
		return fmt.Errorf("cannot read %s: %w", c.crd.Resource.GroupResource(), c.err)
	}
	return nil
}

// Settled is closed once the cache is complete, the CRD is found missing, or reading has failed.
func (c *Cache[T]) Settled() <-chan struct{} { return c.settled }

// Get returns an object, which the caller must not change, or nil.
func (c *Cache[T]) Get(namespace, name string) *T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.objects[cache.NewObjectName(namespace, name)]
}

// List returns all objects, in no order.
func (c *Cache[T]) List() []*T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.objects))
}

// Client returns a client for the objects.
func (c *Cache[T]) Client() dynamic.NamespaceableResourceInterface {
	return c.cluster.Dynamic.Resource(c.crd.Resource)
}

// Start follows the CRD until ctx ends.
func (c *Cache[T]) Start(ctx context.Context) error {
	log := klog.FromContext(ctx).WithValues("crd", c.crd.Resource.GroupResource().String(), "version", c.crd.Resource.Version)
	missing := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		switch served, err := c.cluster.Serves(c.crd.Resource); {
		case err != nil && missing:
			// Nothing says that the CRD has come.
		case err != nil:
			c.conclude(err)
		case served:
			log.Info("Following a CRD")
			missing = false
			c.follow(ctx)
		case !missing:
			log.Info("A CRD is missing: " + c.crd.IfMissing)
			missing = true
			c.conclude(nil)
		}
	}, c.cluster.Poll)
	return nil
}

// Serves asks discovery, because a list would be forbidden before it was not found.
func (c Cluster) Serves(resource schema.GroupVersionResource) (bool, error) {
	list, err := c.Discovery.ServerResourcesForGroupVersion(resource.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }), nil
}

// follow fills the cache until the CRD is deleted or ctx ends, and then empties it.
func (c *Cache[T]) follow(ctx context.Context) {
	c.setErr(errLoading)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	informer := dynamicinformer.NewFilteredDynamicInformer(c.cluster.Dynamic, c.crd.Resource, metav1.NamespaceAll, 0, cache.Indexers{}, nil).Informer()
	// These two fail only for an informer that has been started.
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
		if apierrors.IsNotFound(err) {
			stop()
			return
		}
		cache.DefaultWatchErrorHandler(ctx, reflector, err)
		if reflector.LastSyncResourceVersion() == "" {
			c.conclude(err)
		}
	})
	put := func(obj any) {
		object := obj.(*unstructured.Unstructured)
		c.set(cache.MetaObjectToName(object), c.crd.Parse(object))
	}
	handler, _ := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    put,
		UpdateFunc: func(_, obj any) { put(obj) },
		DeleteFunc: func(obj any) {
			if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
				c.set(name, nil)
			}
		},
	})
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(watching) })
	if cache.WaitFor(watching, "", handler.HasSyncedChecker()) {
		c.conclude(nil)
	}
	running.Wait()
	c.setErr(errLoading)
	if ctx.Err() != nil {
		return
	}
	// The informer's handler has ended, so nothing else writes the map.
	for name := range c.objects {
		c.set(name, nil)
	}
}

func (c *Cache[T]) set(name cache.ObjectName, after *T) {
	c.mu.Lock()
	before := c.objects[name]
	if after == nil {
		delete(c.objects, name)
	} else {
		c.objects[name] = after
	}
	c.mu.Unlock()
	for _, observer := range c.observers {
		observer(before, after)
	}
}

func (c *Cache[T]) setErr(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
}

func (c *Cache[T]) conclude(err error) {
	c.setErr(err)
	c.settle()
}
