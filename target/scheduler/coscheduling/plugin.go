// Package coscheduling is a scheduler plugin that binds the pods of a PodGroup
// together or not at all. Those that do not fit stay Unschedulable, so an
// autoscaler adds nodes for the whole gang.
package coscheduling

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/target/scheduler/preemption"
)

// Name is the plugin's name in a configuration.
const Name = "Coscheduling"

// Gangs is what the plugin knows, shared by all profiles.
type Gangs struct {
	groups  *podgroup.Cache
	members podgroup.Members
	// handles holds the profiles that have the plugin, by scheduler name.
	handles map[string]fwk.Handle
	// toWake holds the gangs whose pods should be tried. The zero Ref stands for
	// a change of the cluster.
	toWake   *worker.Queue[podgroup.Ref]
	toRemind *worker.Queue[podgroup.Ref]

	mu       sync.Mutex
	attempts *attempts
	// futile holds the gangs that no preemption would help, until they or the cluster change.
	futile map[podgroup.Ref]preemption.Outcome
}

// Plugin returns the plugin for one profile.
func (g *Gangs) Plugin(handle fwk.Handle, args Args, preemptor *preemption.Preemptor) fwk.Plugin {
	g.handles[handle.ProfileName()] = handle
	return &plugin{Gangs: g, handle: handle, preemptor: preemptor, patience: time.Duration(args.PermitWaitingTimeSeconds) * time.Second}
}

type plugin struct {
	*Gangs
	handle    fwk.Handle
	preemptor *preemption.Preemptor
	patience  time.Duration
}

var (
	_ fwk.PreEnqueuePlugin  = &plugin{}
	_ fwk.PreFilterPlugin   = &plugin{}
	_ fwk.PostFilterPlugin  = &plugin{}
	_ fwk.ReservePlugin     = &plugin{}
	_ fwk.PermitPlugin      = &plugin{}
	_ fwk.EnqueueExtensions = &plugin{}
	_ fwk.SignPlugin        = &plugin{}
)

func (*plugin) Name() string { return Name }

func (*plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// SignPod adds nothing, as the plugin prefers no node to another.
func (*plugin) SignPod(context.Context, *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return nil, nil
}

// EventsToRegister lists only a pod's own change. Whole gangs are woken by watch.go.
func (*plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.Update}}}, nil
}

// gangOf leaves Kubernetes' own PodGroups to the scheduler that serves them.
func gangOf(pod *corev1.Pod) (podgroup.Ref, bool) {
	ref, member := podgroup.Of(pod)
	return ref, member && ref.API == podgroup.Plugins
}

// counts reports whether a pod is one of those that make up its gang here.
func (g *Gangs) counts(pod *corev1.Pod) bool {
	return pod != nil && g.handles[pod.Spec.SchedulerName] != nil && len(pod.Spec.SchedulingGates) == 0 &&
		pod.DeletionTimestamp == nil && !podstatus.Terminal(&pod.Status)
}

// censusOf counts the gang of a pod, which may be newer than the cache of members.
func (g *Gangs) censusOf(gang podgroup.Ref, pod *corev1.Pod) (census, error) {
	group, err := g.groups.Get(gang)
	if err != nil {
		return census{}, err
	}
	c := census{minMember: group.MinMember(), pending: sets.New(pod.UID), bound: sets.New[types.UID]()}
	var succeeded []types.UID
	for _, member := range g.members.Of(gang) {
		switch {
		case member.Status.Phase == corev1.PodSucceeded:
			succeeded = append(succeeded, member.UID)
		case !g.counts(member), member.UID == pod.UID:
		case member.Spec.NodeName != "":
			c.bound.Insert(member.UID)
		default:
			c.pending.Insert(member.UID)
		}
	}
	// They have done their part for a gang that still runs, but not for its next run.
	if len(c.bound) > 0 {
		c.bound.Insert(succeeded...)
	}
	return c, nil
}

