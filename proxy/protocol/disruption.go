package protocol

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// A delegate that is evicted, preempted or deleted in its target takes its proxy pod through what
// a local pod goes through: it is Terminating at once, shows how its containers end, and goes.

// noticePeriod is how long a pod is Terminating before it shows that it exited with 0. The Job
// controller looks once a second. If it missed the deletion, it would take an interrupted pod's work for done.
const noticePeriod = 3 * time.Second

// deletedInTarget returns why a delegate was deleted while it was at work, or nil.
func deletedInTarget(chaperon *v1alpha1.PodChaperon) *corev1.PodCondition {
	if chaperon == nil || chaperon.Status.PodStatus == nil || !podstatus.IsTrue(chaperon.Status.PodStatus, corev1.DisruptionTarget) {
		return nil
	}
	delegate := chaperon.Status.PodStatus
	disruption := podstatus.Condition(delegate, corev1.DisruptionTarget)
	// A pod that its kubelet evicts is not deleted.
	if chaperon.Status.StopsBy != nil || delegate.Phase == corev1.PodFailed && disruption.Reason != corev1.PodReasonTerminationByKubelet {
		return disruption
	}
	return nil
}

func followDeletion(v View, chaperon *v1alpha1.PodChaperon, disruption *corev1.PodCondition) PodStep {
	step := expel(v, Cause{disruption.Reason, disruption.Message})
	if step.Action == Delete {
		// With less than the delegate has, it would be hurried. With none, its end would not be shown.
		grace := int64(1)
		if stopsBy := chaperon.Status.StopsBy; stopsBy != nil {
			grace = max(grace, int64(stopsBy.Sub(disruption.LastTransitionTime.Time).Seconds()))
		}
		step.GracePeriodSeconds = &grace
	}
	return step
}

// exitedCleanly reports whether the kubelet said Succeeded of a deleted delegate. The agent reports
// that as Failed, which is the safe word for a pod that is not Terminating.
func exitedCleanly(chaperon *v1alpha1.PodChaperon) bool {
	disruption := deletedInTarget(chaperon)
	if disruption == nil {
		return false
	}
	delegate := chaperon.Status.PodStatus
	failed := func(c corev1.ContainerStatus) bool {
		return c.State.Terminated == nil || c.State.Terminated.ExitCode != 0
	}
	return delegate.Phase == corev1.PodFailed && delegate.Reason == disruption.Reason &&
		len(delegate.ContainerStatuses) > 0 && !slices.ContainsFunc(delegate.ContainerStatuses, failed)
}

func asSucceeded(delegate *corev1.PodStatus) *corev1.PodStatus {
	status := delegate.DeepCopy()
	status.Phase, status.Reason, status.Message = corev1.PodSucceeded, "", ""
	return status
}

// successShownAt returns when a pod may show that its deleted delegate exited cleanly, or zero.
func successShownAt(pod *corev1.Pod, chaperon *v1alpha1.PodChaperon) time.Time {
	if pod.DeletionTimestamp == nil || !exitedCleanly(chaperon) {
		return time.Time{}
	}
	return podstatus.DeletionRequested(pod).Add(noticePeriod)
}
