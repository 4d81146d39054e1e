package protocol

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// WaitingCondition holds, as JSON in its message, the explanation from which the message of the PodScheduled
// condition was made. Its reason is what the pod awaits. It goes when the pod starts.
const WaitingCondition corev1.PodConditionType = "outrigger.dev/Waiting"

// ExplanationOf returns why a pod waits, or nil if it has not been told in a form that can be read.
func ExplanationOf(pod *corev1.Pod) *reason.Explanation {
	condition := podstatus.Condition(&pod.Status, WaitingCondition)
	if condition == nil {
		return nil
	}
	explanation := &reason.Explanation{}
	if json.Unmarshal([]byte(condition.Message), explanation) != nil {
		return nil
	}
	return explanation
}

// Awaits returns what a pod's status says that it waits for, or "".
func Awaits(status *corev1.PodStatus) reason.Awaits {
	if condition := podstatus.Condition(status, WaitingCondition); condition != nil {
		return reason.Awaits(condition.Reason)
	}
	return ""
}

// explain says why the pod waits, and where. A pod that is placed at the first
// try is never explained, which saves the write.
func explain(v View, nominated string) PodStep {
	if v.Explanation == nil {
		return PodStep{}
	}
	encoded, _ := json.Marshal(v.Explanation) // Strings and times always encode.
	status := v.Pod.Status.DeepCopy()
	status.NominatedNodeName, status.ObservedGeneration = nominated, v.Pod.Generation
	podstatus.Set(status, corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: v.Explanation.Message(),
		ObservedGeneration: v.Pod.Generation,
	}, v.Now)
	podstatus.Set(status, corev1.PodCondition{
		Type: WaitingCondition, Status: corev1.ConditionTrue, Reason: string(v.Explanation.Awaits), Message: string(encoded),
	}, v.Now)
	return ifChanged(v, Explain, status)
}
