package podcache

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
)

// families is how many owners' latest pods are remembered.
const families = 512

// siblings lets pods from one template share the memory of what is the same in them,
// which is much of a pod. Nothing changes a cached pod.
type siblings struct {
	latest *lru.Cache
}

func newSiblings() siblings {
	return siblings{lru.New(families)}
}

// adopt takes a pod that is not in the cache yet, and leaves it equal to what it was.
func (s siblings) adopt(pod *corev1.Pod) {
	family := pod.Namespace
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		family = string(owner.UID)
	}
	if latest, ok := s.latest.Get(family); ok {
		sharePod(pod, latest.(*corev1.Pod))
	}
	s.latest.Add(family, pod)
}

func sharePod(pod, other *corev1.Pod) {
	share(&pod.Labels, other.Labels)
	share(&pod.Annotations, other.Annotations)
	share(&pod.OwnerReferences, other.OwnerReferences)
	spec, like := &pod.Spec, &other.Spec
	share(&spec.NodeSelector, like.NodeSelector)
	share(&spec.Affinity, like.Affinity)
	share(&spec.Tolerations, like.Tolerations)
	share(&spec.SecurityContext, like.SecurityContext)
	// The token's volume has another name in each pod, so these are never the same as a whole.
	for i := range min(len(spec.Volumes), len(like.Volumes)) {
		share(&spec.Volumes[i].VolumeSource, like.Volumes[i].VolumeSource)
	}
	shareContainers(spec.InitContainers, like.InitContainers)
	shareContainers(spec.Containers, like.Containers)
}

func shareContainers(containers, others []corev1.Container) {
	for i := range min(len(containers), len(others)) {
		c, like := &containers[i], &others[i]
		share(&c.Resources, like.Resources)
		share(&c.Command, like.Command)
		share(&c.Args, like.Args)
		share(&c.Env, like.Env)
	}
}

func share[T any](own *T, other T) {
	if reflect.DeepEqual(*own, other) {
		*own = other
	}
}
