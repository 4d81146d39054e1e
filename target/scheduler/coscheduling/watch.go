package coscheduling

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/target/scheduler/preemption"
)

const (
	// handover lets a burst of pods arrive, or the last gang's nodes be given back.
	handover = 50 * time.Millisecond
	// settling bounds how often denied gangs are tried in a busy cluster, and lets
	// the scheduler's own cache see the change first.
	settling = time.Second
	// longestDenial is for the changes that are not watched here, such as a volume's.
	longestDenial = time.Minute
	// reminder is how long an incomplete gang waits before an event says so.
	reminder = 5 * time.Second
)

// NewGangs returns the plugin's state, which follows the scheduler's informers.
func NewGangs(groups *podgroup.Cache, members podgroup.Members, cluster informers.SharedInformerFactory) (*Gangs, error) {
	g := &Gangs{
		groups: groups, members: members, handles: map[string]fwk.Handle{}, attempts: newAttempts(), futile: map[podgroup.Ref]preemption.Outcome{},
		toWake: worker.NewQueue[podgroup.Ref]("gangs"), toRemind: worker.NewQueue[podgroup.Ref]("gang reminders"),
	}
	groups.Observe(func(before, after podgroup.Group) {
		if after.Exists() && (!before.Exists() || before.GetGeneration() != after.GetGeneration()) {
			g.gangChanged(after.Ref())
		}
	})
	_, nodesErr := cluster.Core().V1().Nodes().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { g.ClusterChanged() },
		UpdateFunc: func(oldObj, newObj any) {
			before, after := oldObj.(*corev1.Node), newObj.(*corev1.Node)
			if !maps.Equal(before.Labels, after.Labels) || !equality.Semantic.DeepEqual(before.Spec, after.Spec) ||
				!equality.Semantic.DeepEqual(before.Status.Allocatable, after.Status.Allocatable) {
				g.ClusterChanged()
			}
		},
	})
	// The scheduler's informer shows a pod that ends as deleted.
	_, podsErr := cluster.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { g.ClusterChanged() }})
	return g, errors.Join(nodesErr, podsErr, members.Observe(g.memberChanged))
}

func (g *Gangs) memberChanged(gang podgroup.Ref, before, after *corev1.Pod) {
	// An unbound pod is left to Unreserve, which must find it to end its gang's attempt.
	if after == nil && before.Spec.NodeName != "" {
		g.mu.Lock()
		delete(g.attempts.reserved, before.UID)
		g.mu.Unlock()
	}
	if g.counts(before) != g.counts(after) {
		g.gangChanged(gang)
	}
}

func (g *Gangs) gangChanged(gang podgroup.Ref) {
	g.mu.Lock()
	delete(g.attempts.denied, gang)
	delete(g.futile, gang)
	g.mu.Unlock()
	g.toWake.AddAfter(gang, handover)
	g.toRemind.AddAfter(gang, reminder)
}

// ClusterChanged has the gangs that did not fit tried again.
func (g *Gangs) ClusterChanged() {
	g.toWake.AddAfter(podgroup.Ref{}, settling)
}

// Start wakes gangs until ctx ends.
func (g *Gangs) Start(ctx context.Context) error {
	go g.toRemind.Run(ctx, 1, g.remind)
	g.toWake.Add(podgroup.Ref{})
	g.toWake.Run(ctx, 1, func(_ context.Context, gang podgroup.Ref) error {
		gangs := []podgroup.Ref{gang}
		if gang == (podgroup.Ref{}) {
			g.toWake.AddAfter(gang, longestDenial)
			g.mu.Lock()
			gangs = slices.AppendSeq(g.attempts.reopen(), maps.Keys(g.futile))
			clear(g.futile)
			g.mu.Unlock()
		}
		for _, gang := range gangs {
			g.activate(gang)
		}
		return nil
	})
	return nil
}

// remind says why a gang's pods are kept out of the queue, which upstream does not.
func (g *Gangs) remind(_ context.Context, gang podgroup.Ref) error {
	var why string
	for _, pod := range g.members.Of(gang) {
		if !g.counts(pod) || pod.Spec.NodeName != "" {
			continue
		}
		if why == "" {
			c, err := g.censusOf(gang, pod)
			if why = c.incomplete(gang); err != nil {
				why = err.Error()
			} else if why == "" {
				return nil
			}
		}
		g.handles[pod.Spec.SchedulerName].EventRecorder().Eventf(pod, nil, corev1.EventTypeWarning, "FailedScheduling", "Scheduling", "%s", why)
	}
	return nil
}
