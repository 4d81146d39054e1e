package chaperon

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const reasonDeletedInTarget = "DeletedInTarget"

// outcomeOf returns a delegate's status as its owner in the source must see it.
//
// The source may not see the deletion while it lasts, so the status has to say
// it: a pod that was cut short has Failed with DisruptionTarget, even if its
// containers exited with 0 when told to stop, and one that had already ended
// keeps its own result.
func outcomeOf(chaperon *v1alpha1.PodChaperon, pod *corev1.Pod, now time.Time) *corev1.PodStatus {
	status := pod.Status.DeepCopy()
	deletedHere := pod.DeletionTimestamp != nil && (chaperon.Spec.Stop == nil || seenDisrupted(chaperon))
	switch {
	case deletedHere && cutShort(chaperon, pod):
		podstatus.Disrupt(status, reasonDeletedInTarget, "the pod was deleted in the target cluster", podstatus.DeletionRequested(pod))
		if podstatus.Terminal(status) {
			podstatus.Fail(status, now)
		}
	case deletedHere && !evictedByKubelet(status):
		podstatus.Remove(status, corev1.DisruptionTarget)
	}
	// With no grace left, only our finalizer keeps the pod, and no kubelet need
	// ever report on it again.
	if status.Phase == corev1.PodFailed || !podstatus.Terminal(status) && ptr.Deref(pod.DeletionGracePeriodSeconds, 1) == 0 {
		podstatus.Fail(status, now)
	}
	return status
}

// cutShort reports whether a deleted pod was still at work when it was deleted.
func cutShort(chaperon *v1alpha1.PodChaperon, pod *corev1.Pod) bool {
	if !podstatus.Terminal(&pod.Status) || pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		return true
	}
	if seenDisrupted(chaperon) {
		return true
	}
	// The agent saw neither happen, so it goes by their times. Those are whole
	// seconds, and a tie must not turn a success into a second run.
	finished, ok := finishedAt(pod)
	if !ok {
		return pod.Status.Phase == corev1.PodFailed
	}
	interrupted := podstatus.DeletionRequested(pod)
	if podstatus.IsTrue(&pod.Status, corev1.DisruptionTarget) {
		interrupted = podstatus.Condition(&pod.Status, corev1.DisruptionTarget).LastTransitionTime.Time
	}
	return interrupted.Before(finished) || interrupted.Equal(finished) && pod.Status.Phase == corev1.PodFailed
}

func seenDisrupted(chaperon *v1alpha1.PodChaperon) bool {
	seen := chaperon.Status.PodStatus
	return seen != nil && podstatus.IsTrue(seen, corev1.DisruptionTarget)
}

// finishedAt returns when the containers ended the pod, if they did: an init
// container failed for good, or all the others ended.
func finishedAt(pod *corev1.Pod) (last time.Time, ok bool) {
	for _, container := range pod.Status.InitContainerStatuses {
		if terminated := container.State.Terminated; terminated != nil && terminated.ExitCode != 0 && neverRestarts(pod, container.Name) {
			return terminated.FinishedAt.Time, !terminated.FinishedAt.IsZero()
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		terminated := container.State.Terminated
		if terminated == nil {
			return time.Time{}, false
		}
		if terminated.FinishedAt.After(last) {
			last = terminated.FinishedAt.Time
		}
	}
	return last, !last.IsZero()
}

func neverRestarts(pod *corev1.Pod, initContainer string) bool {
	return pod.Spec.RestartPolicy == corev1.RestartPolicyNever &&
		slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == initContainer && c.RestartPolicy == nil })
}

func evictedByKubelet(status *corev1.PodStatus) bool {
	disruption := podstatus.Condition(status, corev1.DisruptionTarget)
	return disruption != nil && disruption.Reason == corev1.PodReasonTerminationByKubelet
}
