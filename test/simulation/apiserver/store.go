// Package apiserver models the API servers of a fleet, in memory, for programs that run on the virtual time of
// testing/synctest. It keeps versions, preconditions, finalizers, graceful deletion, evictions and watches. It has no
// authorization and no validation, and no request fails: the lab has those.
package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/podstatus"
)

// Network holds the clusters, and reaches each by its name as a host. Their changes have one order.
type Network struct {
	// Changed has a signal when there are Changes.
	Changed chan struct{}

	mu       sync.Mutex
	random   *rand.Rand
	clusters map[string]*Cluster
	version  uint64
	changes  []Change
	writes   int
}

// Change is one write. Before is nil for a new object, and After for one that is gone. Neither may be modified.
type Change struct {
	Cluster       *Cluster
	Before, After client.Object
}

// Cluster is one API server.
type Cluster struct {
	Name string
	// Admit, unless it is nil, may change a new pod. Set it before the first.
	Admit func(*corev1.Pod) error

	network *Network
	// objects are replaced, never edited.
	objects   map[*kind]map[client.ObjectKey]client.Object
	watchers  map[*kind]sets.Set[*watcher]
	changedAt map[*kind]uint64
}

// NewNetwork takes the seed of the requests' delays.
func NewNetwork(seed uint64) *Network {
	return &Network{Changed: make(chan struct{}, 1), random: rand.New(rand.NewPCG(seed, 1)), clusters: map[string]*Cluster{}}
}

// Add makes an empty cluster. Call it before the first request.
func (n *Network) Add(name string) *Cluster {
	n.clusters[name] = &Cluster{
		Name: name, network: n, objects: map[*kind]map[client.ObjectKey]client.Object{}, watchers: map[*kind]sets.Set[*watcher]{}, changedAt: map[*kind]uint64{},
	}
	return n.clusters[name]
}

// Changes returns those since the last call.
func (n *Network) Changes() []Change {
	n.mu.Lock()
	defer n.mu.Unlock()
	changes := n.changes
	n.changes = nil
	return changes
}

// Writes counts all but reads and leases, failed ones too.
func (n *Network) Writes() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.writes
}

// Create stores an object, and returns it as it is stored.
func Create[T client.Object](c *Cluster, object T) T {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.network.writes++
	created, err := c.create(kindOf(object), clone(object), false)
	utilruntime.Must(err)
	return created.(T)
}

// Get returns the latest version of an object, which must not be modified, and whether there is one.
func Get[T client.Object](c *Cluster, object T) (T, bool) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	latest, found := c.objects[kindOf(object)][client.ObjectKeyFromObject(object)].(T)
	return latest, found
}

// Edit changes any part of the latest version of an object, if that still exists.
func Edit[T client.Object](c *Cluster, object T, change func(T)) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	k := kindOf(object)
	if before := c.objects[k][client.ObjectKeyFromObject(object)]; before != nil && before.GetUID() == object.GetUID() {
		after := clone(before)
		change(after.(T))
		c.network.writes++
		c.replace(k, before, after)
	}
}

// Delete deletes an object, if it still exists. A nil grace period is a pod's own.
func Delete(c *Cluster, object client.Object, gracePeriodSeconds *int64) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	k := kindOf(object)
	if before := c.objects[k][client.ObjectKeyFromObject(object)]; before != nil {
		c.network.writes++
		c.remove(k, before, gracePeriodSeconds)
	}
}

func clone(object client.Object) client.Object { return object.DeepCopyObject().(client.Object) }

func (c *Cluster) create(k *kind, object client.Object, dryRun bool) (client.Object, error) {
	if object.GetName() == "" {
		object.SetName(fmt.Sprint(object.GetGenerateName(), c.network.version))
	}
	if c.objects[k][client.ObjectKeyFromObject(object)] != nil {
		return nil, apierrors.NewAlreadyExists(k.resource.GroupResource(), object.GetName())
	}
	object.SetUID(types.UID(fmt.Sprintf("%08x-%s", c.network.version, c.Name)))
	object.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
	object.SetGeneration(1)
	if pod, ok := object.(*corev1.Pod); ok {
		if err := c.admit(pod); err != nil {
			return nil, apierrors.NewForbidden(k.resource.GroupResource(), pod.Name, err)
		}
	}
	if !dryRun {
		c.store(k, nil, object)
	}
	return object, nil
}