// PreEnqueue keeps a gang out of the queue until it is complete. To call its pods
// Unschedulable would have an autoscaler buy nodes for a part of it.
func (p *plugin) PreEnqueue(_ context.Context, pod *corev1.Pod) *fwk.Status {
	gang, member := gangOf(pod)
	if !member {
		return nil
	}
	if c, err := p.censusOf(gang, pod); err != nil || c.size() < c.minMember {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the gang is not complete")
	}
	return nil
}

// admitted marks the cycle of a pod that was let look for a node.
type admitted struct{}

func (admitted) Clone() fwk.StateData { return admitted{} }

func (p *plugin) PreFilter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	gang, member := gangOf(pod)
	if !member || preemption.InTrial(state) {
		return nil, nil
	}
	c, err := p.censusOf(gang, pod)
	if err != nil {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, err.Error())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if why := p.attempts.admit(gang, c); why != "" {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, why)
	}
	state.Write(Name, admitted{})
	return nil, nil
}

func (*plugin) Reserve(context.Context, fwk.CycleState, *corev1.Pod, string) *fwk.Status { return nil }

// Unreserve ends the attempt of a gang whose pod ran out of time, or was deleted.
func (p *plugin) Unreserve(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) {
	p.mu.Lock()
	gang, reserved := p.attempts.reserved[pod.UID]
	delete(p.attempts.reserved, pod.UID)
	p.mu.Unlock()
	if reserved {
		p.end(gang, fmt.Sprintf("PodGroup %s gave back its nodes, as pod %s could wait no longer for the others", gang.Name, pod.Name))
	}
}

// Permit keeps each pod on its node until enough have one.
func (p *plugin) Permit(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) (*fwk.Status, time.Duration) {
	gang, member := gangOf(pod)
	if !member {
		return nil, 0
	}
	c, err := p.censusOf(gang, pod)
	if err != nil {
		return fwk.NewStatus(fwk.Unschedulable, err.Error()), 0
	}
	p.mu.Lock()
	// The attempt may have been ended since this pod's PreFilter.
	why := p.attempts.admit(gang, c)
	var complete, began bool
	gathered := p.attempts.gathering(gang)
	if why == "" {
		complete, began = p.attempts.reserve(gang, pod.UID, c)
	}
	p.mu.Unlock()
	switch {
	case why != "":
		return fwk.NewStatus(fwk.Unschedulable, why), 0
	case complete:
		if p.end(gang, ""); c.size() > c.minMember && gathered {
			p.toWake.AddAfter(gang, handover) // The further members may now preempt, each for itself.
		}
		return nil, 0
	case began:
		p.activate(gang)
	}
	patience := p.patience
	if group, _ := p.groups.Get(gang); group.Exists() && group.ScheduleTimeout() > 0 {
		patience = group.ScheduleTimeout()
	}
	return fwk.NewStatus(fwk.Wait), patience
}

// end lets a gang's waiting pods go: to be bound, or back to the queue for a cause.
func (p *plugin) end(gang podgroup.Ref, cause string) {
	p.mu.Lock()
	gathering := p.attempts.gathering(gang)
	outdated := gathering && p.attempts.current.outdated
	next := p.attempts.end(gang, cause)
	if gathering || cause == "" {
		p.handle.IterateOverWaitingPods(func(waiting fwk.WaitingPod) {
			switch {
			case !gang.Has(waiting.GetPod()):
			case cause == "":
				waiting.Allow(Name)
			default:
				waiting.Reject(Name, cause)
			}
		})
	}
	p.mu.Unlock()
	for _, other := range next {
		p.toWake.AddAfter(other, handover)
	}
	if outdated && cause != "" {
		p.ClusterChanged()
	}
}

func (g *Gangs) activate(gang podgroup.Ref) {
	for _, pod := range g.members.Of(gang) {
		if g.counts(pod) && pod.Spec.NodeName == "" {
			g.handles[pod.Spec.SchedulerName].Activate(klog.Background(), map[string]*corev1.Pod{string(pod.UID): pod})
		}
	}
}
