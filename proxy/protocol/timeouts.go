package protocol

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
)

// The steps that hang on a clock. They can end a pod, but never start one.

// troubleInterval is how often a pod is looked at while its target is in trouble.
const troubleInterval = time.Second

// RecheckAt returns when NextForPod may decide otherwise on the same view, or zero.
func RecheckAt(v View) time.Time {
	claim := ClaimOf(v.Pod)
	if claim == nil || podstatus.Terminal(&v.Pod.Status) {
		return time.Time{}
	}
	undecided := v.Pod.Spec.NodeName == "" || v.Pod.DeletionTimestamp != nil
	if v.Home.Draining || v.Home.Mute && undecided {
		return v.Now.Add(troubleInterval)
	}
	if at := successShownAt(v.Pod, v.Claimed(claim)); at.After(v.Now) {
		return at
	}
	return time.Time{}
}

// nextForDrain deletes a bound proxy pod whose target is being removed.
func nextForDrain(v View) PodStep {
	switch {
	case v.Pod.DeletionTimestamp != nil:
		return PodStep{}
	case v.Home.Hurry:
		return expel(v, Cause{ReasonTargetDeleted, "the target was deleted"})
	case v.Home.Draining:
		return PodStep{Action: Evict}
	default:
		return PodStep{}
	}
}

// expel says why the pod has to go, and then deletes it.
func expel(v View, cause Cause) PodStep {
	if podstatus.IsTrue(&v.Pod.Status, corev1.DisruptionTarget) {
		return PodStep{Action: Delete}
	}
	status := v.Pod.Status.DeepCopy()
	podstatus.Disrupt(status, cause.Reason, cause.Message, v.Now)
	return PodStep{Action: Disrupt, Status: status}
}

// outOfPatience does for an unbound pod what taint eviction does for a bound one.
func outOfPatience(v View) bool {
	if v.Home.SilentSince.IsZero() {
		return false
	}
	toleration := election.FindToleration(v.Pod.Spec.Tolerations, v1alpha1.UnreachableTaintKey)
	if toleration == nil {
		return true
	}
	return toleration.TolerationSeconds != nil && int64(v.Now.Sub(v.Home.SilentSince).Seconds()) >= *toleration.TolerationSeconds
}
