package chaperon

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/opening"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// unbound is the status for a pod that may still be bound.
func unbound(pod *corev1.Pod, scaleUp *v1alpha1.ScaleUpVerdict) v1alpha1.PodChaperonStatus {
	status := v1alpha1.PodChaperonStatus{Phase: v1alpha1.ChaperonWaiting, PodUID: pod.UID, NominatedNodeName: pod.Status.NominatedNodeName}
	switch answer := unschedulable(pod); {
	case hasGate(pod):
		status.Phase = v1alpha1.ChaperonHeld
	case len(pod.Spec.SchedulingGates) > 0:
		status.Reason, status.Message = v1alpha1.ReasonGated, "the pod is behind the scheduling gate "+gateNames(pod)
	case answer == nil:
		status.Phase = v1alpha1.ChaperonHeld
		if condition := podstatus.Condition(&pod.Status, corev1.PodScheduled); condition != nil && condition.Reason == corev1.PodReasonSchedulerError {
			status.Reason, status.Message = condition.Reason, condition.Message
		}
	case pod.Status.NominatedNodeName != "":
		status.Reason, status.Message = v1alpha1.ReasonPreempting, answer.Message
	default:
		status.Reason, status.Message, status.ScaleUp = v1alpha1.ReasonUnschedulable, answer.Message, scaleUp
	}
	return status
}

// declined is the status for a pod that was deleted unbound, or never made.
func declined(chaperon *v1alpha1.PodChaperon, pod *corev1.Pod) v1alpha1.PodChaperonStatus {
	status := v1alpha1.PodChaperonStatus{Phase: v1alpha1.ChaperonDeclined}
	if pod != nil {
		status.PodUID = pod.UID
	}
	switch {
	case takenBack(chaperon):
		status.Reason, status.Message = v1alpha1.ReasonWithdrawn, "the offer was taken back"
	case releaseRefused(chaperon):
		status.Reason, status.Message = chaperon.Status.Reason, chaperon.Status.Message
	case overQuota(pod) != nil:
		status.Reason, status.Message = v1alpha1.ReasonQuotaExceeded, overQuota(pod).Message
	case declinesWhenFull(chaperon, pod):
		status.Reason, status.Message = v1alpha1.ReasonUnschedulable, unschedulable(pod).Message
	case chaperon.Spec.Release != pod.UID && !hasGate(pod):
		status.Reason, status.Message = v1alpha1.ReasonRefused, "something in the cluster removed the scheduling gate "+gate+", which only Outrigger may do"
	default:
		status.Reason, status.Message = v1alpha1.ReasonDeleted, "the pod was deleted before it was bound"
	}
	return status
}

// Refused is the step to take when the API server will not create the pod.
func Refused(v View, cause error) Step {
	return report(v, v1alpha1.PodChaperonStatus{Phase: v1alpha1.ChaperonDeclined, Reason: v1alpha1.ReasonRefused, Message: cause.Error()})
}

// RefusedRelease is the step to take for a pod that exists, and may not be scheduled.
// It stores the cause, which has the pod withdrawn and then becomes the verdict's.
func RefusedRelease(v View, cause error) Step {
	return report(v, v1alpha1.PodChaperonStatus{Phase: v1alpha1.ChaperonHeld, PodUID: v.Pod.UID, Reason: v1alpha1.ReasonRefused, Message: cause.Error()})
}

func errClosed(chaperon *v1alpha1.PodChaperon) error {
	return errors.New(opening.Closed(chaperon.Namespace))
}

// lost is the status for a pod that is gone although it had the finalizer.
func lost(chaperon *v1alpha1.PodChaperon) v1alpha1.PodChaperonStatus {
	return v1alpha1.PodChaperonStatus{
		Phase:    v1alpha1.ChaperonLost,
		Reason:   v1alpha1.ReasonDeleted,
		Message:  "the pod is gone, and its finalizer was removed before its end was recorded",
		PodUID:   chaperon.Status.PodUID,
		NodeName: chaperon.Status.NodeName,
	}
}

// bound is the status for a delegate.
func bound(chaperon *v1alpha1.PodChaperon, pod *corev1.Pod, now time.Time) v1alpha1.PodChaperonStatus {
	outcome := fitted(outcomeOf(chaperon, pod, now))
	status := v1alpha1.PodChaperonStatus{
		Phase:     v1alpha1.ChaperonBound,
		Reason:    cmp.Or(outcome.Reason, string(outcome.Phase)),
		Message:   outcome.Message,
		PodUID:    pod.UID,
		NodeName:  pod.Spec.NodeName,
		PodStatus: outcome,
	}
	if podstatus.Terminal(outcome) {
		status.Phase = v1alpha1.ChaperonFinished
	} else {
		status.StopsBy, status.UnderOwnBudget = pod.DeletionTimestamp, pod.Labels[v1alpha1.BudgetLabel] == v1alpha1.BudgetOfBoth
	}
	return status
}

// completed fits a status to the schema and derives its condition.
func completed(status v1alpha1.PodChaperonStatus, chaperon *v1alpha1.PodChaperon, now time.Time) v1alpha1.PodChaperonStatus {
	status.Reason = text.Truncate(status.Reason, text.MaxMessage)
	status.Message = text.Truncate(status.Message, text.MaxMessage)
	condition := metav1.Condition{
		Type:               v1alpha1.ConditionBound,
		Status:             metav1.ConditionFalse,
		Reason:             string(status.Phase),
		LastTransitionTime: metav1.NewTime(now),
	}
	if status.NodeName != "" {
		condition.Status = metav1.ConditionTrue
	}
	status.Update = chaperon.Status.Update
	status.Conditions = slices.Clone(chaperon.Status.Conditions)
	meta.SetStatusCondition(&status.Conditions, condition)
	return status
}

// unschedulable returns the scheduler's answer, if it found no node.
func unschedulable(pod *corev1.Pod) *corev1.PodCondition {
	return notScheduled(pod, corev1.PodReasonUnschedulable)
}

// overQuota returns the scheduler's answer, if an ElasticQuota holds the pod back.
func overQuota(pod *corev1.Pod) *corev1.PodCondition {
	return notScheduled(pod, elasticquota.PodReasonQuotaExceeded)
}

func notScheduled(pod *corev1.Pod, reason string) *corev1.PodCondition {
	condition := podstatus.Condition(&pod.Status, corev1.PodScheduled)
	if condition == nil || condition.Status != corev1.ConditionFalse || condition.Reason != reason {
		return nil
	}
	return condition
}

func gateNames(pod *corev1.Pod) string {
	names := make([]string, len(pod.Spec.SchedulingGates))
	for i, g := range pod.Spec.SchedulingGates {
		names[i] = g.Name
	}
	return strings.Join(names, ", ")
}
