package scheduler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/internal/tracing"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/dispatch"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/translate"
)

// Reserve offers the pod to a target that should have room. It does so within the
// cycle, so that the next pod finds this one counted against any cap.
func (p *plugin) Reserve(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node string) *fwk.Status {
	c := cycleIn(state)
	p.offer(c, c.pod, c.assessment.Room(node))
	return nil
}

// Unreserve leaves the offer alone: the next cycle finds it, if it still stands.
func (*plugin) Unreserve(context.Context, fwk.CycleState, *corev1.Pod, string) {}

// offer acts on a choice, for the cycle's pod or another of its gang.
func (s *Scheduler) offer(c *cycle, pod *corev1.Pod, choice *placement.Choice) {
	offer := protocol.Offer{
		Place: choice.Place, WhenFull: choice.WhenFull, Gang: c.gang,
		Adaptation: translate.Adaptation{SchedulerName: choice.SchedulerName, NodeSelector: choice.NodeLabels(), Affinity: choice.Affinity, Patch: choice.Patch},
	}
	if target := s.Fleet.Get(choice.Node); target != nil {
		offer.Timeout = target.ScaleUpTimeout()
	}
	if len(c.volumes) > 0 {
		offer.WhenFull = v1alpha1.WhenFullWait // The offer ties its volumes to the target.
	}
	if c.gang != nil {
		// A gang scheduler turns a pod away while it waits for the others.
		offer.WhenFull, offer.Provisional = v1alpha1.WhenFullWait, c.forming
	}
	tracing.Record(&pod.ObjectMeta, tracing.Span{Name: "choose", Since: c.began, Target: choice.Node, Outcome: string(offer.WhenFull)})
	s.Dispatcher.Offer(pod, offer)
}

// Bind waits for the answer to the offer. The pod is assumed on the virtual node
// meanwhile, so a burst spreads correctly. The dispatcher makes the binding, as it
// must after a restart too.
func (p *plugin) Bind(ctx context.Context, _ fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	ticker := time.NewTicker(placement.QuietPeriod)
	defer ticker.Stop()
	for {
		progress := p.Dispatcher.Progress(pod)
		if progress.Pod != nil && progress.Pod.Spec.NodeName != "" {
			return nil
		}
		if !p.answerDue(progress, node) {
			return fwk.NewStatus(fwk.Unschedulable, "the offer came to nothing")
		}
		select {
		case <-ctx.Done():
			return fwk.NewStatus(fwk.Unschedulable, "shutting down")
		case <-progress.Changed:
		case now := <-ticker.C:
			if claim := progress.Claim; claim != nil && claim.Node == node && now.Sub(claim.Since) >= placement.QuietPeriod {
				p.explainQuiet(pod, node)
			}
		}
	}
}

// answerDue reports whether the target may yet bind the pod at any moment.
func (p *plugin) answerDue(progress dispatch.Progress, node string) bool {
	target := p.Fleet.Get(node)
	if !protocol.Pending(progress.Pod) || target == nil || target.Unavailable() != "" {
		return false
	}
	return progress.AnswerDue(node, time.Now())
}

func (p *plugin) explainQuiet(pod *corev1.Pod, node string) {
	if target := p.Fleet.Get(node); target != nil {
		p.Dispatcher.Explain(pod, placement.Unanswered(target.Name))
	}
}
