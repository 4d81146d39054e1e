package dispatch

import (
	"context"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/state"
)

// recordSweepInterval is how often GroupPlacements are looked for whose groups have no pod that waits.
const recordSweepInterval = 30 * time.Second

// Records reads where groups are offered, and writes that in the background, as the scheduling cycle does no I/O.
// A gang's record is on its PodGroup, and any other group's in a GroupPlacement.
type Records struct {
	podGroups *podgroup.Cache
	// client reads from a cache.
	client   client.Client
	informer ctrlcache.Informer
	state    *state.State
	queue    *worker.Queue[group.Key]

	mu     sync.Mutex
	wishes map[group.Key]*wish
	// emptied holds when each group last came to have no pod that waits. A record from before
	// then is spent: new pods of that name would otherwise inherit its target, its deadline and its request for nodes.
	emptied map[group.Key]time.Time
}

type wish struct {
	write func(context.Context) error
}

// NewRecords returns Records that use the manager's cache.
func NewRecords(ctx context.Context, mgr ctrl.Manager, podGroups *podgroup.Cache, pods *state.State) (*Records, error) {
	informer, err := mgr.GetCache().GetInformer(ctx, &v1alpha1.GroupPlacement{})
	r := &Records{
		podGroups: podGroups, client: mgr.GetClient(), informer: informer, state: pods, queue: worker.NewQueue[group.Key]("group records"),
		wishes: map[group.Key]*wish{}, emptied: map[group.Key]time.Time{},
	}
	pods.Observe(r.stateChanged)
	return r, err
}

func (r *Records) stateChanged(c *state.Change) {
	if c.Before == nil || !protocol.Pending(c.Before.Pod) || c.After != nil && protocol.Pending(c.After.Pod) {
		return
	}
	// The time comes first, so that it is before any record for pods that the roll lacks.
	now := time.Now().Truncate(time.Microsecond)
	if key, member := group.Of(c.Before.Pod); member && len(r.state.Roll(key).Pending) == 0 {
		r.mu.Lock()
		defer r.mu.Unlock()
		// An older record has lapsed by itself.
		maps.DeleteFunc(r.emptied, func(_ group.Key, at time.Time) bool { return now.Sub(at) > placement.AnswerTimeout })
		r.emptied[key] = now
	}
}

// unlessSpent passes on nil.
func (r *Records) unlessSpent(key group.Key, record *placement.GroupRecord) *placement.GroupRecord {
	r.mu.Lock()
	defer r.mu.Unlock()
	if record == nil || record.Since.Time.Before(r.emptied[key.Whole()]) {
		return nil
	}
	return record
}

// Observe registers a function for each GroupPlacement that comes or goes.
func (r *Records) Observe(observer func(group.Key)) error {
	notify := func(obj any) {
		if unknown, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = unknown.Obj
		}
		observer(keyOf(obj.(*v1alpha1.GroupPlacement)))
	}
	_, err := r.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: notify, UpdateFunc: func(_, obj any) { notify(obj) }, DeleteFunc: notify})
	return err
}

func keyOf(stored *v1alpha1.GroupPlacement) group.Key {
	ref := stored.Spec.Group
	return group.Key{Namespace: stored.Namespace, Kind: ref.Kind, Name: ref.Name, Run: ref.Run, Part: ref.Part}
}

// OfGang returns the record on a PodGroup, or nil. Replace takes nil to remove it, and does nothing if it has changed since.
func (r *Records) OfGang(gang podgroup.Group) (_ *placement.GroupRecord, replace func(*placement.GroupRecord)) {
	return r.unlessSpent(group.OfGang(gang.Ref()), protocol.GangRecordOf(gang)), func(record *placement.GroupRecord) {
		r.wish(group.OfGang(gang.Ref()), func(ctx context.Context) error {
			_, err := r.podGroups.Client(gang.Ref()).Update(ctx, protocol.WithGangRecord(gang, record), metav1.UpdateOptions{})
			return err
		})
	}
}

// Of does the same for any other group.
func (r *Records) Of(ctx context.Context, key group.Key) (_ *placement.GroupRecord, replace func(*placement.GroupRecord)) {
	stored := &v1alpha1.GroupPlacement{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: names.GroupPlacement(key.Kind, key.String())}}
	if r.client.Get(ctx, client.ObjectKeyFromObject(stored), stored) == nil {
		spec := &stored.Spec
		record := &placement.GroupRecord{
			Place: placement.Place{Node: spec.Node, Tier: spec.Tier, ClusterTier: spec.ClusterTier, NodeSelector: spec.NodeSelector, Pool: spec.Pool},
			Grows: spec.Grows, Since: spec.Since, Deadline: spec.Deadline,
		}
		// A group gets a new record only when it has none.
		return r.unlessSpent(key, record), func(*placement.GroupRecord) {
			r.wish(key, func(ctx context.Context) error { return r.remove(ctx, stored) })
		}
	}
	return nil, func(record *placement.GroupRecord) {
		stored.Spec = v1alpha1.GroupPlacementSpec{
			Group: v1alpha1.GroupReference{Kind: key.Kind, Name: key.Name, Run: key.Run, Part: key.Part},
			Node:  record.Node, Tier: record.Tier, ClusterTier: record.ClusterTier, NodeSelector: record.NodeSelector, Pool: record.Pool,
			Grows: record.Grows, Since: record.Since, Deadline: record.Deadline,
		}
		r.wish(key, func(ctx context.Context) error { return r.client.Create(ctx, stored) })
	}
}

func (r *Records) remove(ctx context.Context, stored *v1alpha1.GroupPlacement) error {
	return r.client.Delete(ctx, stored, client.Preconditions{UID: &stored.UID})
}

func (r *Records) wish(key group.Key, write func(context.Context) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wishes[key] = &wish{write}
	r.queue.Add(key)
}

// Start writes until ctx ends.
func (r *Records) Start(ctx context.Context) error {
	go wait.UntilWithContext(ctx, r.sweep, recordSweepInterval)
	r.queue.Run(ctx, 4, func(ctx context.Context, key group.Key) error {
		r.mu.Lock()
		w := r.wishes[key]
		r.mu.Unlock()
		if w == nil {
			return nil
		}
		// To lose to another change is no error: that change brings a new decision.
		err := w.write(ctx)
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) || len(r.state.Roll(key).Pending) == 0 {
			err = nil
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if err == nil && r.wishes[key] == w {
			delete(r.wishes, key)
		}
		return err
	})
	return nil
}

func (r *Records) sweep(ctx context.Context) {
	var all v1alpha1.GroupPlacementList
	if r.client.List(ctx, &all) != nil {
		return // The cache is stopping.
	}
	for i := range all.Items {
		if stored := &all.Items[i]; len(r.state.Roll(keyOf(stored)).Pending) == 0 {
			if err := r.remove(ctx, stored); client.IgnoreNotFound(err) != nil && ctx.Err() == nil && !apierrors.IsConflict(err) {
				klog.FromContext(ctx).Error(err, "Cannot delete a GroupPlacement; will try again", "groupPlacement", klog.KObj(stored))
			}
		}
	}
}
