// Package fleetsummary writes into each enabled namespace what its users may know of the fleet. A RoleBinding
// cannot let them read a ClusterTarget, a node or a ClusterPlacementPolicy, and those say more than is theirs to know.
package fleetsummary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/state"
)

// Options give a Publisher its facts.
type Options struct {
	// Client reads from Cache.
	Client client.Client
	Cache  cache.Informers
	// Informers has the namespaces and the virtual nodes.
	Informers informers.SharedInformerFactory
	State     *state.State
	// Governing returns the ClusterPlacementPolicies that apply to a namespace.
	Governing func(namespace string) []string
	// Allows reports whether their tiers let a namespace use the target behind a virtual node.
	Allows func(namespace, node string) bool
}

// Publisher keeps the FleetSummaries current, within a bound on its writes.
type Publisher struct {
	Options
	namespaces corelisters.NamespaceLister
	nodes      corelisters.NodeLister
	queue      *worker.Queue[audience]
	// Only the one worker uses these.
	pace *pace
	// lineIn has the line in each waiting pod's explanation, so that a backlog is not parsed at every pass.
	lineIn map[*corev1.Pod]string
}

// New returns a Publisher that follows its facts. Call it before the informers start.
func New(ctx context.Context, options Options) (*Publisher, error) {
	core := options.Informers.Core().V1()
	p := &Publisher{
		Options: options, namespaces: core.Namespaces().Lister(), nodes: core.Nodes().Lister(),
		queue: worker.NewQueue[audience]("fleetsummaries"), pace: newPace(),
	}
	options.State.Observe(func(change *state.Change) {
		if change.Before != change.After {
			p.revisit(busy)
		}
	})
	handler := toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { p.revisit(busy, idle) },
		DeleteFunc: func(any) { p.revisit(busy, idle) },
		UpdateFunc: func(before, after any) {
			// A node's status changes with every pod.
			if node, ok := before.(*corev1.Node); !ok || !sameLabelsAndSpec(node, after.(*corev1.Node)) {
				p.revisit(busy, idle)
			}
		},
	}
	watched := []cache.Informer{core.Namespaces().Informer(), core.Nodes().Informer()}
	for _, kind := range []client.Object{&v1alpha1.ClusterTarget{}, &v1alpha1.Target{}, &v1alpha1.ClusterPlacementPolicy{}, &v1alpha1.FleetSummary{}} {
		informer, err := options.Cache.GetInformer(ctx, kind)
		if err != nil {
			return nil, err
		}
		watched = append(watched, informer)
	}
	for _, informer := range watched {
		if _, err := informer.AddEventHandler(handler); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func sameLabelsAndSpec(a, b *corev1.Node) bool {
	return maps.Equal(a.Labels, b.Labels) && equality.Semantic.DeepEqual(a.Spec, b.Spec)
}

func (p *Publisher) revisit(audiences ...audience) {
	for _, a := range audiences {
		p.queue.AddAfter(a, a.gather())
	}
}

// Start works until ctx ends. The pods and the policies must be complete.
func (p *Publisher) Start(ctx context.Context) error {
	p.queue.Run(ctx, 1, p.publish)
	return nil
}

// publish goes first to the namespaces that have waited longest.
func (p *Publisher) publish(ctx context.Context, to audience) error {
	f, err := p.gatherFacts(ctx)
	if err != nil {
		return err
	}
	// Listing a cache cannot fail.
	namespaces, _ := p.namespaces.List(labels.Everything())
	maps.DeleteFunc(p.pace.last, func(name string, _ attempt) bool {
		_, err := p.namespaces.Get(name)
		return err != nil
	})
	slices.SortFunc(namespaces, func(a, b *corev1.Namespace) int {
		return cmp.Or(p.pace.last[a.Name].at.Compare(p.pace.last[b.Name].at), cmp.Compare(a.Name, b.Name))
	})
	var errs []error
	for _, namespace := range namespaces {
		// Nothing can be created in a namespace that is being deleted, and its summary goes with it.
		if namespace.DeletionTimestamp != nil || f.audienceOf(namespace.Name) != to {
			continue
		}
		stored, wanted := f.stored[namespace.Name], p.summaryOf(namespace, f)
		change := changeBetween(stored, wanted)
		if change == unchanged {
			continue
		}
		if !p.pace.admits(namespace.Name, allowance{to, change}, time.Now()) {
			// Its last pod may end before the next pass.
			p.revisit(to, idle)
			continue
		}
		err := p.write(ctx, stored, wanted)
		if p.pace.last[namespace.Name] = (attempt{time.Now(), err != nil}); err != nil {
			errs = append(errs, fmt.Errorf("the FleetSummary of namespace %s: %w", namespace.Name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return errors.Join(append(errs, ctx.Err())...)
}

func (p *Publisher) write(ctx context.Context, stored, wanted *v1alpha1.FleetSummary) (err error) {
	// The client decodes the answer into the object, whose parts are shared with the cache.
	switch {
	case wanted == nil:
		err = p.Client.Delete(ctx, stored.DeepCopy())
	case stored == nil:
		err = p.Client.Create(ctx, wanted.DeepCopy())
	default:
		wanted.ObjectMeta = stored.ObjectMeta
		err = p.Client.Update(ctx, wanted.DeepCopy())
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		return nil // The change that caused it brings another pass.
	}
	return err
}
