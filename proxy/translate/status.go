package translate

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/podstatus"
)

// Status returns the proxy pod's status with the delegate's copied in. Only what
// a kubelet reports is copied: the rest belongs to the source, whose API server
// would refuse a change to it. The generation is the proxy pod's that the kubelet has seen.
func Status(proxy *corev1.Pod, delegate *corev1.PodStatus, generation int64, now time.Time) *corev1.PodStatus {
	status := proxy.Status.DeepCopy()
	delegate = delegate.DeepCopy()
	status.Phase, status.Reason, status.Message = delegate.Phase, delegate.Reason, delegate.Message
	status.StartTime, status.NominatedNodeName = delegate.StartTime, ""
	status.HostIP, status.HostIPs = delegate.HostIP, delegate.HostIPs
	status.PodIP, status.PodIPs = delegate.PodIP, delegate.PodIPs
	status.ObservedGeneration = min(max(status.ObservedGeneration, generation), proxy.Generation)
	if proxy.Spec.Resources != nil {
		status.Resources, status.AllocatedResources = delegate.Resources, delegate.AllocatedResources
	}
	status.InitContainerStatuses = containerStatuses(proxy, delegate.InitContainerStatuses)
	status.ContainerStatuses = containerStatuses(proxy, delegate.ContainerStatuses)
	status.EphemeralContainerStatuses = containerStatuses(proxy, delegate.EphemeralContainerStatuses)
	for _, kind := range []corev1.PodConditionType{corev1.PodResizePending, corev1.PodResizeInProgress} {
		if podstatus.Condition(delegate, kind) == nil {
			podstatus.Remove(status, kind)
		}
	}

	for _, condition := range delegate.Conditions {
		// One that the kubelet has not renewed, such as of a resize in progress, is about an earlier generation.
		if old := podstatus.Condition(status, condition.Type); old != nil && condition.ObservedGeneration != 0 && condition.ObservedGeneration < delegate.ObservedGeneration {
			condition.ObservedGeneration = old.ObservedGeneration
		} else {
			condition.ObservedGeneration = status.ObservedGeneration
		}
		switch condition.Type {
		case corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodResizePending, corev1.PodResizeInProgress:
			podstatus.Set(status, condition, now)
		case corev1.PodReady:
			podstatus.Set(status, gated(condition, proxy, delegate), now)
		case corev1.DisruptionTarget:
			// Only once the pod has ended: the source's disruption controller resets
			// this condition on a pod that is not being deleted.
			if condition.Status == corev1.ConditionTrue && podstatus.Terminal(delegate) {
				podstatus.Disrupt(status, condition.Reason, condition.Message, now)
			}
		default:
		}
	}
	if scheduled := podstatus.Condition(status, corev1.PodScheduled); scheduled != nil {
		scheduled.ObservedGeneration = status.ObservedGeneration
	}
	return status
}

// gated applies the proxy pod's readiness gates to the delegate's readiness.
func gated(ready corev1.PodCondition, proxy *corev1.Pod, delegate *corev1.PodStatus) corev1.PodCondition {
	onlyGates := ready.Status == corev1.ConditionTrue || podstatus.IsTrue(delegate, corev1.ContainersReady)
	if len(proxy.Spec.ReadinessGates) == 0 || !onlyGates {
		return ready
	}
	ready.LastTransitionTime = metav1.Time{}
	if gate := closedGate(proxy); gate != "" {
		ready.Status, ready.Reason, ready.Message = corev1.ConditionFalse, "ReadinessGatesNotReady", fmt.Sprintf("the readiness gate %q is not True", gate)
	}
	return ready
}

// closedGate returns the first of a pod's readiness gates that is not open, or "".
func closedGate(pod *corev1.Pod) corev1.PodConditionType {
	for _, gate := range pod.Spec.ReadinessGates {
		if !podstatus.IsTrue(&pod.Status, gate.ConditionType) {
			return gate.ConditionType
		}
	}
	return ""
}

// containerStatuses leaves out the containers that the target's admission added,
// and the fields that refer to devices and volumes as the target has them.
func containerStatuses(proxy *corev1.Pod, statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	var kept []corev1.ContainerStatus
	for _, s := range statuses {
		for container := range containers(&proxy.Spec) {
			if container.Name == s.Name {
				kept = append(kept, corev1.ContainerStatus{
					Name: s.Name, State: s.State, LastTerminationState: s.LastTerminationState,
					Ready: s.Ready, Started: s.Started, RestartCount: s.RestartCount,
					Image: s.Image, ImageID: s.ImageID, ContainerID: s.ContainerID, User: s.User, StopSignal: s.StopSignal,
					// Without these the source would refuse a resize.
					Resources: s.Resources, AllocatedResources: s.AllocatedResources,
				})
			}
		}
	}
	return kept
}
