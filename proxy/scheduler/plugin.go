package scheduler

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/election"
	"outrigger.dev/outrigger/proxy/placement"
)

const pluginName = "proxy"

// plugin is the scheduler as one profile sees it.
type plugin struct {
	*Scheduler
	handle fwk.Handle
}

var (
	_ fwk.PreFilterPlugin   = &plugin{}
	_ fwk.FilterPlugin      = &plugin{}
	_ fwk.PostFilterPlugin  = &plugin{}
	_ fwk.BindPlugin        = &plugin{}
	_ fwk.EnqueueExtensions = &plugin{}
)

func (*plugin) Name() string { return pluginName }

func (*plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// EventsToRegister lists the changes in the source that could let a pod move on.
// News from targets activates pods directly.
func (*plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.UpdateNodeLabel | fwk.UpdateNodeTaint | fwk.UpdateNodeAllocatable}},
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete}},
		{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.Update}},
	}, nil
}

// assessment is the plugin's cycle state.
type assessment struct {
	*placement.Assessment
}

// Clone shares the assessment, which filters only read.
func (a *assessment) Clone() fwk.StateData { return a }

func assessmentIn(state fwk.CycleState) (*assessment, error) {
	data, err := state.Read(pluginName)
	if err != nil {
		return nil, err
	}
	return data.(*assessment), nil
}

// PreFilter judges every target at once, from memory.
func (p *plugin) PreFilter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if namespace, err := p.namespaces.Get(pod.Namespace); err != nil || !election.NamespaceEnabled(namespace.Labels) {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, fmt.Sprintf("namespace %s needs the label %s=true", pod.Namespace, v1alpha1.EnabledLabel))
	}
	demand, err := demandOf(pod)
	if err != nil {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, err.Error())
	}

	now := time.Now()
	standing := p.currentStanding(pod, demand, now)
	targets := p.targetsFor(pod.Namespace, nodes)
	p.remember(func(m *placement.Memory) {
		subject := placement.Pod{UID: pod.UID, Demand: demand, Standing: standing, Nominated: pod.Status.NominatedNodeName}
		state.Write(pluginName, &assessment{m.Assess(subject, targets, now)})
	})
	return nil, nil
}

// currentStanding returns the pod's standing, less an offer that has lapsed. One
// to a target that is merely unavailable stays until there is a better place.
func (p *plugin) currentStanding(pod *corev1.Pod, demand *placement.Demand, now time.Time) placement.Standing {
	standing := p.dispatcher.Progress(pod).Standing
	offer := standing.Offer
	if offer == nil {
		return standing
	}
	if target := p.fleet.Get(offer.Node); target != nil && !target.Draining() && !offer.Overdue(now) {
		return standing
	}
	if offer.Answer.Phase == "" {
		p.remember(func(m *placement.Memory) {
			m.Declined(pod.UID, demand, offer.Node, v1alpha1.ReasonRefused, "it did not answer an offer", now)
		})
	}
	p.dispatcher.Retract(pod)
	// Read again: the offer may have been claimed meanwhile.
	return p.dispatcher.Progress(pod).Standing
}

// Filter passes the targets that should have room for the pod now.
func (p *plugin) Filter(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	a, err := assessmentIn(state)
	if err != nil {
		return fwk.AsStatus(err)
	}
	if ok, why := a.HasRoom(node.Node().Name); !ok {
		return fwk.NewStatus(fwk.Unschedulable, why)
	}
	return nil
}

// PostFilter makes room when no target has any, as preemption does upstream: it
// leaves a candidate in one target, whose autoscaler or scheduler does the rest.
func (p *plugin) PostFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, rejections fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	nodes, err := p.handle.SnapshotSharedLister().NodeInfos().List()
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	a, err := assessmentIn(state)
	if err != nil {
		// A PreFilter rejected the pod outright, with one reason for all nodes.
		p.dispatcher.Explain(pod, "No target can take the pod: "+rejections.Get(nodes[0].Node().Name).Message()+".")
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
	}

	permitted, excluded := p.permitted(ctx, state, pod, nodes)
	var scores map[string]int64
	if a.MayMove() {
		scores = p.scores(ctx, state, pod, permitted)
	}
	var choice *placement.Choice
	var explain bool
	p.remember(func(m *placement.Memory) {
		choice = m.Choose(a.Assessment, scores)
		explain = m.WorthExplaining(a.Assessment, choice)
	})
	if choice != nil {
		p.dispatcher.Offer(pod, choice.Node, choice.WhenFull)
	}
	if explain {
		p.dispatcher.Explain(pod, a.Explain(choice, excluded))
	}
	if !a.RecheckAt.IsZero() {
		p.rechecks.AddAfter(cache.MetaObjectToName(pod), time.Until(a.RecheckAt))
	}
	return nil, fwk.NewStatus(fwk.Unschedulable)
}

// permitted runs the filters again without those that look at room. Filters stop
// at the first failure, so the first run does not tell whether room is all that
// a target lacks.
func (p *plugin) permitted(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (permitted []fwk.NodeInfo, excluded map[string]string) {
	state = state.Clone()
	state.SetSkipFilterPlugins(state.GetSkipFilterPlugins().Union(sets.New(pluginName, names.NodeResourcesFit)))
	excluded = map[string]string{}
	for _, node := range nodes {
		if status := p.handle.RunFilterPlugins(ctx, state, pod, node); status.IsSuccess() {
			permitted = append(permitted, node)
		} else {
			excluded[node.Node().Name] = "virtual " + status.Message()
		}
	}
	return permitted, excluded
}

// scores asks the Score plugins about each node. They only break ties, so if one
// fails, all nodes score alike.
func (p *plugin) scores(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) map[string]int64 {
	scores := make(map[string]int64, len(nodes))
	for _, node := range nodes {
		scores[node.Node().Name] = 0
	}
	state = state.Clone()
	if len(nodes) < 2 || !p.handle.RunPreScorePlugins(ctx, state, pod, nodes).IsSuccess() {
		return scores
	}
	scored, _ := p.handle.RunScorePlugins(ctx, state, pod, nodes)
	for _, node := range scored {
		scores[node.Name] = node.TotalScore
	}
	return scores
}
