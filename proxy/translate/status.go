package translate

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/podstatus"
)

// Status returns the proxy pod's status with the delegate's copied in. Only what
// a kubelet reports is copied: the rest belongs to the source, whose API server
// would refuse a change to it.
func Status(proxy *corev1.Pod, delegate *corev1.PodStatus, now time.Time) *corev1.PodStatus {
	status := proxy.Status.DeepCopy()
	delegate = delegate.DeepCopy()
	status.Phase, status.Reason, status.Message = delegate.Phase, delegate.Reason, delegate.Message
	status.StartTime, status.NominatedNodeName = delegate.StartTime, ""
	status.HostIP, status.HostIPs = delegate.HostIP, delegate.HostIPs
	status.PodIP, status.PodIPs = delegate.PodIP, delegate.PodIPs
	status.InitContainerStatuses = containerStatuses(proxy, delegate.InitContainerStatuses)
	status.ContainerStatuses = containerStatuses(proxy, delegate.ContainerStatuses)
	status.EphemeralContainerStatuses = containerStatuses(proxy, delegate.EphemeralContainerStatuses)
	for _, kind := range []corev1.PodConditionType{corev1.PodResizePending, corev1.PodResizeInProgress} {
		if podstatus.Condition(delegate, kind) == nil {
			podstatus.Remove(status, kind)
		}
	}

	for _, condition := range delegate.Conditions {
		condition.ObservedGeneration = 0
		switch condition.Type {
		case corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodResizePending, corev1.PodResizeInProgress:
			podstatus.Set(status, condition, now)
		case corev1.PodReady:
			podstatus.Set(status, gated(condition, proxy), now)
		case corev1.DisruptionTarget:
			// Only once the pod has ended: the source's disruption controller resets
			// this condition on a pod that is not being deleted.
			if condition.Status == corev1.ConditionTrue && podstatus.Terminal(delegate) {
				podstatus.Disrupt(status, condition.Reason, condition.Message, now)
			}
		default:
		}
	}
	return status
}

// gated applies the proxy pod's readiness gates to the delegate's readiness.
func gated(ready corev1.PodCondition, proxy *corev1.Pod) corev1.PodCondition {
	if ready.Status != corev1.ConditionTrue || len(proxy.Spec.ReadinessGates) == 0 {
		return ready
	}
	for _, gate := range proxy.Spec.ReadinessGates {
		if !podstatus.IsTrue(&proxy.Status, gate.ConditionType) {
			return corev1.PodCondition{
				Type:    corev1.PodReady,
				Status:  corev1.ConditionFalse,
				Reason:  "ReadinessGatesNotReady",
				Message: fmt.Sprintf("the readiness gate %q is not True", gate.ConditionType),
			}
		}
	}
	return corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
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
					Image: s.Image, ImageID: s.ImageID, ContainerID: s.ContainerID,
					// Without these the source would refuse a resize.
					Resources: s.Resources, AllocatedResources: s.AllocatedResources,
				})
			}
		}
	}
	return kept
}