func (c *Cluster) admit(pod *corev1.Pod) error {
	coredefaults.SetObjectDefaults_Pod(pod)
	pod.Spec.Priority, pod.Status = new(int32(0)), corev1.PodStatus{Phase: corev1.PodPending}
	if class, ok := c.objects[kindOf(&schedulingv1.PriorityClass{})][client.ObjectKey{Name: pod.Spec.PriorityClassName}].(*schedulingv1.PriorityClass); ok {
		pod.Spec.Priority, pod.Spec.PreemptionPolicy = &class.Value, class.PreemptionPolicy
	}
	if c.Admit == nil {
		return nil
	}
	return c.Admit(pod)
}

// update writes either the status, or all else.
func (c *Cluster) update(k *kind, before, after client.Object, status bool) (client.Object, error) {
	if err := checkPreconditions(k, before, after.GetUID(), after.GetResourceVersion()); err != nil {
		return nil, err
	}
	if status {
		sent := after
		after = clone(before)
		copyStatus(after, sent)
	} else {
		copyStatus(after, before)
		after.SetUID(before.GetUID())
		after.SetResourceVersion(before.GetResourceVersion())
		after.SetCreationTimestamp(before.GetCreationTimestamp())
		after.SetGeneration(before.GetGeneration())
		after.SetManagedFields(nil)
	}
	return c.replace(k, before, after), nil
}

// checkPreconditions takes "" for none.
func checkPreconditions(k *kind, object client.Object, uid types.UID, version string) error {
	if uid != "" && uid != object.GetUID() || version != "" && version != object.GetResourceVersion() {
		return apierrors.NewConflict(k.resource.GroupResource(), object.GetName(), errors.New("the object has been modified"))
	}
	return nil
}

func (c *Cluster) bind(k *kind, before *corev1.Pod, binding *corev1.Binding) error {
	if before.Spec.NodeName != "" || before.DeletionTimestamp != nil {
		return apierrors.NewConflict(k.resource.GroupResource(), before.Name, errors.New("it is bound, or being deleted"))
	}
	if err := checkPreconditions(k, before, binding.UID, binding.ResourceVersion); err != nil {
		return err
	}
	after := before.DeepCopy()
	after.Spec.NodeName, after.Status.NominatedNodeName = binding.Target.Name, ""
	podstatus.Set(&after.Status, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}, time.Now())
	c.store(k, before, after)
	return nil
}

func (c *Cluster) remove(k *kind, before client.Object, gracePeriodSeconds *int64) client.Object {
	var grace int64
	if pod, ok := before.(*corev1.Pod); ok && pod.Spec.NodeName != "" && !podstatus.Terminal(&pod.Status) {
		grace = *cmp.Or(gracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds)
	}
	if last := before.GetDeletionGracePeriodSeconds(); last != nil && *last <= grace {
		return before
	}
	after := clone(before)
	after.SetDeletionTimestamp(new(metav1.NewTime(time.Now().Add(time.Duration(grace) * time.Second)).Rfc3339Copy()))
	after.SetDeletionGracePeriodSeconds(&grace)
	return c.replace(k, before, after)
}

func (c *Cluster) replace(k *kind, before, after client.Object) client.Object {
	after.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	switch {
	case after.GetDeletionTimestamp() != nil && ptr.Deref(after.GetDeletionGracePeriodSeconds(), 0) == 0 && len(after.GetFinalizers()) == 0:
		c.store(k, before, nil)
	case equality.Semantic.DeepEqual(before, after):
		return before
	default:
		if !sameSpec(before, after) {
			after.SetGeneration(before.GetGeneration() + 1)
		}
		c.store(k, before, after)
	}
	return after
}

// store takes nil for an object that is new, or gone.
func (c *Cluster) store(k *kind, before, after client.Object) {
	n := c.network
	n.version++
	c.changedAt[k] = n.version
	if c.objects[k] == nil {
		c.objects[k] = map[client.ObjectKey]client.Object{}
	}
	if after == nil {
		delete(c.objects[k], client.ObjectKeyFromObject(before))
	} else {
		after.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
		after.SetResourceVersion(strconv.FormatUint(n.version, 10))
		c.objects[k][client.ObjectKeyFromObject(after)] = after
	}
	for w := range c.watchers[k] {
		w.tell(before, after, n.version)
	}
	if k.Kind != "Lease" {
		n.changes = append(n.changes, Change{c, before, after})
		signal(n.Changed)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
