package coscheduling

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/target/scheduler/preemption"
)

// UnitOf returns the pods that must find room together with one that has no node.
func (g *Gangs) UnitOf(pod *corev1.Pod) preemption.Unit {
	unit := preemption.Alone(pod)
	gang, member := gangOf(pod)
	if !member || g.handles[pod.Spec.SchedulerName] == nil {
		return unit
	}
	c, err := g.censusOf(gang, pod)
	if err != nil {
		return unit
	}
	members := g.members.Of(gang)
	slices.SortFunc(members, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	g.mu.Lock()
	defer g.mu.Unlock()
	needed := c.minMember - g.attempts.placed(gang, c)
	if needed <= 0 {
		return unit
	}
	unit.Gang, unit.Needed = gang.Name, needed
	for _, other := range members {
		switch {
		case other.UID == pod.UID, !c.pending.Has(other.UID):
		case g.attempts.reserved[other.UID] == gang:
			unit.Reserved = append(unit.Reserved, other)
		default:
			unit.Pods = append(unit.Pods, other)
		}
	}
	return unit
}

// PostFilter preempts for all that a gang lacks. Where that cannot be done, it gives back the gang's
// nodes as soon as it is clear that too few pods fit. No later plugin preempts for a member alone.
func (p *plugin) PostFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, rejections fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	gang, member := gangOf(pod)
	if !member {
		return nil, fwk.NewStatus(fwk.Unschedulable)
	}
	_, notAdmitted := state.Read(Name)
	c, err := p.censusOf(gang, pod)
	if notAdmitted != nil || err != nil {
		return p.preemptor.Answer(pod, preemption.Outcome{})
	}
	outcome := p.preempt(ctx, gang, pod)
	p.mu.Lock()
	hopeless, placed := p.attempts.fail(gang, pod.UID, c), p.attempts.placed(gang, c)
	p.mu.Unlock()
	switch {
	case outcome.Reserved:
		p.end(gang, fmt.Sprintf("PodGroup %s waits for the pods that it has preempted to end", gang.Name))
	case hopeless:
		p.end(gang, fmt.Sprintf("PodGroup %s needs nodes for %d pods, and found them for %d: %s", gang.Name, c.minMember, placed, p.causes(rejections)))
	}
	return p.preemptor.Answer(pod, outcome)
}

// preempt spares the other members a trial that has just been futile for the same gang.
func (p *plugin) preempt(ctx context.Context, gang podgroup.Ref, pod *corev1.Pod) preemption.Outcome {
	if !p.preemptor.Enabled() {
		return preemption.Outcome{}
	}
	unit := p.UnitOf(pod)
	p.mu.Lock()
	outcome, tried := p.futile[gang]
	p.mu.Unlock()
	if tried && unit.Gang != "" {
		return outcome
	}
	if outcome = p.preemptor.Preempt(ctx, Name, unit); outcome.Futile && unit.Gang != "" {
		p.mu.Lock()
		p.futile[gang] = outcome
		p.mu.Unlock()
	}
	return outcome
}

// causes lists the filters' reasons, each once.
func (p *plugin) causes(rejections fwk.NodeToStatusReader) string {
	reasons := sets.New[string]()
	// A snapshot's list cannot fail.
	nodes, _ := p.handle.SnapshotSharedLister().NodeInfos().List()
	for _, node := range nodes {
		if status := rejections.Get(node.Node().Name); status != nil {
			reasons.Insert(status.Reasons()...)
		}
	}
	return strings.Join(sets.List(reasons), ", ")
}
