package summary

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/names"
)

// TrimNode returns what Summarize needs of a node, for a cache to keep in its place.
func TrimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion,
			Labels: node.Labels, CreationTimestamp: node.CreationTimestamp, DeletionTimestamp: node.DeletionTimestamp,
		},
		Spec:   corev1.NodeSpec{ProviderID: node.Spec.ProviderID, PodCIDRs: node.Spec.PodCIDRs, Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints},
		Status: corev1.NodeStatus{Capacity: node.Status.Capacity, Allocatable: node.Status.Allocatable, DeclaredFeatures: node.Status.DeclaredFeatures},
	}
	if i := slices.IndexFunc(node.Status.Addresses, isExternal); i >= 0 {
		trimmed.Status.Addresses = []corev1.NodeAddress{node.Status.Addresses[i]}
	}
	if isReady(node) {
		trimmed.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	return trimmed
}

// nodeChanged reports whether an update can change the summary. A heartbeat cannot.
func nodeChanged(before, after *corev1.Node) bool {
	if isVirtual(before) && isVirtual(after) {
		return false
	}
	before, after = TrimNode(before), TrimNode(after)
	before.ResourceVersion = after.ResourceVersion
	return !equality.Semantic.DeepEqual(before, after)
}

func isExternal(address corev1.NodeAddress) bool { return address.Type == corev1.NodeExternalIP }

func isVirtual(node *corev1.Node) bool {
	return node.Labels[names.NodeTypeLabel] == names.NodeTypeVirtual
}

func isReady(node *corev1.Node) bool {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

func takesPods(node *corev1.Node) bool {
	return isReady(node) && !node.Spec.Unschedulable && node.DeletionTimestamp == nil &&
		!slices.ContainsFunc(node.Spec.Taints, marksOutOfService)
}

// outOfServiceTaints mark a node that is starting, failing or being removed.
var outOfServiceTaints = []string{
	corev1.TaintNodeNotReady,
	corev1.TaintNodeUnreachable,
	corev1.TaintNodeUnschedulable,
	corev1.TaintNodeOutOfService,
	corev1.TaintNodeNetworkUnavailable,
	corev1.TaintNodeMemoryPressure,
	corev1.TaintNodeDiskPressure,
	corev1.TaintNodePIDPressure,
	"node.cloudprovider.kubernetes.io/uninitialized",
	"node.cloudprovider.kubernetes.io/shutdown",
	"ToBeDeletedByClusterAutoscaler",
	"karpenter.sh/unregistered",
	"karpenter.sh/disrupted",
	"karpenter.sh/disruption", // Before Karpenter 1.0.
}

func marksOutOfService(taint corev1.Taint) bool {
	return repels(taint) &&
		(slices.Contains(outOfServiceTaints, taint.Key) || strings.HasPrefix(taint.Key, "startup-taint.cluster-autoscaler.kubernetes.io/"))
}

// repels is false for a mere preference, such as DeletionCandidateOfClusterAutoscaler,
// which comes and goes and keeps no pod away.
func repels(taint corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }

// lastingTaints returns the taints that belong to a node's shape, in order.
func lastingTaints(node *corev1.Node) []corev1.Taint {
	var taints []corev1.Taint
	for _, taint := range node.Spec.Taints {
		if repels(taint) {
			taints = append(taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	slices.SortFunc(taints, func(a, b corev1.Taint) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Effect, b.Effect))
	})
	return taints[:min(len(taints), maxTaints)]
}
