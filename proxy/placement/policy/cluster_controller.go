package policy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/state"
)

// statusPause is the least time between two writes of a ClusterPlacementPolicy's status.
const statusPause = time.Second

// clusterController holds the ClusterPlacementPolicies, and writes their status.
type clusterController struct {
	// client reads from a cache.
	client     client.Client
	pods       *state.State
	nodes      corelisters.NodeLister
	namespaces corelisters.NamespaceLister
	// statuses has one key, for all of them.
	statuses *worker.Queue[struct{}]
	loaded   cache.DoneChecker
	// current is replaced when a spec changes.
	current atomic.Pointer[regime]
}

func newClusterController(ctx context.Context, mgr ctrl.Manager, pods *state.State, core coreinformers.Interface, changed func()) (*clusterController, error) {
	c := &clusterController{
		client: mgr.GetClient(), pods: pods, nodes: core.Nodes().Lister(), namespaces: core.Namespaces().Lister(), statuses: worker.NewQueue[struct{}]("cluster policies"),
	}
	c.current.Store(newRegime(nil, c.namespaces))
	informer, err := mgr.GetCache().GetInformer(ctx, &v1alpha1.ClusterPlacementPolicy{})
	if err != nil {
		return nil, err
	}
	store := func(obj any, exists bool) {
		if c.store(obj, exists) {
			changed()
		}
		c.revisit()
	}
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { store(obj, true) },
		UpdateFunc: func(_, obj any) { store(obj, true) },
		DeleteFunc: func(obj any) { store(obj, false) },
	})
	if err != nil {
		return nil, err
	}
	c.loaded = registration.HasSyncedChecker()
	pods.Observe(func(change *state.Change) {
		if change.Before != change.After {
			c.revisit()
		}
	})
	namespaceChanged := func(obj any) {
		name, _ := cache.DeletionHandlingObjectToName(obj) // A namespace always has one.
		c.current.Load().governing(name.Name)
		c.revisit()
	}
	_, err = core.Namespaces().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: namespaceChanged, UpdateFunc: func(_, obj any) { namespaceChanged(obj) }, DeleteFunc: namespaceChanged,
	})
	return c, err
}

// store reports whether a spec has changed. Only the informer's one goroutine calls it.
func (c *clusterController) store(obj any, exists bool) bool {
	name, _ := cache.DeletionHandlingObjectToName(obj) // A policy always has one.
	all := slices.Clone(c.current.Load().all)
	i, known := slices.BinarySearchFunc(all, name.Name, func(c *clusterPolicy, name string) int { return cmp.Compare(c.Name, name) })
	if known {
		if object, _ := obj.(*v1alpha1.ClusterPlacementPolicy); exists && object.UID == all[i].UID && object.Generation == all[i].Generation {
			return false
		}
		all = slices.Delete(all, i, i+1)
	}
	if exists {
		all = slices.Insert(all, i, parseCluster(obj.(*v1alpha1.ClusterPlacementPolicy)))
	}
	c.current.Store(newRegime(all, c.namespaces))
	return true
}

func (c *clusterController) revisit() {
	if len(c.current.Load().all) > 0 {
		c.statuses.AddAfter(struct{}{}, statusPause)
	}
}

// platform takes "" for no namespace in particular.
func (c *clusterController) platform(r *regime, namespace string) *platform {
	return &platform{
		policies: r.governing(namespace),
		nodes:    sync.OnceValue(c.allNodes),
		tallies: func(in scope, without []*corev1.Pod) []*state.Tally {
			return c.pods.Tallies(r.namespacesIn(in), without, time.Now())
		},
	}
}

func (c *clusterController) allNodes() Nodes {
	nodes := Nodes{}
	// Listing a cache cannot fail.
	virtual, _ := c.nodes.List(labels.Everything())
	for _, node := range virtual {
		nodes[node.Name] = node.Labels
	}
	return nodes
}

func (c *clusterController) reaches(r *regime) map[*clusterPolicy]*reach {
	reaches := map[*clusterPolicy]*reach{}
	for _, policy := range r.all {
		reaches[policy] = &reach{}
	}
	// Listing a cache cannot fail.
	enabled, _ := c.namespaces.List(labels.SelectorFromValidatedSet(labels.Set{v1alpha1.EnabledLabel: "true"}))
	for _, namespace := range enabled {
		policies := r.governing(namespace.Name)
		if len(policies) == 0 {
			continue
		}
		waiting, tiered := c.pods.Explanations(namespace.Name), policies.tiered()
		for _, policy := range policies {
			its := reaches[policy]
			if its.namespaces, its.waiting = its.namespaces+1, append(its.waiting, waiting...); len(policy.tiers) > 0 && policy != tiered {
				its.overridden = append(its.overridden, namespace.Name+" has those of "+tiered.Name)
			}
		}
	}
	return reaches
}

func (c *clusterController) sync(ctx context.Context, _ struct{}) error {
	r := c.current.Load()
	counts := c.platform(r, "")
	var errs []error
	for policy, reach := range c.reaches(r) {
		stored := &v1alpha1.ClusterPlacementPolicy{}
		if c.client.Get(ctx, client.ObjectKeyFromObject(policy), stored) != nil || stored.Generation != policy.Generation {
			continue // The change brings another pass.
		}
		if status := counts.status(policy, stored.Status.Conditions, reach); !equality.Semantic.DeepEqual(stored.Status, status) {
			stored.Status = status
			errs = append(errs, ignoreStale(c.client.Status().Update(ctx, stored)))
		}
	}
	return errors.Join(errs...)
}
