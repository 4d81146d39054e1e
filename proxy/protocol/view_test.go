package protocol

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
)

// The tests describe a view as a list of facts. Behind each virtual node, such
// as "a", there is at most one chaperon, "chaperon-a", whose pod is "pod-a".
type fact func(*View)

type given []fact

var now = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

const (
	held     = v1alpha1.ChaperonHeld
	waiting  = v1alpha1.ChaperonWaiting
	bound    = v1alpha1.ChaperonBound
	finished = v1alpha1.ChaperonFinished
	declined = v1alpha1.ChaperonDeclined
	lost     = v1alpha1.ChaperonLost
)

func (facts given) view() View {
	v := View{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "proxy"}, Status: corev1.PodStatus{Phase: corev1.PodPending}}, Now: now}
	for _, apply := range facts {
		apply(&v)
	}
	return v
}

func offered(node string) fact {
	return func(v *View) {
		v.Offer = &Offer{Place: placement.Place{Node: node}, Chaperon: "chaperon-" + node, Timeout: 15 * time.Minute}
	}
}

func sent(v *View)        { v.Offer.Sent = true }
func provisional(v *View) { v.Offer.Provisional = true }

func seen(node string, phase v1alpha1.ChaperonPhase) fact {
	return func(v *View) {
		chaperon := &v1alpha1.PodChaperon{ObjectMeta: metav1.ObjectMeta{Name: "chaperon-" + node}}
		chaperon.Spec.Source.PodUID, chaperon.Status.Phase = "proxy", phase
		if phase != "" {
			chaperon.Status.PodUID = types.UID("pod-" + node)
		}
		v.Chaperons = append(v.Chaperons, Chaperon{node, chaperon})
	}
}

// These are about the chaperon that was seen last.

func last(v *View) Chaperon { return v.Chaperons[len(v.Chaperons)-1] }
func released(v *View)      { last(v).Spec.Release = last(v).Status.PodUID }
func withdrawn(v *View)     { last(v).Spec.Withdraw = true }
func ganged(v *View)        { last(v).Spec.Gang = &v1alpha1.Gang{} }
func remade(v *View)        { last(v).Status.PodUID = "another" }
func inherited(v *View)     { last(v).Spec.Source.PodUID = "earlier" }

func stopped(grace int64) fact {
	return func(v *View) { last(v).Spec.Stop = &v1alpha1.Stop{GracePeriodSeconds: &grace} }
}

func delegate(phase corev1.PodPhase) fact {
	return func(v *View) { last(v).Status.PodStatus = &corev1.PodStatus{Phase: phase} }
}

// These are about the proxy pod, which is claimed in "a" if anywhere.

func claimedIn(node string) fact {
	return func(v *View) {
		v.Pod.Status = *withClaim(v.Pod, Claim{Place: placement.Place{Node: node}, Chaperon: "chaperon-" + node, PodUID: types.UID("pod-" + node)})
	}
}

func tiered(v *View) {
	v.Pod.Status = *withClaim(v.Pod, Claim{Place: placement.Place{Node: "a", Tier: "spot"}, Chaperon: "chaperon-a", PodUID: "pod-a"})
}

func claimed(v *View)   { claimedIn("a")(v) }
func cleared(v *View)   { claimed(v); v.Pod.Status = *withoutClaim(v.Pod, ClaimOf(v.Pod), now) }
func placed(v *View)    { claimed(v); v.Pod.Spec.NodeName, v.Pod.Status.Phase = "a", corev1.PodRunning }
func succeeded(v *View) { v.Pod.Status.Phase = corev1.PodSucceeded }
func failed(v *View)    { v.Pod.Status.Phase = corev1.PodFailed }
func gone(v *View)      { v.Pod = nil }

func deleted(grace int64) fact {
	return func(v *View) {
		v.Pod.DeletionTimestamp, v.Pod.DeletionGracePeriodSeconds = &metav1.Time{Time: now}, &grace
	}
}

func tolerates(seconds *int64) fact {
	return func(v *View) {
		v.Pod.Spec.Tolerations = []corev1.Toleration{{Key: v1alpha1.UnreachableTaintKey, Operator: corev1.TolerationOpExists, TolerationSeconds: seconds}}
	}
}

// These are about the target that holds the claim.

func vanished(v *View)   { v.Vanished = "pod-a" }
func draining(v *View)   { v.Home.Draining = true }
func hurried(v *View)    { v.Home.Draining, v.Home.Hurry = true, true }
func writtenOff(v *View) { v.Home.WrittenOff = &Cause{Reason: ReasonTargetDeleted} }

func silentFor(d time.Duration) fact {
	return func(v *View) { v.Home.SilentSince = now.Add(-d) }
}
