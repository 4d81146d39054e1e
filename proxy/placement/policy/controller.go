package policy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/state"
)

const (
	// gather lets one pass over a namespace serve a burst of changes.
	gather = 200 * time.Millisecond
	// workers and patchers bound the namespaces worked on, and the writes for each.
	workers, patchers = 2, 8
)

// Controller holds the policies, and writes their status and their pods' deletion costs.
type Controller struct {
	client    client.Client
	pods      *state.State
	nodes     corelisters.NodeLister
	queue     *worker.Queue[string]
	loaded    cache.DoneChecker
	observers []func()
	cluster   *clusterController

	mu sync.RWMutex
	// policies holds, by namespace, lists that are replaced and never edited.
	policies map[string][]*Policy
}

// NewController returns a Controller that follows the pods and the virtual nodes.
func NewController(ctx context.Context, mgr ctrl.Manager, pods *state.State, core coreinformers.Interface) (*Controller, error) {
	nodes := core.Nodes()
	c := &Controller{client: mgr.GetClient(), pods: pods, nodes: nodes.Lister(), queue: worker.NewQueue[string]("policies"), policies: map[string][]*Policy{}}
	informer, err := mgr.GetCache().GetInformer(ctx, &v1alpha1.PlacementPolicy{})
	if err != nil {
		return nil, err
	}
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { c.store(obj, true) },
		UpdateFunc: func(_, obj any) { c.store(obj, true) },
		DeleteFunc: func(obj any) { c.store(obj, false) },
	})
	if err != nil {
		return nil, err
	}
	c.loaded = registration.HasSyncedChecker()
	if c.cluster, err = newClusterController(ctx, mgr, pods, core, c.announce); err != nil {
		return nil, err
	}

	pods.Observe(func(change *state.Change) {
		if change.Before == change.After {
			return
		}
		if pod := cmp.Or(change.After, change.Before).Pod; len(c.In(pod.Namespace)) > 0 || metav1.HasAnnotation(pod.ObjectMeta, v1alpha1.DeletionCostAnnotation) {
			c.queue.AddAfter(pod.Namespace, gather)
		}
	})
	_, err = nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { c.revisitAll() },
		DeleteFunc: func(any) { c.revisitAll() },
		UpdateFunc: func(before, after any) {
			if !maps.Equal(before.(*corev1.Node).Labels, after.(*corev1.Node).Labels) {
				c.revisitAll()
			}
		},
	})
	return c, err
}

// Observe registers a function for each change of a spec. Call it before the manager starts.
func (c *Controller) Observe(observer func()) {
	c.observers = append(c.observers, observer)
}

// In returns the policies of a namespace.
func (c *Controller) In(namespace string) []*Policy {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.policies[namespace]
}

func (c *Controller) store(obj any, exists bool) {
	name, err := cache.DeletionHandlingObjectToName(obj)
	if err != nil {
		return
	}
	c.mu.Lock()
	policies, known := slices.Clone(c.policies[name.Namespace]), (*Policy)(nil)
	if i := slices.IndexFunc(policies, func(p *Policy) bool { return p.Name == name.Name }); i >= 0 {
		known, policies = new(*policies[i]), slices.Delete(policies, i, i+1)
	}
	object, _ := obj.(*v1alpha1.PlacementPolicy)
	statusOnly := exists && known != nil && known.UID == object.UID && known.Generation == object.Generation
	if statusOnly {
		known.PlacementPolicy, policies = object, append(policies, known)
	} else if exists {
		policies = append(policies, Parse(object))
	}
	if c.policies[name.Namespace] = policies; len(policies) == 0 {
		delete(c.policies, name.Namespace)
	}
	c.mu.Unlock()

	c.queue.AddAfter(name.Namespace, gather)
	if !statusOnly {
		c.announce()
	}
}

func (c *Controller) announce() {
	for _, observer := range c.observers {
		observer()
	}
}

// Limits returns the tiers that the platform allows some pods of one namespace, or nil for any target, and what its caps on the whole fleet mean for them.
func (c *Controller) Limits(r *Request) ([]placement.Tier, placement.Limits) {
	p := c.platform(r.Pods[0].Namespace)
	return p.tiers(r), p.limits(r)
}

// Governing names the ClusterPlacementPolicies that apply to a namespace.
func (c *Controller) Governing(namespace string) (names []string) {
	for _, policy := range c.platform(namespace).policies {
		names = append(names, policy.Name)
	}
	return names
}

// Allows reports whether their tiers let a namespace use a virtual node. One that does not exist yet is not ruled out.
func (c *Controller) Allows(namespace, name string) bool {
	node, err := c.nodes.Get(name)
	return err != nil || c.cluster.current.Load().governing(namespace).allow(name, node.Labels)
}

func (c *Controller) platform(namespace string) *platform {
	return c.cluster.platform(c.cluster.current.Load(), namespace)
}

func (c *Controller) revisitAll() {
	c.cluster.revisit()
	c.mu.RLock()
	defer c.mu.RUnlock()
	for namespace := range c.policies {
		c.queue.AddAfter(namespace, gather)
	}
}

// WaitForPolicies reports true once all are loaded, or false when ctx ends.
func (c *Controller) WaitForPolicies(ctx context.Context) bool {
	return cache.WaitFor(ctx, "", c.loaded, c.cluster.loaded)
}

// Start works until ctx ends. The policies and the pods must be complete.
func (c *Controller) Start(ctx context.Context) error {
	var running sync.WaitGroup
	running.Go(func() { c.cluster.statuses.Run(ctx, 1, c.cluster.sync) })
	c.queue.Run(ctx, workers, func(ctx context.Context, namespace string) error { return ignoreStale(c.sync(ctx, namespace)) })
	running.Wait()
	return nil
}

// ignoreStale drops the error of a write that lost to another change, which brings another pass.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

func (c *Controller) nodesFor(namespace string) Nodes {
	nodes := Nodes{}
	// Listing a cache cannot fail.
	virtual, _ := c.nodes.List(labels.Everything())
	for _, node := range virtual {
		nodes.Add(node, namespace)
	}
	return nodes
}

func (c *Controller) sync(ctx context.Context, namespace string) error {
	policies, entries, nodes := c.In(namespace), c.pods.In(namespace), c.nodesFor(namespace)
	costs, statuses := review(policies, entries, nodes)

	var writes errgroup.Group
	writes.SetLimit(patchers)
	for _, entry := range entries {
		if patch := patchFor(entry.Pod, costs); patch != nil {
			writes.Go(func() error { return c.patchCost(ctx, entry.Pod, patch) })
		}
	}
	// First, so that a status which shows an edit means that its costs are in place.
	if err := writes.Wait(); err != nil {
		return err
	}
	var errs []error
	for i, p := range policies {
		if !equality.Semantic.DeepEqual(p.Status, statuses[i]) {
			updated := p.DeepCopy()
			updated.Status = statuses[i]
			errs = append(errs, c.client.Status().Update(ctx, updated))
		}
	}
	return errors.Join(errs...)
}

// patchCost goes by the status subresource, which may change annotations, so that
// the proxy needs no right to edit a pod's spec.
func (c *Controller) patchCost(ctx context.Context, pod *corev1.Pod, annotations *costPatch) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string     `json:"resourceVersion"`
			Annotations     *costPatch `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = pod.ResourceVersion, annotations
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return c.client.Status().Patch(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}, client.RawPatch(types.MergePatchType, body))
}
