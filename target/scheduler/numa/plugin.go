// Package numa is a scheduler plugin that keeps pods off the nodes whose kubelet could not give
// them what they request within one NUMA node, and would fail them with TopologyAffinityError.
package numa

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/target/scheduler/preemption"
)

// Name is the plugin's name in a configuration.
const Name = "NodeResourceTopologyMatch"

// Plugin returns the plugin for one profile.
func (n *Nodes) Plugin(handle fwk.Handle, args Args) fwk.Plugin {
	return &plugin{Nodes: n, handle: handle, strategy: args.ScoringStrategy}
}

type plugin struct {
	*Nodes
	handle   fwk.Handle
	strategy ScoringStrategy
}

var (
	_ fwk.PreFilterPlugin     = &plugin{}
	_ fwk.PreFilterExtensions = &plugin{}
	_ fwk.FilterPlugin        = &plugin{}
	_ fwk.PostFilterPlugin    = &plugin{}
	_ fwk.PreScorePlugin      = &plugin{}
	_ fwk.ScorePlugin         = &plugin{}
	_ fwk.ReservePlugin       = &plugin{}
	_ fwk.EnqueueExtensions   = &plugin{}
	_ fwk.SignPlugin          = &plugin{}
)

func (*plugin) Name() string { return Name }

// EventsToRegister leaves out the reports, whose CRD may be missing. Nodes.Start wakes pods for those.
func (*plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete}},
		{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.UpdatePodScaleDown}},
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add}},
	}, nil
}

func (*plugin) SignPod(_ context.Context, pod *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return []fwk.SignFragment{{Key: Name, Value: containersOf(pod)}}, nil
}

// questionIn also serves a profile that enables the plugin only at filter and score.
func (p *plugin) questionIn(state fwk.CycleState, pod *corev1.Pod) *question {
	if data, err := state.Read(Name); err == nil {
		return data.(*question)
	}
	q := questionOf(pod, p.strategy)
	if len(q.containers) > 0 {
		q.err = p.reports.Err()
	}
	state.Write(Name, q)
	return q
}

func (p *plugin) PreFilter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if len(p.questionIn(state, pod).containers) == 0 {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	return nil, nil
}

func (p *plugin) PreFilterExtensions() fwk.PreFilterExtensions { return p }

// AddPod has nothing to note, as Filter reads the pods from the node.
func (*plugin) AddPod(context.Context, fwk.CycleState, *corev1.Pod, fwk.PodInfo, fwk.NodeInfo) *fwk.Status {
	return nil
}

// RemovePod is how DefaultPreemption shows that it only asks what would fit.
func (*plugin) RemovePod(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	preemption.MarkTrial(state)
	return nil
}

func (p *plugin) Filter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, info fwk.NodeInfo) *fwk.Status {
	q, on := p.questionIn(state, pod), p.get(info.Node().Name)
	if q.err != nil || on == nil {
		return fwk.AsStatus(q.err)
	}
	if v := on.answer(q, info); v.admits || v.willAdmit && preemption.InTrial(state) {
		return nil
	}
	p.turnAway(p.handle, pod, on)
	if on.podScope {
		return fwk.NewStatus(fwk.Unschedulable, "node(s) had no NUMA node with room for the pod")
	}
	return fwk.NewStatus(fwk.Unschedulable, "node(s) had no NUMA node with room for a container")
}

// PostFilter keeps a pod whose victims are gone from preempting others while their node's report still shows them.
func (p *plugin) PostFilter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, rejections fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	info, err := p.handle.SnapshotSharedLister().NodeInfos().Get(pod.Status.NominatedNodeName)
	if err == nil && rejections.Get(pod.Status.NominatedNodeName).Plugin() == Name {
		if on := p.get(info.Node().Name); on != nil && on.answer(p.questionIn(state, pod), info).willAdmit {
			return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "preemption: waiting for the NodeResourceTopology of the nominated node")
		}
	}
	return nil, fwk.NewStatus(fwk.Unschedulable)
}

func (p *plugin) PreScore(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	_, status := p.PreFilter(ctx, state, pod, nodes)
	return status
}

func (p *plugin) Score(_ context.Context, state fwk.CycleState, pod *corev1.Pod, info fwk.NodeInfo) (int64, *fwk.Status) {
	if on := p.get(info.Node().Name); on != nil {
		return on.answer(p.questionIn(state, pod), info).score, nil
	}
	return 0, nil
}

func (*plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }

// Reserve forgets that a pod was turned away by other nodes.
func (p *plugin) Reserve(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) *fwk.Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.turnedAway, pod.UID)
	return nil
}

func (*plugin) Unreserve(context.Context, fwk.CycleState, *corev1.Pod, string) {}
