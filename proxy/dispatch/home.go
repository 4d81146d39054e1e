package dispatch

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/virtualnode"
)

// homeOf returns the condition of the target that holds a pod's claim.
func (d *Dispatcher) homeOf(pod *corev1.Pod, now time.Time) protocol.Home {
	claim := protocol.ClaimOf(pod)
	if claim == nil {
		return protocol.Home{}
	}
	target := d.Fleet.Get(claim.Node)
	if target == nil && d.Declared(claim.Node) {
		return protocol.Home{}
	}
	if target != nil && !target.Serves(pod.Namespace) {
		return protocol.Home{WrittenOff: &protocol.Cause{Reason: protocol.ReasonLost, Message: "its claim names a target that does not serve this namespace"}}
	}
	// A lister's only error is "not found".
	node, _ := d.nodes.Get(claim.Node)
	namespace, _ := d.namespaces.Get(pod.Namespace)
	home := homeFrom(target, node, namespace, d.DrainTimeout, now)
	home.Cordoned = node != nil && protocol.Pending(pod) && virtualnode.Cordoned(node, pod) != ""
	if target != nil && target.NeedsEntries() {
		exposed, lacking := d.Follower.Exposer.Standing(pod, claim.Node)
		// A Service that has just been exposed goes on by its pods' own addresses, until its entry has one.
		if target.Separate() || exposed && (lacking == "" || pod.Status.PodIP == "") {
			home.Unroutable, home.Unexposed = true, lacking
		}
	}
	return home
}

// homeFrom takes nil for an object that does not exist.
func homeFrom(target *fleet.State, node *corev1.Node, namespace *corev1.Namespace, drainTimeout time.Duration, now time.Time) protocol.Home {
	const mayRun = "; the pod may still be running there"
	deleted := &protocol.Cause{Reason: protocol.ReasonTargetDeleted, Message: "the target was deleted before the pod was seen to end" + mayRun}
	if target == nil {
		return protocol.Home{WrittenOff: deleted}
	}

	home := protocol.Home{Draining: target.Draining(), SilentSince: silentSince(target, node)}
	silent, drained := !home.SilentSince.IsZero(), now.Sub(target.DrainingSince)
	home.Mute = silent || target.Agentless()
	home.Hurry = home.Draining && drained >= drainTimeout/2

	switch {
	case home.Draining && (silent || target.Restored() || drained >= drainTimeout):
		home.WrittenOff = deleted
	case home.Mute && findTaint(node, corev1.TaintNodeOutOfService) != nil:
		home.WrittenOff = &protocol.Cause{Reason: protocol.ReasonTargetUnreachable, Message: "the target does not answer, and was marked out of service" + mayRun}
	case home.Mute && namespace != nil && namespace.DeletionTimestamp != nil:
		home.WrittenOff = &protocol.Cause{Reason: protocol.ReasonTargetUnreachable, Message: "the namespace was deleted while the target did not answer" + mayRun}
	}
	return home
}

// silentSince returns zero unless a target is silent. The taint keeps the time across a restart. It is not
// proof by itself, because the target may have come back while Outrigger was down.
func silentSince(target *fleet.State, node *corev1.Node) time.Time {
	taint := findTaint(node, v1alpha1.UnreachableTaintKey)
	if taint == nil || taint.TimeAdded == nil || target == nil || target.FailingSince.IsZero() {
		return time.Time{}
	}
	return taint.TimeAdded.Time
}

func findTaint(node *corev1.Node, key string) *corev1.Taint {
	if node == nil {
		return nil
	}
	for i := range node.Spec.Taints {
		if node.Spec.Taints[i].Key == key {
			return &node.Spec.Taints[i]
		}
	}
	return nil
}
