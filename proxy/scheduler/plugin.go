package scheduler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
)

const pluginName, sortName = "proxy", "ProxySort"

// plugin takes a pod that is offered to a target with room through the rest of upstream's cycle.
type plugin struct {
	*Scheduler
}

var (
	_ fwk.ReservePlugin     = &plugin{}
	_ fwk.BindPlugin        = &plugin{}
	_ fwk.EnqueueExtensions = &plugin{}
	_ fwk.QueueSortPlugin   = byRank{}
)

func (*plugin) Name() string { return pluginName }

// EventsToRegister lists the changes in the source that could let a pod move on.
// News from targets activates pods directly.
func (p *plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.UpdateNodeLabel | fwk.UpdateNodeTaint}},
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete}, QueueingHintFn: p.unlessBehind},
		{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.Update}},
	}, nil
}

func (p *plugin) unlessBehind(_ klog.Logger, pod *corev1.Pod, _, _ any) (fwk.QueueingHint, error) {
	if p.State.IsBehind(cache.MetaObjectToName(pod)) {
		return fwk.QueueSkip, nil
	}
	return fwk.Queue, nil
}

// Reserve records the offer, now that the pod is assumed.
func (p *plugin) Reserve(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ string) *fwk.Status {
	data, err := state.Read(pluginName)
	if err == nil {
		p.record(data.(*cycle))
	}
	return fwk.AsStatus(err)
}

// Unreserve leaves the offer alone: the next cycle finds it, if it still stands.
func (*plugin) Unreserve(context.Context, fwk.CycleState, *corev1.Pod, string) {}

// Bind waits for the answer to the offer. The dispatcher makes the binding, as it must after a restart too.
func (p *plugin) Bind(ctx context.Context, _ fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	ticker := time.NewTicker(placement.QuietPeriod)
	defer ticker.Stop()
	for {
		member, changed := p.State.WatchMember(pod)
		if member.Pod != nil && member.Pod.Spec.NodeName != "" {
			return nil
		}
		target := p.Fleet.Get(node)
		if !protocol.Pending(member.Pod) || target == nil || target.Unavailable() != "" || !member.AnswerDue(node, time.Now()) {
			return fwk.NewStatus(fwk.Unschedulable, "the offer came to nothing")
		}
		select {
		case <-ctx.Done():
			return fwk.NewStatus(fwk.Unschedulable, "shutting down")
		case <-changed:
		case now := <-ticker.C:
			if claim := member.Claim; claim != nil && claim.Node == node && now.Sub(claim.Since) >= placement.QuietPeriod {
				slow := &reason.Explanation{Awaits: reason.Offered, Place: reason.Place{Target: target.Name}}
				slow.Add(slow.Place, reason.Reason{Code: reason.NoVerdict})
				p.State.Explain(pod, slow)
			}
		}
	}
}

// byRank sorts upstream's queue by priority and then age, where PrioritySort would go by the last attempt.
type byRank struct{}

func (byRank) Name() string { return sortName }

func (byRank) Less(a, b fwk.QueuedEntityInfo) bool {
	return rankOf(a).Compare(rankOf(b)) < 0
}

func rankOf(queued fwk.QueuedEntityInfo) placement.Rank {
	if pod, ok := queued.(*framework.QueuedPodInfo); ok {
		return placement.RankOf(pod.Pod)
	}
	return placement.Rank{Priority: queued.GetPriority(), Created: queued.GetTimestamp()}
}
