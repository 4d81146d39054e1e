// Package expose makes an exposed Service lead to its pods in every target, by EndpointSlices for the entries there.
package expose

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	discoveryinformers "k8s.io/client-go/informers/discovery/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/endpointslices"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/toggle"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/follow/exposure"
	"outrigger.dev/outrigger/proxy/state"
)

const (
	// gather lets one write serve for a burst of pods.
	gather = 50 * time.Millisecond
	// warmUp is how long a target's first Ready replica is doubtful. Its own kube-proxy may hear of it a second after we do.
	warmUp = 2 * time.Second

	// Indexes of Services by namespace, and of slices by Service.
	exposedIn, byService = "exposedIn", "service"

	// ReasonNotExposed is that of the event on a Service which does not get the entry that it asks for.
	ReasonNotExposed = "NotExposed"
)

// Options configure an Exposer. The clients are the source's.
type Options struct {
	Client    kubernetes.Interface
	Writer    client.Writer
	Informers informers.SharedInformerFactory
	State     *state.State
	Fleet     *fleet.Fleet
	Recorder  events.EventRecorder
}

// Exposer keeps the slices of all exposed Services.
type Exposer struct {
	Options
	services, slices cache.Indexer
	queue            *worker.Queue[cache.ObjectName]

	mu sync.Mutex
	// known is by Service, and then by virtual node.
	known map[cache.ObjectName]map[string]*knowledge
}

type knowledge struct {
	// entry is nil until the target has been asked.
	entry *Entry
	// readySince is zero while it has no Ready replica.
	readySince time.Time
}

// New returns an Exposer that follows the source's Services.
func New(options Options) (*Exposer, error) {
	services := options.Informers.Core().V1().Services().Informer()
	ours := options.Informers.InformerFor(&discoveryv1.EndpointSlice{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
		return discoveryinformers.NewFilteredEndpointSliceInformer(options.Client, metav1.NamespaceAll, 0, cache.Indexers{byService: func(obj any) ([]string, error) {
			return []string{ServiceOf(obj.(*discoveryv1.EndpointSlice)).String()}, nil
		}}, func(list *metav1.ListOptions) {
			list.LabelSelector = discoveryv1.LabelManagedBy + "=" + names.ProxySlices
		})
	})
	e := &Exposer{
		Options: options, services: services.GetIndexer(), slices: ours.GetIndexer(),
		queue: worker.NewQueue[cache.ObjectName]("exposed services"), known: map[cache.ObjectName]map[string]*knowledge{},
	}
	indexErr := services.AddIndexers(cache.Indexers{exposedIn: func(obj any) ([]string, error) {
		if service := obj.(*corev1.Service); exposure.Exposed(service) {
			return []string{service.Namespace, metav1.NamespaceAll}, nil
		}
		return nil, nil
	}})
	_, servicesErr := services.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: e.serviceSeen, DeleteFunc: e.serviceSeen, UpdateFunc: func(before, after any) { e.serviceSeen(before); e.serviceSeen(after) },
	})
	_, slicesErr := ours.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: e.sliceCameOrWent, DeleteFunc: e.sliceCameOrWent, UpdateFunc: func(_, after any) { e.sliceSeen(after) },
	})
	options.State.Observe(func(c *state.Change) {
		if c.Before != c.After {
			e.queueAll(c.Name.Namespace)
		}
	})
	options.Fleet.Observe(func(before, after *fleet.State) {
		if before == nil || after == nil || before.FailingSince.IsZero() != after.FailingSince.IsZero() || before.NeedsEntries() != after.NeedsEntries() {
			e.queueAll(metav1.NamespaceAll)
		}
	})
	return e, errors.Join(indexErr, servicesErr, slicesErr)
}

// ServiceOf returns the name of a slice's Service.
func ServiceOf(slice *discoveryv1.EndpointSlice) cache.ObjectName {
	return cache.NewObjectName(slice.Namespace, slice.Labels[discoveryv1.LabelServiceName])
}

func lastKnown[T any](obj any) T {
	if unknown, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = unknown.Obj
	}
	return obj.(T)
}

func indexed[T any](indexer cache.Indexer, index, value string) []T {
	objects, _ := indexer.ByIndex(index, value) // The only error is an index that does not exist.
	found := make([]T, len(objects))
	for i, obj := range objects {
		found[i] = obj.(T)
	}
	return found
}

func (e *Exposer) serviceSeen(obj any) {
	if service := lastKnown[*corev1.Service](obj); toggle.On(service, v1alpha1.ExposeAnnotation) {
		e.queue.Add(cache.MetaObjectToName(service))
		e.revisitPods(service)
	}
}

func (e *Exposer) sliceSeen(obj any) {
	e.queue.Add(ServiceOf(lastKnown[*discoveryv1.EndpointSlice](obj)))
}

// sliceCameOrWent also revisits the pods, which are Ready only while they have one.
func (e *Exposer) sliceCameOrWent(obj any) {
	e.sliceSeen(obj)
	if service := e.service(ServiceOf(lastKnown[*discoveryv1.EndpointSlice](obj))); service != nil {
		e.revisitPods(service)
	}
}

func (e *Exposer) revisitPods(service *corev1.Service) {
	for _, entry := range e.State.PlacedIn(service.Namespace) {
		if copies.Selects(service, entry.Pod) {
			e.State.PodSeen(cache.MetaObjectToName(entry.Pod))
		}
	}
}

