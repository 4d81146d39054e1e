package protocol

import (
	"math"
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
	at, ever := GivenUpAt(v.Pod, v.Home.SilentSince)
	return ever && !v.Now.Before(at)
}

// GivenUpAt returns when a pod's toleration of a silent target runs out, or false if it never does.
func GivenUpAt(pod *corev1.Pod, silentSince time.Time) (at time.Time, ever bool) {
	toleration := election.FindToleration(pod.Spec.Tolerations, v1alpha1.UnreachableTaintKey)
	switch {
	case toleration == nil:
		return silentSince, true
	case toleration.TolerationSeconds == nil, *toleration.TolerationSeconds > int64(math.MaxInt64/time.Second):
		return time.Time{}, false
	default:
		return silentSince.Add(time.Duration(max(*toleration.TolerationSeconds, 0)) * time.Second), true
	}
}
