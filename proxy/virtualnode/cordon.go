package virtualnode

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Cordoned returns why a virtual node takes a pod no more, by its operator's doing, or "". A candidate
// that waits there has not been placed yet, so this holds for it too.
func Cordoned(node *corev1.Node, pod *corev1.Pod) string {
	tolerates := func(taint *corev1.Taint) bool {
		return corev1helpers.TolerationsTolerateTaint(klog.Background(), pod.Spec.Tolerations, taint, true)
	}
	if node.Spec.Unschedulable && !tolerates(&corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		return "its virtual node is cordoned"
	}
	for _, taint := range node.Spec.Taints {
		// These come and go with outages, which should cost no pod its place in a target's queue.
		automatic := strings.HasPrefix(taint.Key, "node.kubernetes.io/") || taint.Key == v1alpha1.UnreachableTaintKey || taint.Key == v1alpha1.VirtualNodeTaintKey
		if !automatic && taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(&taint) {
			return "its virtual node has the taint " + taint.ToString()
		}
	}
	return ""
}
