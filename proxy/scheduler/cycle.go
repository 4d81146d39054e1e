package scheduler

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"outrigger.dev/outrigger/internal/tracing"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/policy"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/placement/topology"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/state"
)

// cycle is one attempt to place a pod, or the group that it stands for.
type cycle struct {
	profile framework.Framework
	state   fwk.CycleState
	nodes   []fwk.NodeInfo
	began   time.Time
	// pod is as it is stored, and effective as upstream's plugins should see it.
	pod, effective *corev1.Pod
	namespace      *corev1.Namespace

	demand  *placement.Demand
	targets []placement.Target
	labels  policy.Nodes
	volumes []mounted
	// known are the targets that serve its namespace, and levels say where each has its labels.
	known  []knownTarget
	levels []topology.Target
	// forbidden are the virtual nodes of those that the platform never lets it use.
	forbidden []string
	membership
	// rules are its topology rules, and peers selects the pods that they are about.
	rules topology.Rules
	peers *metav1.LabelSelector
	// rejectors are the plugins that have ruled out a virtual node.
	rejectors sets.Set[string]

	unit     *placement.Unit
	decision placement.Decision
}

// Clone shares the cycle, which no plugin changes.
func (c *cycle) Clone() fwk.StateData { return c }

// schedulePod replaces upstream's algorithm. It returns a node only for a pod that is offered to a target
// with room. Upstream then assumes it there, so that a burst spreads.
func (s *Scheduler) schedulePod(ctx context.Context, profile framework.Framework, cycleState fwk.CycleState, queued *framework.QueuedPodInfo) (upstream.ScheduleResult, error) {
	nodes, err := profile.SnapshotSharedLister().NodeInfos().List()
	if err != nil {
		return upstream.ScheduleResult{}, err
	}
	c := &cycle{profile: profile, state: cycleState, nodes: nodes, began: time.Now(), pod: queued.Pod, rejectors: sets.New[string]()}
	if err := s.describeUnit(ctx, c); err != nil {
		return upstream.ScheduleResult{}, err
	}
	if c.unit != nil {
		score := func(names []string) map[string]int64 { return s.score(ctx, c, names) }
		c.decision = placement.Decide(c.unit, &placement.View{Targets: c.targets, Facts: s.State, Score: score}, time.Now())
		logDecision(klog.FromContext(ctx), c)
		if offers := c.decision.Offers; len(offers) == 1 && offers[0].ExpectRoom {
			cycleState.Write(pluginName, c)
			return upstream.ScheduleResult{SuggestedHost: offers[0].Node, EvaluatedNodes: len(nodes), FeasibleNodes: 1}, nil
		}
		s.record(c)
	}
	return upstream.ScheduleResult{}, &framework.FitError{
		Pod: c.pod, NumAllNodes: len(nodes), Diagnosis: framework.Diagnosis{NodeToStatus: framework.NewDefaultNodeToStatus(), UnschedulablePlugins: c.rejectors},
	}
}

// record enters the cycle's decision in the state.
func (s *Scheduler) record(c *cycle) {
	decision, name := &c.decision, cache.MetaObjectToName(c.pod)
	for _, offer := range decision.Offers {
		outcome := v1alpha1.WhenFullWait
		if (offer.ExpectRoom || offer.LongShot) && len(c.volumes) == 0 && c.key.Name == "" {
			outcome = v1alpha1.WhenFullDecline
		}
		tracing.Record(&offer.Pod.ObjectMeta, tracing.Span{Name: "choose", Since: c.began, Target: offer.Node, Outcome: string(outcome)})
	}
	s.State.Record(c.unit, decision, state.Terms{Group: c.key, Gang: c.gang, Apart: c.apart, TiesVolume: slices.ContainsFunc(c.volumes, mounted.ties)}, time.Now())
	if decision.Record != nil || decision.DropRecord {
		c.replaceRecord(decision.Record)
	}
	// A pod that only stands in line has no deadline of its own.
	first := c.unit.Members[0]
	inLine := first.Claim == nil && first.Offer == nil && len(decision.Offers) == 0 && c.key.Name == "" && s.State.IsBehind(name)
	if !decision.RecheckAt.IsZero() && !inLine {
		s.rechecks.AddAfter(name, time.Until(decision.RecheckAt))
	}
}

func logDecision(logger klog.Logger, c *cycle) {
	if logger = logger.V(2); !logger.Enabled() {
		return
	}
	d, facts := &c.decision, []any{"pod", klog.KObj(c.pod)}
	if len(d.Offers) > 0 {
		facts = append(facts, "offers", len(d.Offers), "node", d.Offers[0].Node, "tier", d.Offers[0].Tier, "expectRoom", d.Offers[0].ExpectRoom)
	}
	if len(d.Release)+len(d.Recall)+len(d.Retract) > 0 {
		facts = append(facts, "release", len(d.Release), "recall", len(d.Recall), "retract", len(d.Retract))
	}
	if d.Record != nil || d.DropRecord {
		facts = append(facts, "groupRecord", d.Record)
	}
	if d.GiveUp || len(d.End) > 0 {
		facts = append(facts, "giveUp", d.GiveUp, "end", len(d.End))
	}
	if d.Explanation != nil {
		facts = append(facts, "message", d.Explanation.Message())
	}
	logger.Info("Decided", facts...)
}

// requeue replaces upstream's failure handler, which writes the pod's status
// from within the cycle, and without a precondition: a late "not scheduled" could
// land on a pod that the dispatcher has just bound.
func (s *Scheduler) requeue(ctx context.Context, _ framework.Framework, queued *framework.QueuedPodInfo, status *fwk.Status, _ *fwk.NominatingInfo, _ time.Time) {
	logger, queue := klog.FromContext(ctx), s.upstream.SchedulingQueue
	pod, err := s.pods.Pods(queued.Pod.Namespace).Get(queued.Pod.Name)
	if err != nil || pod.UID != queued.Pod.UID || !protocol.Pending(pod) {
		queue.Done(queued.Pod.UID)
		return
	}

	queued = queued.DeepCopy()
	queued.PodInfo, _ = framework.NewPodInfo(pod.DeepCopy())
	queued.ClearRejectorPlugins()
	fit, noFit := errors.AsType[*framework.FitError](status.AsError())
	offerEnded := status.IsRejected() && status.Plugin() == pluginName
	switch {
	case noFit:
		// The events of each of these bring the pod back.
		if queued.UnschedulablePlugins = sets.New(pluginName); !s.State.IsBehind(cache.MetaObjectToName(pod)) {
			queued.UnschedulablePlugins.Insert(fit.Diagnosis.UnschedulablePlugins.UnsortedList()...)
		}
	case !offerEnded:
		logger.Error(status.AsError(), "Scheduling failed; will try again")
		s.State.Explain(pod, &reason.Explanation{Awaits: reason.Unplaceable, Words: "scheduling failed: " + status.Message()})
	}

	// It is present already if an update came just after it was forgotten.
	if err := queue.AddUnschedulablePodIfNotPresent(logger, queued, queue.SchedulingCycle()); err != nil {
		logger.V(4).Info("Pod is queued already", "err", err)
	}
	if offerEnded {
		s.activate(pod) // With no backoff: the next target is another cluster.
	}
}
