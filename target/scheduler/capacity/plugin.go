// Package capacity is a scheduler plugin that holds each namespace to its ElasticQuota. The rules
// themselves are in package elasticquota, and those for taking a share back in package preemption.
package capacity

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"outrigger.dev/outrigger/internal/resources"
	"outrigger.dev/outrigger/internal/schedulerconfig"
	"outrigger.dev/outrigger/target/scheduler/preemption"
)

// Name is the plugin's name in a configuration.
const Name = "CapacityScheduling"

// Args are the plugin's arguments, of which there are none.
type Args struct {
	metav1.TypeMeta `json:",inline"`
}

// Validate implements schedulerconfig.Args.
func (*Args) Validate(*field.Path) field.ErrorList { return nil }

// ArgsOf refuses any argument that a profile gives the plugin.
func ArgsOf(profile *config.KubeSchedulerProfile) (args Args, err error) {
	err = schedulerconfig.DecodeArgs(profile, Name, Name+"Args", &args)
	return args, err
}

// Plugin returns the plugin for one profile.
func (q *Quotas) Plugin(handle fwk.Handle, preemptor *preemption.Preemptor) fwk.Plugin {
	p := &plugin{Quotas: q, handle: handle, preemptor: preemptor}
	q.preemptors[handle.ProfileName()], preemptor.Quotas = preemptor, p
	return p
}

type plugin struct {
	*Quotas
	handle    fwk.Handle
	preemptor *preemption.Preemptor
}

var (
	_ fwk.PreFilterPlugin   = &plugin{}
	_ fwk.FilterPlugin      = &plugin{}
	_ fwk.PostFilterPlugin  = &plugin{}
	_ fwk.ReservePlugin     = &plugin{}
	_ fwk.EnqueueExtensions = &plugin{}
	_ fwk.SignPlugin        = &plugin{}
)

func (*plugin) Name() string { return Name }

func (*plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// SignPod adds nothing, as the plugin prefers no node to another.
func (*plugin) SignPod(context.Context, *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return nil, nil
}

// EventsToRegister leaves the pods that a quota holds back to review, unless they might preempt in their own namespace.
func (p *plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	unlessHeld := func(_ klog.Logger, pod *corev1.Pod, _, _ any) (fwk.QueueingHint, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		w := p.waiting[pod.UID]
		if w == nil || w.held == "" || w.preempts && p.ledger.hasBelow(w.namespace, w.priority) {
			return fwk.Queue, nil
		}
		if !w.barred {
			p.roomSeen = time.Now()
			w.roomSince = cmp.Or(w.roomSince, p.roomSeen)
			p.reviewSoon()
		}
		return fwk.QueueSkip, nil
	}
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.UpdatePodScaleDown | fwk.UpdatePodToleration}},
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete}, QueueingHintFn: unlessHeld},
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.UpdateNodeAllocatable | fwk.UpdateNodeLabel | fwk.UpdateNodeTaint}, QueueingHintFn: unlessHeld},
	}, nil
}

// keptRoom is the room that is kept from the pod of a cycle although its priority is higher.
type keptRoom []preemption.Place

func (k keptRoom) Clone() fwk.StateData { return k }

// PreFilter admits a pod, or all that its gang needs, to the quota. A refusal lets the other PreFilter plugins run.
func (p *plugin) PreFilter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if err := p.objects.Err(); err != nil {
		return nil, fwk.AsStatus(err)
	}
	if preemption.InTrial(state) || !p.Rules().Has(pod.Namespace) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	unit := p.gangs.UnitOf(pod)
	shares := sharesOf(unit)
	p.mu.Lock()
	excesses := p.excesses(pod, unit.Priority(), shares)
	p.mu.Unlock()
	why := p.overtakes(unit, nodes)
	if len(excesses) > 0 {
		why = describe(excesses[0], unit.Gang)
	}
	if why != "" {
		return nil, fwk.NewStatus(fwk.Unschedulable, why)
	}
	// Upstream heeds the nominations of the same or a higher priority.
	kept := slices.DeleteFunc(p.reservations.Against(pod.UID, pod.Namespace, unit.Priority()), func(place preemption.Place) bool {
		return corev1helpers.PodPriority(place.Pod) >= corev1helpers.PodPriority(pod)
	})
	if len(kept) == 0 {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	state.Write(Name, keptRoom(kept))
	return nil, nil
}

// Filter keeps a borrower from the room that an owner has taken back, whatever their priorities.
func (p *plugin) Filter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	data, _ := state.Read(Name)
	kept, _ := data.(keptRoom)
	kept = slices.DeleteFunc(slices.Clone(kept), func(place preemption.Place) bool { return place.Node != node.Node().Name })
	if len(kept) == 0 {
		return nil
	}
	state, node = state.Clone(), node.Snapshot()
	state.Delete(Name)
	for _, place := range kept {
		node.AddPodInfo(&framework.PodInfo{Pod: place.Pod})
	}
	status := p.handle.RunFilterPlugins(ctx, state, pod, node)
	if status.IsRejected() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.keptOut[pod.UID] = pod
		return fwk.NewStatus(fwk.Unschedulable, "node(s) had their room kept for a namespace that takes back its min")
	}
	return status
}

// PostFilter preempts for every pod while there are quotas, as DefaultPreemption would take a namespace's min.
func (p *plugin) PostFilter(ctx context.Context, _ fwk.CycleState, pod *corev1.Pod, _ fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	if p.Rules().None() && p.preemptor.BesideDefault() {
		return nil, fwk.NewStatus(fwk.Unschedulable)
	}
	return p.preemptor.Answer(pod, p.preemptor.Preempt(ctx, Name, preemption.Alone(pod)))
}

func (p *plugin) Reserve(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) *fwk.Status {
	requests := resources.RequestsOf(pod)
	p.mu.Lock()
	defer p.mu.Unlock()
	// A pod that was deleted meanwhile fails to bind, and is then unreserved.
	p.ledger.set(pod.UID, charge{namespace: pod.Namespace, requests: requests, priority: corev1helpers.PodPriority(pod)})
	if w := p.waiting[pod.UID]; w != nil {
		w.reserved = true
	}
	return nil
}

func (p *plugin) Unreserve(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) {
	defer p.reviewSoon()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ledger.unreserve(pod.UID)
}
