package fleetsummary

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
)

// target is what any namespace that a target serves may know of it.
type target struct {
	v1alpha1.TargetSummary
	member fleet.Member
}

// describe takes nil for a virtual node that does not exist. It leaves out the message of the Ready
// condition, which may have an address or the name of a Secret.
func describe(t declared.Target, node *corev1.Node) target {
	summary := v1alpha1.TargetSummary{Name: t.String(), Node: t.Node(), Reason: "Unknown", Labels: map[string]string{}}
	maps.Copy(summary.Labels, t.GetLabels())
	for key, value := range t.Spec.ClusterLabels {
		summary.Labels[key] = string(value)
	}
	summary.Labels[v1alpha1.TargetLabel] = t.GetName()
	if ready := meta.FindStatusCondition(t.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		summary.Ready, summary.Reason = ready.Status == metav1.ConditionTrue, ready.Reason
	}
	if node != nil {
		summary.Cordoned, summary.SilentSince = node.Spec.Unschedulable, SilentSince(node)
	}
	return target{summary, fleet.Member{Namespace: t.GetNamespace(), Spec: *t.Spec}}
}

// SilentSince returns when a virtual node was tainted as unreachable, or nil.
func SilentSince(node *corev1.Node) *metav1.Time {
	for _, taint := range node.Spec.Taints {
		if taint.Key == v1alpha1.UnreachableTaintKey {
			return taint.TimeAdded
		}
	}
	return nil
}

// targetsOf takes the virtual nodes behind which the namespace has pods.
func targetsOf(namespace *corev1.Namespace, all []target, inUse sets.Set[string], allows func(namespace, node string) bool) (own []v1alpha1.TargetSummary) {
	for _, t := range all {
		if !t.member.Serves(namespace.Name) {
			continue
		}
		t.Disallowed = t.member.KeptFrom(namespace.Labels) || !allows(namespace.Name, t.Node)
		// A namespace's users can read their own Target, and would wonder where it was.
		if !t.Disallowed || inUse.Has(t.Node) || t.member.Namespace != "" {
			own = append(own, t.TargetSummary)
		}
	}
	return own
}
