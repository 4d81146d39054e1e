package follow

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	discoveryinformers "k8s.io/client-go/informers/discovery/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/toggle"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/expose"
	"outrigger.dev/outrigger/proxy/follow/exposure"
)

// Indexes of the Services that are offered, all under "", and of EndpointSlices.
const isOffered, byService = "offered", "service"

func offeredKeys(obj any) ([]string, error) {
	if exposure.Offered(obj.(*corev1.Service)) {
		return []string{""}, nil
	}
	return nil, nil
}

// offered returns the source's Services that delegates may call. Most sources have none.
func (f *Follower) offered() (services []*corev1.Service) {
	// The only error is an index that does not exist.
	objects, _ := f.Informers.Core().V1().Services().Informer().GetIndexer().ByIndex(isOffered, "")
	for _, obj := range objects {
		services = append(services, obj.(*corev1.Service))
	}
	return services
}

func (f *Follower) offeredTo(namespace string) []*corev1.Service {
	return slices.DeleteFunc(f.offered(), func(service *corev1.Service) bool { return !exposure.OfferedTo(service, namespace) })
}

// watchSlices begins to cache the source's EndpointSlices, which are many, and needed only for a Service that is offered.
func (f *Follower) watchSlices(ctx context.Context) cache.SharedIndexInformer {
	informer := discoveryinformers.NewFilteredEndpointSliceInformer(f.Client, metav1.NamespaceAll, 0, cache.Indexers{byService: func(obj any) ([]string, error) {
		return []string{expose.ServiceOf(obj.(*discoveryv1.EndpointSlice)).String()}, nil
	}}, func(options *metav1.ListOptions) {
		options.LabelSelector = discoveryv1.LabelManagedBy + "!=" + names.ProxySlices
	})
	changed := func(obj any) {
		if name, err := cache.DeletionHandlingObjectToName(obj); err == nil &&
			slices.ContainsFunc(f.offered(), func(service *corev1.Service) bool { return service.Namespace == name.Namespace }) {
			f.revisitAll(name.Namespace)
		}
	}
	// These two fail only for an informer that has been started.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, obj any) { changed(obj) }, DeleteFunc: changed})
	_ = informer.SetTransform(func(obj any) (any, error) {
		trim(obj.(metav1.Object))
		return obj, nil
	})
	go informer.RunWithContext(ctx)
	return informer
}

// calledIn returns the offered Services of a namespace that a pod in the target may call.
func (o *Outpost) calledIn(namespace string) []*corev1.Service {
	return slices.DeleteFunc(o.offered(), func(service *corev1.Service) bool {
		return service.Namespace != namespace || !slices.ContainsFunc(o.State.Namespaces(), func(caller string) bool {
			return exposure.OfferedTo(service, caller) && len(o.users(o.session.Node, caller)) > 0
		})
	})
}

// wantOffer adds the copy of an offered Service.
func (o *Outpost) wantOffer(ctx context.Context, w *wants, service *corev1.Service) error {
	informer := o.endpointSlices()
	if !cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
		return fmt.Errorf("listing the source's EndpointSlices: %w", ctx.Err())
	}
	t := o.terms()
	terms := exposure.OfferTerms{AddressOf: o.AddressOf, Separate: t.separate}
	objects, _ := informer.GetIndexer().ByIndex(byService, cache.MetaObjectToName(service).String())
	for _, obj := range objects {
		terms.Slices = append(terms.Slices, obj.(*discoveryv1.EndpointSlice))
	}
	copied, withheld := exposure.OfferOf(service, terms)
	if !t.protects {
		withheld = "upgrade Outrigger there"
	}
	if withheld != "" {
		w.remarks = append(w.remarks, remark{service, o.users(o.session.Node, service.Namespace), reasonNotOffered, describe(service) + " cannot be called from there: " + withheld})
		return nil
	}
	ref, m := newMade(copies.Services, copied, service)
	m.surveyed, w.uses[ref] = true, use{made: m}
	return nil
}

// prepareOffers makes the names resolve before a pod's first container looks for them. It refuses a pod for which one would
// lead to somebody else's Service. The next pass mends what fails otherwise.
func (o *Outpost) prepareOffers(ctx context.Context, pod *corev1.Pod) error {
	for _, service := range o.offeredTo(pod.Namespace) {
		if !o.session.Member().Serves(service.Namespace) {
			continue
		}
		s, ref := o.useSite(service.Namespace), copies.Ref{Kind: copies.Services, Namespace: service.Namespace, Name: service.Name}
		w := &wants{uses: map[copies.Ref]use{}}
		if r, _ := s.record(ref); r.ours || o.wantOffer(ctx, w, service) != nil || len(w.uses) == 0 {
			continue
		}
		r, err := o.ensure(ctx, s, ref, w.uses[ref])
		if foreign := err == nil && !r.ours && r.refusal == nil; foreign && !toggle.On(service, v1alpha1.PerClusterAnnotation) {
			return copies.Refuse("it has another Service named %s/%s than the one that is offered: rename one of them, or annotate the source's %s=true to use that cluster's",
				service.Namespace, service.Name, v1alpha1.PerClusterAnnotation)
		}
	}
	return nil
}

// offers reports whether a reference is to a Service that is offered.
func (s *surroundings) offers(ref copies.Ref) bool {
	return ref.Kind == copies.Services && slices.ContainsFunc(s.services, func(service *corev1.Service) bool { return service.Name == ref.Name && exposure.Offered(service) })
}

// leadsToDelegates reports whether an offered Service has pods of its own in the target that can answer, or that find each other by it.
func leadsToDelegates(around *surroundings, service *corev1.Service, w *wants) bool {
	ref := copies.Ref{Kind: copies.Services, Namespace: service.Namespace, Name: service.Name}
	return slices.ContainsFunc(w.uses[ref].pods, func(pod *corev1.Pod) bool { return isReady(pod) || around.joinsMembers(ref, pod) })
}

func isReady(pod *corev1.Pod) bool {
	return podstatus.IsTrue(&pod.Status, corev1.PodReady)
}
