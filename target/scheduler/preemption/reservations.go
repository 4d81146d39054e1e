package preemption

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/util"

	"outrigger.dev/outrigger/internal/resources"
)

const (
	// patience is how long room is kept once the victims are gone. It outlasts the minute after which
	// exporters report a node's NUMA zones anew.
	patience = 2 * time.Minute
	// doubt is how long a pod that has preempted in vain evicts nobody on the nodes that an extender refuses.
	doubt = time.Hour
)

// Place is the room that is kept for one pod.
type Place struct {
	Pod      *corev1.Pod
	Node     string
	Requests resources.Amounts
}

// reservation is the room that a unit has preempted for. Only the fields that say so ever change.
type reservation struct {
	places   []Place
	priority int32
	reclaims bool
	// awaited are the victims, those of earlier preemptions included.
	awaited []*corev1.Pod

	// profile is set when it is added, and emptySince when the last victim is seen gone. Its pods are tried at retryAt.
	profile             fwk.Handle
	emptySince, retryAt time.Time
}

// excludes reports whether the room is kept from a pod. A borrower's priority is of no account against
// the owner, or each victim's replacement would take the room again.
func (r *reservation) excludes(namespace string, priority int32) bool {
	return priority <= r.priority || r.reclaims && namespace != r.places[0].Pod.Namespace
}

func (r *reservation) awaitsVictims(nodes fwk.NodeInfoLister) bool {
	return slices.ContainsFunc(r.awaited, func(victim *corev1.Pod) bool {
		node, err := nodes.Get(victim.Spec.NodeName)
		return err == nil && holds(node, victim.UID)
	})
}

func holds(node fwk.NodeInfo, uid types.UID) bool {
	return slices.ContainsFunc(node.GetPods(), func(on fwk.PodInfo) bool { return on.GetPod().UID == uid })
}

// Reservations keeps the room that preemption makes for those it was made for, in all profiles. They show as
// nominatedNodeName. A new process works them out again, from the victims that are still terminating.
type Reservations struct {
	pods      corelisters.PodLister
	observers []func()
	// inVain holds the UIDs of the pods whose room has expired unused.
	inVain *utilcache.Expiring

	mu    sync.Mutex
	byPod map[types.UID]*reservation
}

// NewReservations returns an empty set.
func NewReservations(pods corelisters.PodLister) *Reservations {
	return &Reservations{pods: pods, inVain: utilcache.NewExpiring(), byPod: map[types.UID]*reservation{}}
}

// OnChange registers a function for when room is no longer kept, or is there to be used. Call it before Start.
func (rs *Reservations) OnChange(observer func()) { rs.observers = append(rs.observers, observer) }

// NodeOf returns the node on which room is kept for a pod, or "".
func (rs *Reservations) NodeOf(uid types.UID) string {
	if r := rs.of(uid); r != nil {
		return r.places[slices.IndexFunc(r.places, func(place Place) bool { return place.Pod.UID == uid })].Node
	}
	return ""
}

// Nominating returns the scheduler's failure handler, amended to leave each pod that has a
// reservation nominated. Upstream clears the nomination of a pod that gives its node back.
func (rs *Reservations) Nominating(usual scheduler.FailureHandlerFn) scheduler.FailureHandlerFn {
	return func(ctx context.Context, profile framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, nominating *fwk.NominatingInfo, start time.Time) {
		if node := rs.NodeOf(info.Pod.UID); node != "" {
			nominating = &fwk.NominatingInfo{NominatingMode: fwk.ModeOverride, NominatedNodeName: node}
		}
		usual(ctx, profile, info, status, nominating, start)
	}
}

// All returns the room that is kept for pods that are not bound yet.
func (rs *Reservations) All() []Place {
	return rs.places(func(*reservation) bool { return true })
}

// Against returns the room that is kept from a pod, of some namespace and priority, for others.
func (rs *Reservations) Against(uid types.UID, namespace string, priority int32) []Place {
	own := rs.of(uid)
	return rs.places(func(r *reservation) bool { return r != own && r.excludes(namespace, priority) })
}

func (rs *Reservations) places(chosen func(*reservation) bool) (places []Place) {
	for _, r := range rs.list() {
		for _, place := range r.places {
			if pod := rs.current(place.Pod); chosen(r) && pod != nil && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil {
				places = append(places, place)
			}
		}
	}
	return places
}