func (e *Exposer) queueAll(namespace string) {
	for _, service := range indexed[*corev1.Service](e.services, exposedIn, namespace) {
		e.queue.AddAfter(cache.MetaObjectToName(service), gather)
	}
}

func (e *Exposer) service(name cache.ObjectName) *corev1.Service {
	obj, _, _ := e.services.GetByKey(name.String()) // A store has no errors.
	service, _ := obj.(*corev1.Service)
	return service
}

// Standing reports whether a pod in a target that needs entries is reached through any. It also names an exposed
// Service of the pod's that has no way there yet, or returns "".
func (e *Exposer) Standing(pod *corev1.Pod, node string) (exposed bool, lacking string) {
	for _, service := range indexed[*corev1.Service](e.services, exposedIn, pod.Namespace) {
		if !copies.Selects(service, pod) {
			continue
		}
		exposed = true
		if len(behind(e.slicesOf(cache.MetaObjectToName(service)), node)) == 0 {
			lacking = max(lacking, service.Name) // The same one each time, so that the pod's status stays as it is.
		}
	}
	return exposed, lacking
}

func (e *Exposer) slicesOf(service cache.ObjectName) []*discoveryv1.EndpointSlice {
	return indexed[*discoveryv1.EndpointSlice](e.slices, byService, service.String())
}

func behind(all []*discoveryv1.EndpointSlice, node string) []*discoveryv1.EndpointSlice {
	return slices.DeleteFunc(slices.Clone(all), func(slice *discoveryv1.EndpointSlice) bool { return slice.Labels[v1alpha1.SourceNodeLabel] != node })
}

// Report notes the entry that a Service has in a target. The zero Entry is none.
func (e *Exposer) Report(service cache.ObjectName, node string, entry Entry) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if k := e.knowledgeOf(service, node); k.entry == nil || k.entry.String() != entry.String() {
		k.entry = &entry
		e.queue.Add(service)
	}
}

func (e *Exposer) knowledgeOf(service cache.ObjectName, node string) *knowledge {
	if e.known[service] == nil {
		e.known[service] = map[string]*knowledge{}
	}
	e.known[service][node] = cmp.Or(e.known[service][node], &knowledge{})
	return e.known[service][node]
}

// Start works until ctx ends.
func (e *Exposer) Start(ctx context.Context) error {
	e.queue.Run(ctx, 2, e.sync)
	return nil
}

func (e *Exposer) sync(ctx context.Context, name cache.ObjectName) error {
	service, existing := e.service(name), e.slicesOf(name)
	var wanted []*discoveryv1.EndpointSlice
	if service != nil && exposure.Exposed(service) {
		wanted = slicesOf(service, e.backendsOf(service, existing, time.Now()))
	} else {
		e.mu.Lock()
		delete(e.known, name)
		e.mu.Unlock()
		if service != nil && toggle.On(service, v1alpha1.ExposeAnnotation) {
			e.Recorder.Eventf(service, nil, corev1.EventTypeWarning, ReasonNotExposed, "Exposing", "It gets no entries, as %s", exposure.Unexposable(service))
		}
	}
	err := endpointslices.Replace(ctx, e.Writer, existing, wanted)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		e.queue.AddAfter(name, 4*gather) // The cache is behind.
		return nil
	}
	return err
}

func (e *Exposer) backendsOf(service *corev1.Service, existing []*discoveryv1.EndpointSlice, now time.Time) (backends []*backend) {
	name, replicas := cache.MetaObjectToName(service), map[string][]*corev1.Pod{}
	for _, entry := range e.State.PlacedIn(service.Namespace) {
		if entry.Bound && copies.Selects(service, entry.Pod) {
			replicas[entry.Claim.Node] = append(replicas[entry.Claim.Node], entry.Pod)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.known[name], func(node string, _ *knowledge) bool { return replicas[node] == nil })
	for node, pods := range replicas {
		// A new leader may have yet to hear of a target. The pods of one that is gone soon end.
		target := e.Fleet.Get(node)
		if target != nil && (!target.NeedsEntries() || !target.Serves(service.Namespace)) {
			continue
		}
		k, stored, wasReady := e.knowledgeOf(name, node), Entry{}, false
		for _, slice := range behind(existing, node) {
			_ = json.Unmarshal([]byte(slice.Annotations[entryAnnotation]), &stored) // One that cannot be read leads nowhere.
			wasReady = wasReady || slices.ContainsFunc(slice.Endpoints, func(endpoint discoveryv1.Endpoint) bool { return ptr.Deref(endpoint.Conditions.Ready, true) })
		}
		b := &backend{node: node, entry: ptr.Deref(k.entry, stored), replicas: pods, doubtful: target != nil && !target.FailingSince.IsZero()}
		k.readySince = cmp.Or(k.readySince, now)
		if _, ready := b.serving(service); len(ready) == 0 {
			k.readySince = time.Time{}
		} else if !wasReady && now.Before(k.readySince.Add(warmUp)) {
			b.doubtful = true
			e.queue.AddAfter(name, k.readySince.Add(warmUp).Sub(now))
		}
		backends = append(backends, b)
	}
	return backends
}
