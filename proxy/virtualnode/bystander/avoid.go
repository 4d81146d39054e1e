package bystander

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/state/podcache"
)

// KeepAway edits a local pod that virtual nodes would harm, so that it is placed as if there were none.
// One that tolerates their taint could be bound to one, and a hard spread would count each as an empty domain.
func KeepAway(pod *corev1.Pod) {
	spec := &pod.Spec
	if podcache.IsDaemon(pod) || spec.NodeSelector[v1alpha1.VirtualNodeLabel] != "" || spec.NodeSelector[v1alpha1.TargetLabel] != "" {
		return
	}
	harmed := affinity.ToleratesVirtualNodes(spec)
	for i := range spec.TopologySpreadConstraints {
		spread := &spec.TopologySpreadConstraints[i]
		if spread.WhenUnsatisfiable != corev1.DoNotSchedule || ptr.Deref(spread.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor {
			continue
		}
		if ptr.Deref(spread.NodeAffinityPolicy, "") != corev1.NodeInclusionPolicyIgnore {
			harmed = true
		} else if spread.NodeTaintsPolicy == nil {
			spread.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) // No affinity would hide a node from it.
		}
	}
	if harmed {
		affinity.AvoidVirtualNodes(spec)
	}
}
