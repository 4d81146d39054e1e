package translate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	safeToEvict             = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeToEvictLocalVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
)

// keepEvictability makes Cluster Autoscaler treat the delegate as it would the
// user's pod. It does not know that a chaperon's pod is replaced when evicted,
// and would keep the node for ever. Karpenter goes by an annotation alone.
func keepEvictability(pod *corev1.Pod) {
	if !metav1.HasAnnotation(pod.ObjectMeta, safeToEvict) && replicated(pod) && pod.Namespace != metav1.NamespaceSystem && !usesLocalStorage(pod) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, safeToEvict, "true")
	}
}

func replicated(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && slices.Contains([]string{"ReplicaSet", "ReplicationController", "StatefulSet", "Job"}, owner.Kind)
}

func usesLocalStorage(pod *corev1.Pod) bool {
	disposable := strings.Split(pod.Annotations[safeToEvictLocalVolumes], ",")
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		local := volume.HostPath != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory
		return local && !slices.Contains(disposable, volume.Name)
	})
}
