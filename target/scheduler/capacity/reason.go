package capacity

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	"k8s.io/kubernetes/pkg/scheduler/util"

	"outrigger.dev/outrigger/internal/elasticquota"
)

// Explaining returns the scheduler's failure handler, amended to give a pod that a quota holds back a reason of
// its own. A plugin cannot do that, and in a cluster with no nodes no plugin is even asked.
func (q *Quotas) Explaining(scheduler *upstream.Scheduler) upstream.FailureHandlerFn {
	usual := scheduler.FailureHandler
	q.queue = scheduler.SchedulingQueue
	return func(ctx context.Context, profile framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, nominating *fwk.NominatingInfo, start time.Time) {
		why := ""
		if status.IsRejected() && q.preemptors[profile.ProfileName()] != nil && q.Rules().Has(info.Pod.Namespace) {
			unfit, ok := errors.AsType[*framework.FitError](status.AsError())
			why = q.enter(info.Pod, ok && unfit.Diagnosis.PreFilterMsg != "" && unfit.Diagnosis.UnschedulablePlugins.Has(Name))
		}
		if why == "" {
			usual(ctx, profile, info, status, nominating, start)
			return
		}
		metrics.PodUnschedulable(profile.ProfileName(), metrics.SinceInSeconds(start))
		if err := q.hold(ctx, scheduler, profile, info.DeepCopy(), why); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot hold a pod back", "pod", klog.KObj(info.Pod))
		}
	}
}

// hold puts a pod back in the queue, and says why on it.
func (q *Quotas) hold(ctx context.Context, scheduler *upstream.Scheduler, profile framework.Framework, info *framework.QueuedPodInfo, why string) error {
	log, queue := klog.FromContext(ctx), scheduler.SchedulingQueue
	pod := q.stillPending(info.Pod)
	if pod == nil {
		queue.Done(info.Pod.UID)
		return nil
	}
	log.V(2).Info("A quota holds a pod back", "pod", klog.KObj(pod), "why", why)
	info.ClearRejectorPlugins()
	// The API server has validated the selectors, which is all that can fail.
	info.PodInfo, _ = framework.NewPodInfo(pod.DeepCopy())
	info.UnschedulablePlugins = sets.New(Name)
	err := queue.AddUnschedulablePodIfNotPresent(log, info, queue.SchedulingCycle())
	queue.DeleteNominatedPodIfExists(pod)
	profile.EventRecorder().Eventf(pod, nil, corev1.EventTypeWarning, "FailedScheduling", "Scheduling", "%s", why)

	status := pod.Status.DeepCopy()
	status.NominatedNodeName = ""
	podutil.UpdatePodCondition(status, &corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: elasticquota.PodReasonQuotaExceeded, Message: why,
		ObservedGeneration: podutil.CalculatePodConditionObservedGeneration(&pod.Status, pod.Generation, corev1.PodScheduled),
	})
	return errors.Join(err, util.PatchPodStatus(ctx, profile.ClientSet(), pod.Name, pod.Namespace, &pod.Status, status))
}

// stillPending returns the latest version of a pod, or nil if it is bound or gone.
func (q *Quotas) stillPending(pod *corev1.Pod) *corev1.Pod {
	latest, err := q.cluster.Core().V1().Pods().Lister().Pods(pod.Namespace).Get(pod.Name)
	if err != nil || latest.UID != pod.UID || latest.Spec.NodeName != "" || latest.DeletionTimestamp != nil {
		return nil
	}
	return latest
}
