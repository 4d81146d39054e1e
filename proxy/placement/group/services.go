package group

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// ServicesOf names the Services by which a member's name is known to resolve for the others. Some may not exist.
func ServicesOf(pod *corev1.Pod) (services []string) {
	_, c := find(pod)
	switch {
	case pod.Spec.Subdomain != "":
		return []string{pod.Spec.Subdomain}
	case c == &kubeflowJob && kubeflowKindOf(pod).Kind != "MPIJob":
		return []string{pod.Name}
	default:
		return nil
	}
}

// FindsMembersBy reports whether a group is likely to hang if a Service that selects one of its pods is missing.
func FindsMembersBy(service *corev1.Service, pod *corev1.Pod) bool {
	_, c := find(pod)
	if _, member := Of(pod); !member {
		return false
	}
	return slices.Contains(ServicesOf(pod), service.Name) || c == &rayCluster && service.Labels[rayNodeType] == "head"
}
