package dispatch

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/tracing"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/metrics"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
)

// offerEnded counts an offer. A target chooses its reasons, so only known ones become labels.
func offerEnded(v protocol.View, node, chaperon, outcome string) {
	if !slices.Contains(metrics.Outcomes, outcome) {
		outcome = v1alpha1.ReasonRefused
	}
	if metrics.Offers.WithLabelValues(node, outcome).Inc(); outcome == v1alpha1.ReasonRefused {
		metrics.NoteRefusal(node, v.Pod.Namespace)
	}
	since := v.Now
	if claim := protocol.ClaimOf(v.Pod); v.Offer != nil && v.Offer.Chaperon == chaperon {
		since = v.Offer.Since
	} else if claim != nil {
		since = claim.Since.Time
	}
	if seen := v.Find(node, chaperon); outcome == metrics.OutcomeBound && seen != nil && seen.Status.Phase == v1alpha1.ChaperonWaiting {
		metrics.ScaleUpDuration.WithLabelValues(node).Observe(v.Now.Sub(since).Seconds())
	}
	tracing.Record(&v.Pod.ObjectMeta, tracing.Span{Name: "offer", Since: since, Target: node, Outcome: outcome})
}

// stepTaken measures the steps that a user waits for.
func stepTaken(v protocol.View, step protocol.PodStep) {
	pod, scheduled := v.Pod, podstatus.Condition(&v.Pod.Status, corev1.PodScheduled)
	switch {
	case placeholder.Is(pod):
	case step.Action == protocol.Bind:
		waited := scheduled != nil && scheduled.Reason == corev1.PodReasonUnschedulable
		since := pod.CreationTimestamp.Time
		// That has whole seconds, and most pods take far less than one.
		if v.Offer != nil && !waited && v.Offer.Since.Sub(since) < time.Second {
			since = v.Offer.Since
		}
		metrics.Placement.WithLabelValues(strconv.FormatBool(waited)).Observe(time.Since(since).Seconds())
		if metrics.GPUsOf(pod) > 0 {
			metrics.GPUWait.WithLabelValues(step.Node).Observe(time.Since(since).Seconds())
		}
		tracing.Record(&pod.ObjectMeta, tracing.Span{Name: "bind", Since: v.Now, Target: step.Node})
	case step.Action == protocol.Mirror && pod.Status.Phase == corev1.PodPending && step.Status.Phase != corev1.PodPending && scheduled != nil:
		tracing.Record(&pod.ObjectMeta, tracing.Span{Name: "running", Since: scheduled.LastTransitionTime.Time, Target: pod.Spec.NodeName, Outcome: string(step.Status.Phase)})
	}
}

// listWaiting returns the pending pods that no gate holds back.
func (d *Dispatcher) listWaiting() (pods []metrics.Waiting) {
	for _, pod := range d.indexed(byPending, "") {
		v := d.State.View(cache.MetaObjectToName(pod), time.Now())
		if !protocol.Pending(v.Pod) || len(v.Pod.Spec.SchedulingGates) > 0 || placeholder.Is(v.Pod) {
			continue
		}
		if v.Explanation == nil {
			v.Explanation = protocol.ExplanationOf(v.Pod) // An earlier leader may have written it.
		}
		pods = append(pods, metrics.Waiting{Pod: v.Pod, Awaits: awaited(v), Explanation: v.Explanation})
	}
	return pods
}

func awaited(v protocol.View) metrics.Reason {
	claim := protocol.ClaimOf(v.Pod)
	if claim == nil && v.Offer == nil && protocol.Awaits(&v.Pod.Status) == reason.InLine {
		return metrics.Line
	}
	if claim == nil && v.Offer == nil {
		return metrics.NoTarget
	}
	if claim == nil {
		return metrics.Answer
	}
	switch chaperon := v.Claimed(claim); {
	case chaperon == nil:
		return metrics.UnreachableTarget
	case chaperon.Status.Phase != v1alpha1.ChaperonWaiting:
		return metrics.Answer
	case chaperon.Status.Reason == v1alpha1.ReasonPreempting:
		return metrics.Preemption
	case chaperon.Status.Reason == v1alpha1.ReasonGated:
		return metrics.Queue
	default:
		return metrics.ScaleUp
	}
}
