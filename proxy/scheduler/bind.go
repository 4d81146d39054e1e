package scheduler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/dispatch"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
)

// Bind offers the pod to a target that should have room, and waits for the
// answer. The pod is assumed on the virtual node meanwhile, so a burst spreads
// correctly. The dispatcher makes the binding, as it must after a restart too.
func (p *plugin) Bind(ctx context.Context, _ fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	p.dispatcher.Offer(pod, node, v1alpha1.WhenFullDecline)
	ticker := time.NewTicker(placement.QuietPeriod)
	defer ticker.Stop()
	for {
		progress := p.dispatcher.Progress(pod)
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
	target := p.fleet.Get(node)
	if !protocol.Pending(progress.Pod) || target == nil || target.Unavailable() != "" {
		return false
	}
	return progress.AnswerDue(node, time.Now())
}

func (p *plugin) explainQuiet(pod *corev1.Pod, node string) {
	if target := p.fleet.Get(node); target != nil {
		p.dispatcher.Explain(pod, placement.Unanswered(target.Name))
	}
}