// victims returns the pods that have been evicted, which the scheduler's cache may not show yet.
func (rs *Reservations) victims() sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, r := range rs.list() {
		for _, pod := range r.awaited {
			uids.Insert(pod.UID)
		}
	}
	return uids
}

func (rs *Reservations) of(uid types.UID) *reservation {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.byPod[uid]
}

func (rs *Reservations) ofUnit(unit Unit) *reservation {
	for _, pod := range slices.Concat(unit.Pods, unit.Reserved) {
		if r := rs.of(pod.UID); r != nil {
			return r
		}
	}
	return nil
}

func (rs *Reservations) list() []*reservation {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return sets.New(slices.Collect(maps.Values(rs.byPod))...).UnsortedList()
}

func (rs *Reservations) add(log klog.Logger, profile fwk.Handle, r *reservation) {
	r.profile = profile
	for _, place := range r.places {
		rs.mu.Lock()
		rs.byPod[place.Pod.UID] = r
		rs.mu.Unlock()
		// Only its UID and name are read.
		profile.AddNominatedPod(log, &framework.PodInfo{Pod: place.Pod}, &fwk.NominatingInfo{NominatingMode: fwk.ModeOverride, NominatedNodeName: place.Node})
	}
	// The next failure of each pod writes the nomination to it.
	r.activate(log)
}

func (r *reservation) activate(log klog.Logger) {
	for _, place := range r.places {
		r.profile.Activate(log, map[string]*corev1.Pod{string(place.Pod.UID): place.Pod})
	}
}

// cancel gives up a reservation, which may be nil. Each pod's nominatedNodeName goes at its next failure.
func (rs *Reservations) cancel(r *reservation) {
	if r == nil {
		return
	}
	rs.mu.Lock()
	maps.DeleteFunc(rs.byPod, func(_ types.UID, of *reservation) bool { return of == r })
	rs.mu.Unlock()
	for _, place := range r.places {
		r.profile.DeleteNominatedPodIfExists(place.Pod)
	}
	rs.notify()
}

func (rs *Reservations) notify() {
	for _, observer := range rs.observers {
		observer()
	}
}

// Start looks after the reservations until ctx ends.
func (rs *Reservations) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, r := range rs.list() {
			rs.tend(ctx, r, time.Now())
		}
	}, time.Second)
	return nil
}

// tend ends a reservation that has been used, or will not be.
func (rs *Reservations) tend(ctx context.Context, r *reservation, now time.Time) {
	waits, whole := false, true
	for _, place := range r.places {
		pod := rs.current(place.Pod)
		whole = whole && pod != nil && pod.DeletionTimestamp == nil
		waits = waits || pod != nil && pod.Spec.NodeName == ""
	}
	if r.emptySince.IsZero() && !slices.ContainsFunc(r.awaited, func(victim *corev1.Pod) bool { return rs.current(victim) != nil }) {
		r.emptySince = now
	}
	switch empty := now.Sub(r.emptySince); {
	case waits && whole && r.emptySince.IsZero():
	case waits && whole && empty <= patience:
		// No event says when an extender has seen the victims go. The pauses double.
		if now.After(r.retryAt) {
			r.retryAt = now.Add(empty)
			r.activate(klog.FromContext(ctx))
			rs.notify()
		}
	case waits && whole:
		for _, place := range r.places {
			rs.inVain.Set(place.Pod.UID, nil, doubt)
		}
		fallthrough
	default:
		rs.cancel(r)
		rs.withdrawNominations(ctx, r)
	}
}

// withdrawNominations is needed for the members of an incomplete gang, which get no further scheduling cycle.
func (rs *Reservations) withdrawNominations(ctx context.Context, r *reservation) {
	for _, place := range r.places {
		pod := rs.current(place.Pod)
		if pod == nil || pod.Spec.NodeName != "" || pod.Status.NominatedNodeName == "" {
			continue
		}
		status := pod.Status.DeepCopy()
		status.NominatedNodeName = ""
		if err := util.PatchPodStatus(ctx, r.profile.ClientSet(), pod.Name, pod.Namespace, &pod.Status, status); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot clear the nominatedNodeName", "pod", klog.KObj(pod))
		}
	}
}

// current returns the latest version of a pod, or nil if it is gone.
func (rs *Reservations) current(pod *corev1.Pod) *corev1.Pod {
	if latest, err := rs.pods.Pods(pod.Namespace).Get(pod.Name); err == nil && latest.UID == pod.UID {
		return latest
	}
	return nil
}
