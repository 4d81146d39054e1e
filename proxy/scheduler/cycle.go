package scheduler

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
)

// The two places where we step into upstream's scheduling cycle.

type schedulePodFunc = func(context.Context, framework.Framework, fwk.CycleState, *framework.QueuedPodInfo) (upstream.ScheduleResult, error)

// countingAwaited changes how the pods that wait for a target count. Upstream
// charges a nominated pod's requests to its whole node, so GPU pods that wait
// for a new node would lock small pods out of that cluster. Here they count for
// affinity and spreading only.
func (s *Scheduler) countingAwaited(schedule schedulePodFunc) schedulePodFunc {
	return func(ctx context.Context, profile framework.Framework, state fwk.CycleState, pod *framework.QueuedPodInfo) (upstream.ScheduleResult, error) {
		return schedule(ctx, &awaitedFramework{profile, s}, state, pod)
	}
}

type awaitedFramework struct {
	framework.Framework
	scheduler *Scheduler
}

func (f *awaitedFramework) RunFilterPluginsWithNominatedPods(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	return f.RunFilterPlugins(ctx, state, pod, node)
}

func (f *awaitedFramework) RunPreFilterPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod) (*fwk.PreFilterResult, *fwk.Status, sets.Set[string]) {
	result, status, rejectors := f.Framework.RunPreFilterPlugins(ctx, state, confined(pod))
	if status.IsSuccess() && !state.GetSkipFilterPlugins().HasAll(names.InterPodAffinity, names.PodTopologySpread) {
		status = f.addAwaited(ctx, state, pod)
	}
	return result, status, rejectors
}

// confined hides other namespaces' Targets from spreading, which would count
// each as a domain that stays empty for ever.
func confined(pod *corev1.Pod) *corev1.Pod {
	shallow := *pod
	shallow.Spec.Affinity = affinity.And(pod.Spec.Affinity, &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
			{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: v1alpha1.TargetNamespaceLabel, Operator: corev1.NodeSelectorOpDoesNotExist}}},
			{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: v1alpha1.TargetNamespaceLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{pod.Namespace}}}},
		}},
	}})
	return &shallow
}

func (f *awaitedFramework) addAwaited(ctx context.Context, state fwk.CycleState, pod *corev1.Pod) *fwk.Status {
	for name, awaited := range f.scheduler.dispatcher.Awaiting() {
		node, err := f.SnapshotSharedLister().NodeInfos().Get(name)
		if err != nil {
			continue // The target is gone.
		}
		counted := sets.New(pod.UID)
		for _, assumed := range node.GetPods() {
			counted.Insert(assumed.GetPod().UID)
		}
		for _, other := range awaited {
			if counted.Has(other.UID) {
				continue
			}
			// The API server has validated the selectors, which is all that can fail.
			info, _ := framework.NewPodInfo(other)
			if status := f.RunPreFilterExtensionAddPod(ctx, state, pod, info, node); !status.IsSuccess() {
				return status
			}
		}
	}
	return nil
}

// requeue replaces upstream's failure handler, which writes the pod's status
// from within the cycle, and without a precondition: a late "not scheduled" could
// land on a pod that the dispatcher has just bound.
func (s *Scheduler) requeue(ctx context.Context, _ framework.Framework, queued *framework.QueuedPodInfo, status *fwk.Status, _ *fwk.NominatingInfo, _ time.Time) {
	logger, queue := klog.FromContext(ctx), s.upstream.SchedulingQueue
	pod, err := s.pods.Pods(queued.Pod.Namespace).Get(queued.Pod.Name)
	if err != nil || pod.UID != queued.Pod.UID || !protocol.Pending(pod) {
		s.forget(queued.Pod) // Again, as this cycle may have run after its last event.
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
		// PostFilter has explained it. We are always among the rejectors, so that
		// what we know can bring the pod back.
		queued.UnschedulablePlugins = fit.Diagnosis.UnschedulablePlugins.Union(sets.New(pluginName))
	case errors.Is(status.AsError(), upstream.ErrNoNodesAvailable):
		s.dispatcher.Explain(pod, placement.NoTargets)
	case !offerEnded:
		logger.Error(status.AsError(), "Scheduling failed; will try again")
		s.dispatcher.Explain(pod, "Scheduling failed: "+status.Message())
	}

	// It is present already if an update came just after it was forgotten.
	if err := queue.AddUnschedulablePodIfNotPresent(logger, queued, queue.SchedulingCycle()); err != nil {
		logger.V(4).Info("Pod is queued already", "err", err)
	}
	if offerEnded {
		s.activate(pod) // With no backoff: the next target is another cluster.
	}
}
