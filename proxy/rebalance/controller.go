// Package rebalance moves running pods to an earlier tier or a lower price. A placeholder secures the room, the pod is
// evicted within its disruption budget, and the placeholder then makes way for the replacement.
package rebalance

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/accelerators"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/placement/policy"
	"outrigger.dev/outrigger/proxy/preview"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
	"outrigger.dev/outrigger/proxy/state"
	"outrigger.dev/outrigger/proxy/state/podcache"
)

const (
	// gather lets one pass over a namespace serve a burst of changes.
	gather = 200 * time.Millisecond
	// searchInterval is how often a policy's pods are held against the better places.
	searchInterval = 5 * time.Second
)

// Options configure a Controller.
type Options struct {
	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory
	Pods      *podcache.Cache
	Recorder  events.EventRecorder
	State     *state.State
	Fleet     *fleet.Fleet
	Policies  *policy.Controller
	Models    accelerators.Table
	Template  func(namespace, name string) *resourcev1.ResourceClaimTemplate
	// Evict evicts a proxy pod, if its disruption budget allows.
	Evict func(context.Context, *corev1.Pod) error
	// Image is that of placeholders.
	Image string
}

// Controller works on one namespace at a time.
type Controller struct {
	Options
	// queue has namespaces, and the names of placeholders that have ended.
	queue *worker.Queue[cache.ObjectName]
	// memories are by namespace, and then by policy. Only the one worker uses them.
	memories map[string]map[types.UID]*memory
}

// New returns a Controller that follows the pods and the policies.
func New(options Options) (*Controller, error) {
	c := &Controller{Options: options, queue: worker.NewQueue[cache.ObjectName]("moves"), memories: map[string]map[types.UID]*memory{}}
	c.State.Observe(func(change *state.Change) {
		if entry := cmp.Or(change.After, change.Before); change.Before != change.After && (placeholder.Is(entry.Pod) || c.rebalancesIn(change.Name.Namespace)) {
			c.queue.AddAfter(cache.ObjectName{Namespace: change.Name.Namespace}, gather)
		}
	})
	c.Policies.Observe(c.revisitAll)
	seen := func(obj any) {
		if pod := obj.(*corev1.Pod); placeholder.RecordOf(pod) != nil && podstatus.Terminal(&pod.Status) && pod.DeletionTimestamp == nil {
			c.queue.Add(cache.MetaObjectToName(pod))
		}
	}
	_, err := c.Pods.Proxies.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: seen, UpdateFunc: func(_, obj any) { seen(obj) }})
	return c, err
}

func (c *Controller) rebalancesIn(namespace string) bool {
	return slices.ContainsFunc(c.Policies.In(namespace), (*policy.Policy).Rebalances)
}

func (c *Controller) revisitAll() {
	for _, namespace := range c.State.Namespaces() {
		if c.rebalancesIn(namespace) {
			c.queue.AddAfter(cache.ObjectName{Namespace: namespace}, gather)
		}
	}
}

// Start works until ctx ends. The pods and the policies must be complete.
func (c *Controller) Start(ctx context.Context) error {
	c.revisitAll()
	c.queue.Run(ctx, 1, func(ctx context.Context, name cache.ObjectName) error {
		if name.Name == "" {
			return c.sync(ctx, name.Namespace)
		}
		if pod := c.Pods.Get(name); pod != nil && placeholder.RecordOf(pod) != nil && podstatus.Terminal(&pod.Status) {
			return c.delete(ctx, pod)
		}
		return nil
	})
	return nil
}

func (c *Controller) delete(ctx context.Context, pod *corev1.Pod) error {
	return client.IgnoreNotFound(c.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID))))
}

func (c *Controller) sync(ctx context.Context, namespace string) (err error) {
	source := c.sourceFor(namespace)
	policies, last, passes := c.Policies.In(namespace), c.memories[namespace], map[*policy.Policy]*pass{}
	memories := map[types.UID]*memory{}
	for _, p := range policies {
		if p.Rebalances() && source != nil {
			memories[p.UID] = cmp.Or(last[p.UID], newMemory())
			passes[p] = &pass{Controller: c, memory: memories[p.UID], policy: p, source: source, owned: map[types.UID][]*state.Entry{}, now: time.Now()}
		}
	}
	for uid, m := range last {
		if memories[uid] == nil && m.underWay != nil {
			c.State.EndHandover(m.underWay.Owner)
		}
	}
	entries := c.State.In(namespace)
	for _, entry := range entries {
		switch p, record := passes[policy.Sole(policies, entry.Pod)], placeholder.RecordOf(entry.Pod); {
		case p != nil && record != nil:
			p.holders = append(p.holders, holder{entry, record})
		case p != nil:
			p.owned[state.OwnerOf(entry.Pod)] = append(p.owned[state.OwnerOf(entry.Pod)], entry)
		case record != nil && entry.Pod.DeletionTimestamp == nil:
			err = errors.Join(err, c.delete(ctx, entry.Pod))
		}
	}
	for p := range maps.Values(passes) {
		err = errors.Join(err, p.run(ctx))
	}
	if c.memories[namespace] = memories; len(passes) == 0 {
		delete(c.memories, namespace)
	} else if len(entries) > 0 {
		c.queue.AddAfter(cache.ObjectName{Namespace: namespace}, searchInterval)
	}
	return err
}

// sourceFor returns nil for a namespace that is gone.
func (c *Controller) sourceFor(name string) *preview.Source {
	core := c.Informers.Core().V1()
	namespace, err := core.Namespaces().Lister().Get(name)
	if err != nil {
		return nil
	}
	source := &preview.Source{
		Namespace: namespace, State: c.State, Policies: c.Policies, Models: c.Models,
		Template: func(template string) *resourcev1.ResourceClaimTemplate { return c.Template(name, template) },
		Claim: func(claim string) *corev1.PersistentVolumeClaim {
			found, _ := core.PersistentVolumeClaims().Lister().PersistentVolumeClaims(name).Get(claim) // A lister's only error is "not found".
			return found
		},
	}
	nodes, _ := core.Nodes().Lister().List(labels.Everything()) // Listing a cache cannot fail.
	for _, node := range nodes {
		if target := c.Fleet.Get(node.Name); target != nil && target.Serves(name) {
			source.Targets = append(source.Targets, preview.Target{State: target, VirtualNode: node})
		}
	}
	return source
}
