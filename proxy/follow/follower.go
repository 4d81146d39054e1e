// Package follow copies what a pod needs to the target that it is offered to, keeps
// the copies current, and removes each when its last user has gone. It never changes
// an object that it did not create.
package follow

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/proxy/expose"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/follow/exposure"
	"outrigger.dev/outrigger/proxy/state"
)

// gather lets one pass over a namespace serve a burst of changes.
const gather = 200 * time.Millisecond

// Options configure a Follower. The clients are the source's.
type Options struct {
	Client    kubernetes.Interface
	Dynamic   dynamic.Interface
	Metadata  metadata.Interface
	Informers informers.SharedInformerFactory
	State     *state.State
	Fleet     *fleet.Fleet
	Recorder  events.EventRecorder
	Exposer   *expose.Exposer
	// AddressOf returns that of a real node of the source, or "".
	AddressOf func(node string) string
	// SourceAPI is the source's API server as delegates reach it, or nil if they may not.
	SourceAPI *url.URL
	// TokenLifetime is how long their tokens last.
	TokenLifetime time.Duration
}

// Follower knows the source's objects, and has an Outpost in each target.
type Follower struct {
	Options
	originals *watches
	// endpointSlices starts their informer at its first call.
	endpointSlices func() cache.SharedIndexInformer

	mu       sync.RWMutex
	outposts map[string]*Outpost
}

// New returns a Follower that watches the source until ctx ends.
func New(ctx context.Context, options Options) (*Follower, error) {
	f := &Follower{Options: options, outposts: map[string]*Outpost{}}
	f.originals = &watches{lifetime: ctx, client: options.Metadata, changed: func(ref copies.Ref) {
		f.each(func(o *Outpost) {
			if s := o.siteOf(ref.Namespace); s != nil {
				if _, known := s.record(ref); known || ref.Kind == copies.ServiceExports {
					o.revisit(ref.Namespace)
				}
			}
		})
	}}
	f.endpointSlices = sync.OnceValue(func() cache.SharedIndexInformer { return f.watchSlices(ctx) })
	options.State.Observe(func(c *state.Change) { f.podChanged(c.Before, c.After) })
	options.Fleet.Observe(func(before, after *fleet.State) {
		if before != nil && after != nil {
			if o := f.outpostAt(after.Node); o != nil {
				o.targetChanged(before, after)
			}
		}
	})
	return f, f.watchChoosers()
}

// watchChoosers follows the objects that choose pods, and the namespaces that a NetworkPolicy may choose.
func (f *Follower) watchChoosers() error {
	revisit := func(obj any) {
		if service, ok := obj.(*corev1.Service); ok && exposure.Offered(service) {
			f.each(func(o *Outpost) { o.revisit(service.Namespace) }) // Its callers may be in other namespaces.
		} else if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
			f.revisitAll(name.Namespace)
		}
	}
	policies := f.Informers.Networking().V1().NetworkPolicies().Informer()
	revisitPolicies := func(any) {
		for _, namespace := range policies.GetIndexer().ListIndexFuncValues(cache.NamespaceIndex) {
			f.revisitAll(namespace)
		}
	}
	_, err := f.Informers.Core().V1().Namespaces().Informer().AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(obj any, inFirstList bool) {
			if !inFirstList {
				revisitPolicies(obj)
			}
		},
		UpdateFunc: func(before, after any) {
			if !maps.Equal(before.(metav1.Object).GetLabels(), after.(metav1.Object).GetLabels()) {
				revisitPolicies(after)
			}
		},
		DeleteFunc: revisitPolicies,
	})
	services := f.Informers.Core().V1().Services().Informer()
	errs := []error{err, services.AddIndexers(cache.Indexers{isOffered: offeredKeys})}
	for _, informer := range []cache.SharedIndexInformer{
		services, policies, f.Informers.Networking().V1().Ingresses().Informer(), f.Informers.Policy().V1().PodDisruptionBudgets().Informer(),
	} {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: revisit, DeleteFunc: revisit, UpdateFunc: func(_, obj any) { revisit(obj) }})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// revisitAll has each outpost that uses a namespace go over it.
func (f *Follower) revisitAll(namespace string) {
	f.each(func(o *Outpost) {
		if o.siteOf(namespace) != nil {
			o.revisit(namespace)
		}
	})
}

func (f *Follower) podChanged(before, after *state.Entry) {
	if before == after || before != nil && after != nil && before.Claim == after.Claim && before.Offer == after.Offer && before.Pod.Spec.NodeName == after.Pod.Spec.NodeName &&
		len(before.Pod.Spec.EphemeralContainers) == len(after.Pod.Spec.EphemeralContainers) && maps.Equal(before.Pod.Labels, after.Pod.Labels) &&
		(isReady(before.Pod) == isReady(after.Pod) || len(f.offered()) == 0) {
		return
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, node := range append(nodesOf(before), nodesOf(after)...) {
		o, namespace := f.outposts[node], cmp.Or(after, before).Pod.Namespace
		if o == nil {
			continue
		}
		if !o.unaffected(before, after) {
			o.revisit(namespace)
		}
		for _, service := range f.offeredTo(namespace) {
			o.revisit(service.Namespace)
		}
	}
}

func nodesOf(entry *state.Entry) (nodes []string) {
	if entry != nil {
		for _, place := range entry.Places() {
			nodes = append(nodes, place.Node)
		}
	}
	return nodes
}

func (f *Follower) each(visit func(*Outpost)) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, o := range f.outposts {
		visit(o)
	}
}

func (f *Follower) outpostAt(node string) *Outpost {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.outposts[node]
}

// HasCopies reports whether a target may have a copy that will yet be removed.
func (f *Follower) HasCopies(node string) (has bool) {
	o := f.outpostAt(node)
	if o == nil {
		return false
	}
	for _, s := range o.allSites() {
		s.edit(func() { has = has || s.unsurveyed })
		has = has || len(o.removable(s)) > 0
	}
	return has
}

// users returns the pods of a namespace that are offered to a target, or placed there.
func (f *Follower) users(node, namespace string) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, entry := range f.State.PlacedIn(namespace) {
		if entry.Claim.Node == node || entry.Offer.Node == node {
			pods = append(pods, entry.Pod)
		}
	}
	return pods
}

func (f *Follower) surroundingsIn(namespace string) *surroundings {
	// Listing a cache cannot fail.
	s, all := &surroundings{exported: func(ref copies.Ref) bool { return f.originals.version(ref) != "" }}, labels.Everything()
	s.services, _ = f.Informers.Core().V1().Services().Lister().Services(namespace).List(all)
	s.ingresses, _ = f.Informers.Networking().V1().Ingresses().Lister().Ingresses(namespace).List(all)
	s.policies, _ = f.Informers.Networking().V1().NetworkPolicies().Lister().NetworkPolicies(namespace).List(all)
	s.budgets, _ = f.Informers.Policy().V1().PodDisruptionBudgets().Lister().PodDisruptionBudgets(namespace).List(all)
	s.exposed = slices.DeleteFunc(slices.Clone(s.services), func(service *corev1.Service) bool { return !exposure.Exposed(service) })
	s.policies = slices.DeleteFunc(s.policies, func(policy *networkingv1.NetworkPolicy) bool { return staysHome(policy) || copies.Is(policy) })
	s.budgets = slices.DeleteFunc(s.budgets, func(budget *policyv1.PodDisruptionBudget) bool { return staysHome(budget) || copies.Is(budget) })
	return s
}
