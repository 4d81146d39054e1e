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
)

// offerEnded counts an offer. A target chooses its reasons, so only known ones become labels.
func offerEnded(v protocol.View, node, chaperon, outcome string) {
	if !slices.Contains(metrics.Outcomes, outcome) {
		outcome = v1alpha1.ReasonRefused
	}
	metrics.Offers.WithLabelValues(node, outcome).Inc()
	since := v.Now
	if claim := protocol.ClaimOf(v.Pod); v.Offer != nil && v.Offer.Chaperon == chaperon {
		since = v.Offer.Since
	} else if claim != nil {
		since = claim.Since.Time
	}
	if seen := v.Find(node, chaperon); outcome == metrics.OutcomeBound && seen != nil && seen.Status.Phase == v1alpha1.ChaperonWaiting {
		metrics.ScaleUp.WithLabelValues(node).Observe(v.Now.Sub(since).Seconds())
	}
	tracing.Record(&v.Pod.ObjectMeta, tracing.Span{Name: "offer", Since: since, Target: node, Outcome: outcome})
}

// stepTaken measures the steps that a user waits for.
func stepTaken(v protocol.View, step protocol.PodStep) {
	pod, scheduled := v.Pod, podstatus.Condition(&v.Pod.Status, corev1.PodScheduled)
	switch {
	case step.Action == protocol.Bind:
		waited := scheduled != nil && scheduled.Reason == corev1.PodReasonUnschedulable
		since := pod.CreationTimestamp.Time
		// That has whole seconds, and most pods take far less than one.
		if v.Offer != nil && !waited && v.Offer.Since.Sub(since) < time.Second {
			since = v.Offer.Since
		}
		metrics.Placement.WithLabelValues(strconv.FormatBool(waited)).Observe(time.Since(since).Seconds())
		tracing.Record(&pod.ObjectMeta, tracing.Span{Name: "bind", Since: v.Now, Target: step.Node})
	case step.Action == protocol.Mirror && pod.Status.Phase == corev1.PodPending && step.Status.Phase != corev1.PodPending && scheduled != nil:
		tracing.Record(&pod.ObjectMeta, tracing.Span{Name: "running", Since: scheduled.LastTransitionTime.Time, Target: pod.Spec.NodeName, Outcome: string(step.Status.Phase)})
	}
}

// countWaiting counts the pending pods by what they wait for.
func (d *Dispatcher) countWaiting() map[string]int {
	counts := map[string]int{"Answer": 0, "ScaleUp": 0, "Preemption": 0, "Queue": 0, "Line": 0, "UnreachableTarget": 0, "NoTarget": 0}
	for _, pod := range d.indexed(byPending, "") {
		if len(pod.Spec.SchedulingGates) == 0 {
			counts[awaited(d.State.View(cache.MetaObjectToName(pod), time.Now()))]++
		}
	}
	return counts
}

func awaited(v protocol.View) string {
	claim := protocol.ClaimOf(v.Pod)
	if claim == nil && v.Offer == nil && protocol.Awaits(&v.Pod.Status) == reason.InLine {
		return "Line"
	}
	if claim == nil && v.Offer == nil {
		return "NoTarget"
	}
	if claim == nil {
		return "Answer"
	}
	switch chaperon := v.Claimed(claim); {
	case chaperon == nil:
		return "UnreachableTarget"
	case chaperon.Status.Phase != v1alpha1.ChaperonWaiting:
		return "Answer"
	case chaperon.Status.Reason == v1alpha1.ReasonPreempting:
		return "Preemption"
	case chaperon.Status.Reason == v1alpha1.ReasonGated:
		return "Queue"
	default:
		return "ScaleUp"
	}
}
