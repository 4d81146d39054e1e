package affinity

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

var notVirtual = corev1.NodeSelectorRequirement{Key: v1alpha1.VirtualNodeLabel, Operator: corev1.NodeSelectorOpDoesNotExist}

// ToleratesVirtualNodes reports whether their taint fails to keep a pod away.
func ToleratesVirtualNodes(spec *corev1.PodSpec) bool {
	taint := &corev1.Taint{Key: v1alpha1.VirtualNodeTaintKey, Value: v1alpha1.VirtualNodeTaintValue, Effect: corev1.TaintEffectNoSchedule}
	return slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), taint, false) })
}

// AvoidsVirtualNodes reports whether a pod's affinity rules them out.
func AvoidsVirtualNodes(spec *corev1.PodSpec) bool {
	required := RequiredNodes(spec)
	return required != nil && !slices.ContainsFunc(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return !Empty(term) && !slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == notVirtual.Key && r.Operator == notVirtual.Operator
		})
	})
}

// AvoidVirtualNodes rules them out, unless the pod does so already.
func AvoidVirtualNodes(spec *corev1.PodSpec) {
	if !AvoidsVirtualNodes(spec) {
		Require(spec, corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{notVirtual}})
	}
}
