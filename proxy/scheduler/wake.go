package scheduler

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/state"
)

// Which waiting pods are looked at again, and when. A look that finds nothing new writes nothing. Most
// changes concern only the first pods in line: when one of those moves, the state names the next.

const (
	// sweepBatch is how many waiting pods a new one may have to queue behind.
	sweepBatch = 16
	// batchPoll is how often a sweep asks whether its batch has been seen to.
	batchPoll = 2 * time.Millisecond
	// After longestSweep, the rest of a sweep is queued at once.
	shortestPause, longestSweep = 100 * time.Millisecond, 5 * time.Second
)

// changed is what has happened since the last sweep.
type changed struct {
	// anything may matter to every pod.
	anything bool
	// room has changed in some target, and places have gained or lost a pod.
	room, places bool
	// groups have a pod that has changed.
	groups sets.Set[group.Key]
}

// changes collects what happens, for one reader.
type changes struct {
	// noted has room for one signal, so that changes coalesce.
	noted chan struct{}

	mu    sync.Mutex
	since changed
}

func newChanges() *changes {
	c := &changes{noted: make(chan struct{}, 1)}
	c.take()
	return c
}

func (c *changes) note(add func(*changed)) {
	c.mu.Lock()
	add(&c.since)
	c.mu.Unlock()
	select {
	case c.noted <- struct{}{}:
	default:
	}
}

func (c *changes) take() changed {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.since
	c.since = changed{groups: sets.New[group.Key]()}
	return taken
}

// signalChange has every waiting pod looked at.
func (s *Scheduler) signalChange() {
	s.changes.note(func(c *changed) { c.anything = true })
}

func (s *Scheduler) watch(core coreinformers.Interface) error {
	var errs []error
	on := func(informer cache.SharedIndexInformer, handler cache.ResourceEventHandler) {
		_, err := informer.AddEventHandler(handler)
		errs = append(errs, err)
	}
	signal := func(any) { s.signalChange() }
	// A message lists the targets, so it changes when one comes or goes.
	on(core.Nodes().Informer(), cache.ResourceEventHandlerFuncs{DeleteFunc: signal, UpdateFunc: func(before, after any) {
		// A group waits for none of its pods that are behind a silent one.
		if isSilent(before.(*corev1.Node)) != isSilent(after.(*corev1.Node)) {
			s.signalChange()
		}
	}})
	// A pod may be waiting for the Service that names its peers.
	on(core.Services().Informer(), cache.ResourceEventHandlerFuncs{AddFunc: signal})
	on(core.Namespaces().Informer(), cache.ResourceEventHandlerFuncs{AddFunc: signal, UpdateFunc: func(_, obj any) { signal(obj) }, DeleteFunc: signal})
	on(core.PersistentVolumeClaims().Informer(), cache.ResourceEventHandlerFuncs{
		AddFunc: s.claimChanged, UpdateFunc: func(_, obj any) { s.claimChanged(obj) }, DeleteFunc: s.claimChanged,
	})
	return errors.Join(errs...)
}

func (s *Scheduler) stateChanged(change *state.Change) {
	if !s.started.Load() {
		return // Every pending pod has yet to have its first cycle.
	}
	s.activate(s.podsNamed(change.Undecided...)...)
	for _, name := range change.NextInLine {
		s.rechecks.Add(name) // This queue feeds upstream's one pod at a time, so new pods get their turn in between.
	}
	// A group must not leave a target that has just bound one of its pods, so this cannot wait for a sweep.
	if before, after := change.Before, change.After; before != nil && after != nil && after.Bound && !before.Bound {
		if key, member := group.Of(after.Pod); member && len(s.State.Roll(key).Running) == 1 {
			s.groupChanged(key)
		}
	}
	if change.Reserved || change.Rejects != "" {
		s.changes.note(func(c *changed) { c.room = true })
	}
	before, after := change.Before, change.After
	if before == after {
		return
	}
	pod := cmp.Or(after, before).Pod
	if before != nil && after != nil && before.Claim == after.Claim && before.Offer == after.Offer && before.Runs() == after.Runs() && protocol.Pending(before.Pod) == protocol.Pending(pod) &&
		before.Pod.Generation == pod.Generation && maps.Equal(before.Pod.Labels, pod.Labels) && quota.Equals(before.Takes, after.Takes) {
		return
	}
	s.changes.note(func(c *changed) {
		c.places = true
		for _, entry := range []*state.Entry{before, after} {
			if entry == nil {
				continue
			}
			if key, member := group.Of(entry.Pod); member {
				c.groups.Insert(key)
			}
		}
	})
}

func (s *Scheduler) podGroupChanged(_, after podgroup.Group) {
	if after.Exists() {
		s.groupChanged(group.OfGang(after.Ref()))
	} else {
		s.signalChange()
	}
}

// groupChanged takes a group whose record or owner has. Its first pod decides for all, unless it has started.
func (s *Scheduler) groupChanged(key group.Key) {
	s.activate(s.State.Roll(key).Pending...)
}

func (s *Scheduler) targetChanged(before, after *fleet.State) {
	switch {
	case before == nil, after == nil, before.Unavailable() != after.Unavailable(), before.Agentless() != after.Agentless(),
		!reflect.DeepEqual(before.Member, after.Member), !showSameLabels(before.Summary, after.Summary):
		s.signalChange()
	case before.Summary == after.Summary:
	default:
		s.changes.note(func(c *changed) { c.room = true })
	}
}

// showSameLabels reports whether two summaries, which may be nil, are alike to rules of topology and to volumes.
func showSameLabels(a, b *v1alpha1.ClusterSummaryStatus) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.ClusterID == b.ClusterID && slices.Equal(a.OmittedLabels, b.OmittedLabels) &&
		slices.EqualFunc(a.Pools, b.Pools, func(x, y v1alpha1.NodePool) bool { return maps.Equal(x.Labels, y.Labels) })
}

func (s *Scheduler) followChanges(ctx context.Context) {
	queue := s.upstream.SchedulingQueue
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changes.noted:
		}
		began, what := time.Now(), s.changes.take()
		// A pod that is in its cycle may have read the old facts, and is in no list of waiting pods yet.
		s.activate(queue.InFlightPods()...)
		for batch := range slices.Chunk(s.concernedBy(what), sweepBatch) {
			s.activate(batch...)
			isLast := func(pod *corev1.Pod) bool { return pod.UID == batch[len(batch)-1].UID }
			for time.Since(began) < longestSweep && slices.ContainsFunc(queue.PodsInActiveQ(), isLast) {
				time.Sleep(batchPoll)
			}
		}
		// In a busy fleet something changes all the time. Sweeps get at most half of
		// the scheduler, or pods that wait would starve those of lower priority.
		time.Sleep(max(shortestPause, time.Since(began)))
	}
}

// concernedBy returns the pods that a change may matter to, in the order in which they deserve room.
func (s *Scheduler) concernedBy(what changed) (pods []*corev1.Pod) {
	switch {
	case what.anything:
		pods = s.upstream.SchedulingQueue.UnschedulablePods()
	case what.room, what.places:
		pods = s.podsNamed(s.State.Firsts(!what.room)...)
	}
	for key := range what.groups {
		pods = append(pods, s.State.Roll(key).Pending...)
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return placement.RankOf(a).Compare(placement.RankOf(b)) })
	return pods
}
