// Package podstatus reads and edits a pod's status. Time is always an argument,
// so that its callers can be pure.
package podstatus

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Terminal reports whether the pod has Succeeded or Failed.
func Terminal(status *corev1.PodStatus) bool {
	return status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed
}

// Condition returns the condition of that type, or nil.
func Condition(status *corev1.PodStatus, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range status.Conditions {
		if status.Conditions[i].Type == kind {
			return &status.Conditions[i]
		}
	}
	return nil
}

// IsTrue reports whether the condition of that type is present and True.
func IsTrue(status *corev1.PodStatus, kind corev1.PodConditionType) bool {
	condition := Condition(status, kind)
	return condition != nil && condition.Status == corev1.ConditionTrue
}

// Set adds or replaces a condition. Its transition time is kept while its
// status stays the same, and is otherwise its own, or now if it has none.
func Set(status *corev1.PodStatus, condition corev1.PodCondition, now time.Time) {
	if condition.LastTransitionTime.IsZero() {
		condition.LastTransitionTime = stamp(now)
	}
	old := Condition(status, condition.Type)
	if old == nil {
		status.Conditions = append(status.Conditions, condition)
		return
	}
	if old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	*old = condition
}

// Remove drops the condition of that type.
func Remove(status *corev1.PodStatus, kind corev1.PodConditionType) {
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
}

// Disrupt says that the pod is ending through no fault of its own, unless the
// status already says so.
func Disrupt(status *corev1.PodStatus, reason, message string, now time.Time) {
	if !IsTrue(status, corev1.DisruptionTarget) {
		Set(status, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: message}, now)
	}
}

// Fail ends a pod as a kubelet does when it cannot learn how the containers
// ended. A pod that gives no reason takes that of its disruption.
func Fail(status *corev1.PodStatus, now time.Time) {
	status.Phase = corev1.PodFailed
	status.NominatedNodeName = ""
	if status.Reason == "" && IsTrue(status, corev1.DisruptionTarget) {
		disruption := Condition(status, corev1.DisruptionTarget)
		status.Reason, status.Message = disruption.Reason, disruption.Message
	}
	for _, kind := range []corev1.PodConditionType{corev1.ContainersReady, corev1.PodReady} {
		if IsTrue(status, kind) {
			Set(status, corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, Reason: "PodFailed"}, now)
		}
	}
	for _, containers := range append(reached(status), status.EphemeralContainerStatuses) {
		for i := range containers {
			terminate(&containers[i], now)
		}
	}
}

// reached returns the containers whose turn had come. A kubelet leaves the others waiting.
func reached(status *corev1.PodStatus) [][]corev1.ContainerStatus {
	began := func(c corev1.ContainerStatus) bool {
		return c.State.Waiting == nil || c.LastTerminationState.Terminated != nil
	}
	inits := status.InitContainerStatuses
	if len(inits) == 0 || IsTrue(status, corev1.PodInitialized) || slices.ContainsFunc(status.ContainerStatuses, began) {
		return [][]corev1.ContainerStatus{inits, status.ContainerStatuses}
	}
	for len(inits) > 1 && !began(inits[len(inits)-1]) {
		inits = inits[:len(inits)-1]
	}
	return [][]corev1.ContainerStatus{inits}
}

// DeletionRequested returns when the grace period of a pod that is being deleted began.
func DeletionRequested(pod *corev1.Pod) time.Time {
	return pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
}

// HalfDeleted reports whether a pod's deletion lacks only the request that a kubelet makes. That is so
// with no grace left too, if the API server stored that and then failed to remove the pod.
func HalfDeleted(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && (ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0 || len(pod.Finalizers) == 0)
}

func terminate(container *corev1.ContainerStatus, now time.Time) {
	if container.State.Terminated != nil {
		return
	}
	const killed = 137
	unknown := &corev1.ContainerStateTerminated{
		ExitCode:   killed,
		Reason:     "ContainerStatusUnknown",
		Message:    "The pod ended before the container's exit was reported",
		FinishedAt: stamp(now),
	}
	if running := container.State.Running; running != nil {
		unknown.StartedAt = running.StartedAt
	}
	container.State = corev1.ContainerState{Terminated: unknown}
	container.Ready, container.Started = false, new(false)
}

// stamp has the precision of a stored time, so that what was written compares
// equal to what is read back.
func stamp(now time.Time) metav1.Time {
	return metav1.NewTime(now.Truncate(time.Second))
}
