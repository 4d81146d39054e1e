// Package podcache is the source's one cache of pods and virtual nodes. The
// scheduler and the dispatcher share it, so that they never disagree on a pod.
package podcache

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/podranges"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/protocol"
)

// Cache holds every pod of the source, but only the identity of those that have
// nothing to do with us.
type Cache struct {
	// Informers shows the scheduler what it expects: pods that have not ended, and
	// only proxy pods and virtual nodes.
	Informers informers.SharedInformerFactory
	// Proxies shows the proxy pods, finished ones too.
	Proxies cache.SharedIndexInformer
	// Bystanders shows the other pods that are on, or meant for, a virtual node.
	Bystanders cache.SharedIndexInformer
	// Local shows the other pods that wait for a node and mount a claim, with only those claims.
	Local cache.SharedIndexInformer
	// Network shows the source's own addresses.
	Network *Network

	isProxy func(*corev1.Pod) bool
}

// New returns a cache for a scheduler with the given profiles.
func New(client kubernetes.Interface, profiles []string) *Cache {
	isProxy := func(pod *corev1.Pod) bool {
		return protocol.HasClaim(pod) || pod.Spec.NodeName == "" && slices.Contains(profiles, pod.Spec.SchedulerName)
	}
	isBystander := func(pod *corev1.Pod) bool {
		return strings.HasPrefix(NodeOf(pod), names.VirtualNodePrefix) && !isProxy(pod)
	}
	pods := coreinformers.NewPodInformer(client, metav1.NamespaceAll, 0, cache.Indexers{bySucceeded: func(obj any) ([]string, error) {
		if pod := obj.(*corev1.Pod); pod.Status.Phase == corev1.PodSucceeded {
			if key, member := group.Of(pod); member {
				return []string{key.String()}, nil
			}
		}
		return nil, nil
	}})
	relatives, network := newSiblings(), newNetwork(client)
	c := &Cache{
		isProxy:    isProxy,
		Network:    network,
		Proxies:    &filtered{pods, isProxy},
		Bystanders: &filtered{pods, isBystander},
		Local:      &filtered{pods, WaitsLocally},
		// The factory's transform replaces any that an informer has of its own.
		Informers: informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(func(obj any) (any, error) {
			if pod, ok := obj.(*corev1.Pod); ok {
				if !isProxy(pod) && !isBystander(pod) {
					network.add(podranges.OfPod(pod))
					return identityOf(pod), nil
				}
				relatives.adopt(pod)
			}
			if object, ok := obj.(metav1.Object); ok {
				object.SetManagedFields(nil)
			}
			return obj, nil
		})),
	}
	c.Informers.InformerFor(&corev1.Pod{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
		return &filtered{pods, func(pod *corev1.Pod) bool { return isProxy(pod) && !podstatus.Terminal(&pod.Status) }}
	})
	c.Informers.InformerFor(&corev1.Node{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
		return coreinformers.NewFilteredNodeInformer(client, 0, cache.Indexers{}, func(options *metav1.ListOptions) {
			options.LabelSelector = v1alpha1.VirtualNodeLabel
		})
	})
	return c
}

// Get returns the cached pod of that name, or nil.
func (c *Cache) Get(name cache.ObjectName) *corev1.Pod {
	// A store has no errors.
	obj, _, _ := c.Proxies.GetStore().GetByKey(name.String())
	pod, _ := obj.(*corev1.Pod)
	return pod
}

// ProxyPods returns those that Proxies shows, in no order.
func (c *Cache) ProxyPods() (pods []*corev1.Pod) {
	for _, obj := range c.Proxies.GetStore().List() {
		if pod := obj.(*corev1.Pod); c.isProxy(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

const bySucceeded = "succeededInGroup"

// Succeeded returns the members of a group that have, in no order.
func (c *Cache) Succeeded(key group.Key) (pods []*corev1.Pod) {
	// The only error is an index that does not exist.
	objects, _ := c.Proxies.GetIndexer().ByIndex(bySucceeded, key.Whole().String())
	for _, obj := range objects {
		if pod := obj.(*corev1.Pod); key.Has(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// NodeOf returns the node that a pod is bound to or, for a DaemonSet's, made for.
func NodeOf(pod *corev1.Pod) string {
	if pod.Spec.NodeName != "" || !IsDaemon(pod) {
		return pod.Spec.NodeName
	}
	if required := affinity.RequiredNodes(&pod.Spec); required != nil {
		for _, term := range required.NodeSelectorTerms {
			for _, field := range term.MatchFields {
				if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
					return field.Values[0]
				}
			}
		}
	}
	return ""
}

// IsDaemon reports whether a DaemonSet controls the pod.
func IsDaemon(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

// elsewhere is the node of every pod of which only the identity is kept. No node can have the name.
const elsewhere = "(elsewhere)"

// identityOf returns a stand-in that is neither a proxy pod nor pending.
func identityOf(pod *corev1.Pod) *corev1.Pod {
	identity := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion},
		Spec:       corev1.PodSpec{NodeName: elsewhere},
	}
	// An informer may transform an object twice.
	if pod.Spec.NodeName == "" || pod.Spec.NodeName == elsewhere {
		for _, volume := range pod.Spec.Volumes {
			if volume.PersistentVolumeClaim != nil {
				identity.Spec.Volumes = append(identity.Spec.Volumes, volume)
			}
		}
	}
	return identity
}

// WaitsLocally reports whether a cached pod is one that Local shows.
func WaitsLocally(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == elsewhere && len(pod.Spec.Volumes) > 0
}

// filtered is an informer whose handlers see some pods only. A pod that stops
// matching looks deleted to them. Its store holds every pod.
type filtered struct {
	cache.SharedIndexInformer
	matches func(*corev1.Pod) bool
}

func (f *filtered) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return f.AddEventHandlerWithOptions(handler, cache.HandlerOptions{})
}

func (f *filtered) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, options cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	return f.SharedIndexInformer.AddEventHandlerWithOptions(&sieve{handler, f.matches}, options)
}

// sieve is like cache.FilteringResourceEventHandler, except that a pod which was
// replaced by one of the same name while the watch was down is deleted and added.
// Given that as an update, the scheduler would never queue the new pod.
type sieve struct {
	handler cache.ResourceEventHandler
	matches func(*corev1.Pod) bool
}

func (s *sieve) OnAdd(obj any, initial bool) {
	if s.matches(obj.(*corev1.Pod)) {
		s.handler.OnAdd(obj, initial)
	}
}

func (s *sieve) OnUpdate(oldObj, newObj any) {
	before, after := oldObj.(*corev1.Pod), newObj.(*corev1.Pod)
	if before.UID == after.UID && s.matches(before) && s.matches(after) {
		s.handler.OnUpdate(before, after)
		return
	}
	s.OnDelete(before)
	s.OnAdd(after, false)
}

func (s *sieve) OnDelete(obj any) {
	if unknown, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = unknown.Obj
	}
	if s.matches(obj.(*corev1.Pod)) {
		s.handler.OnDelete(obj)
	}
}
