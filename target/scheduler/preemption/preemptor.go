// Package preemption evicts pods for a whole gang or not at all, and within the rules of elastic
// quotas. Upstream's DefaultPreemption knows of neither.
package preemption

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	policylisters "k8s.io/client-go/listers/policy/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/resources"
	"outrigger.dev/outrigger/internal/schedulerconfig"
)

// Unit is the pods that preempt together: one pod, or the members of a gang.
type Unit struct {
	// Pods have no node. The first is the one that is being scheduled, and at least Needed must find room.
	Pods   []*corev1.Pod
	Needed int
	// Reserved are the members that have been given a node, and wait there for the others.
	Reserved []*corev1.Pod
	// Gang is the name of their PodGroup, or "" for a pod that can start alone.
	Gang string
}

// Alone returns the unit of one pod.
func Alone(pod *corev1.Pod) Unit {
	return Unit{Pods: []*corev1.Pod{pod}, Needed: 1}
}

// Requests returns what the unit needs besides what it has reserved.
func (u Unit) Requests() resources.Amounts {
	return resources.RequestsOf(u.Pods[:min(u.Needed, len(u.Pods))]...)
}

// Priority is the lowest among the pods, so that no member evicts for a less important one.
func (u Unit) Priority() int32 {
	lowest := corev1helpers.PodPriority(u.Pods[0])
	for _, pod := range slices.Concat(u.Pods, u.Reserved) {
		lowest = min(lowest, corev1helpers.PodPriority(pod))
	}
	return lowest
}

// MayPreempt reports whether the preemptionPolicy of each pod allows it.
func (u Unit) MayPreempt() bool {
	return !slices.ContainsFunc(slices.Concat(u.Pods, u.Reserved), func(pod *corev1.Pod) bool {
		return ptr.Deref(pod.Spec.PreemptionPolicy, corev1.PreemptLowerPriority) == corev1.PreemptNever
	})
}

func (u Unit) has(uid types.UID) bool {
	is := func(pod *corev1.Pod) bool { return pod.UID == uid }
	return slices.ContainsFunc(u.Pods, is) || slices.ContainsFunc(u.Reserved, is)
}

// Quotas is the plugin that enforces them.
type Quotas interface {
	fwk.Plugin
	Rules() elasticquota.Rules
	// Guarantees reports whether a unit would leave its namespace within its min.
	Guarantees(Unit) bool
	// CannotReclaim is told of a unit that has nodes, and no victims that would make room in its quota.
	CannotReclaim(Unit)
}

// Preemptor preempts for the pods of one profile.
type Preemptor struct {
	// Quotas is nil in a profile that enforces none.
	Quotas Quotas

	profile      framework.Framework
	reservations *Reservations
	budgets      policylisters.PodDisruptionBudgetLister
}

// New returns a profile's Preemptor.
func New(handle fwk.Handle, reservations *Reservations) *Preemptor {
	return &Preemptor{
		// A trial runs the PreFilter plugins for each member of a gang, which a Handle cannot.
		profile:      handle.(framework.Framework),
		reservations: reservations,
		budgets:      handle.SharedInformerFactory().Policy().V1().PodDisruptionBudgets().Lister(),
	}
}

// Enabled reports whether the profile has a plugin that preempts. Without one, gangs do not either.
func (p *Preemptor) Enabled() bool {
	return p.BesideDefault() || p.Quotas != nil && schedulerconfig.Lists(p.profile.ListPlugins().PostFilter.Enabled, p.Quotas.Name())
}

// BesideDefault reports whether the profile has DefaultPreemption.
func (p *Preemptor) BesideDefault() bool {
	return schedulerconfig.Lists(p.profile.ListPlugins().PostFilter.Enabled, names.DefaultPreemption)
}

// Outcome is what came of an attempt to preempt.
type Outcome struct {
	// Reserved is set if room is being made, and kept, for the pod. A gang's members beyond its minimum get none.
	Reserved bool
	// Futile is set if no eviction would let it start.
	Futile bool
	status *fwk.Status
}

// Answer returns what PostFilter is to say of a pod. It ends the PostFilter plugins, so DefaultPreemption does not act.
func (p *Preemptor) Answer(pod *corev1.Pod, outcome Outcome) (*fwk.PostFilterResult, *fwk.Status) {
	return framework.NewPostFilterResultWithNominatedNode(p.reservations.NodeOf(pod.UID)), cmp.Or(outcome.status, fwk.NewStatus(fwk.UnschedulableAndUnresolvable))
}

func futile(why string) Outcome {
	return Outcome{Futile: true, status: fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "preemption: "+why)}
}

// Preempt makes room for all that a unit needs, or evicts nobody. It is called from PostFilter.
func (p *Preemptor) Preempt(ctx context.Context, plugin string, unit Unit) Outcome {
	pod := unit.Pods[0]
	if !unit.MayPreempt() {
		return futile("not eligible due to preemptionPolicy=Never.")
	}
	earlier := p.reservations.ofUnit(unit)
	if earlier != nil && earlier.awaitsVictims(p.profile.SnapshotSharedLister().NodeInfos()) {
		return p.underWay(pod)
	}
	plan, err := p.plan(ctx, unit, earlier)
	switch {
	case err != nil:
		return Outcome{status: fwk.AsStatus(fmt.Errorf("preemption: %w", err))}
	case plan == nil:
		p.reservations.cancel(earlier)
		return futile("no pods that may be evicted would make enough room.")
	case len(plan.awaited) == 0 && earlier != nil:
		// The victims are gone, and a cache, an extender or a node's report has yet to show it.
		return p.underWay(pod)
	case len(plan.awaited) == 0:
		return Outcome{}
	}
	klog.FromContext(ctx).V(2).Info("Preempting", "pod", klog.KObj(pod), "pods", len(plan.places), "victims", klog.KObjSlice(plan.victims), "reclaims", plan.reclaims)
	if err := p.evict(ctx, plugin, pod, plan); err != nil {
		return Outcome{status: fwk.AsStatus(fmt.Errorf("preemption: %w", err))}
	}
	p.reservations.cancel(earlier)
	p.reservations.add(klog.FromContext(ctx), p.profile, plan.reservation)
	return p.underWay(pod)
}

func (p *Preemptor) underWay(pod *corev1.Pod) Outcome {
	return Outcome{Reserved: p.reservations.NodeOf(pod.UID) != "", status: fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "preemption: room is being made")}
}
