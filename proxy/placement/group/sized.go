package group

import (
	"cmp"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// The groups whose pods, or PodGroup, say how many they are and no more.

const (
	kueueName          = "kueue.x-k8s.io/pod-group-name"
	kueueSize          = "kueue.x-k8s.io/pod-group-total-count"
	kueueFastAdmission = "kueue.x-k8s.io/pod-group-fast-admission"
)

var (
	statefulSets     = appsv1.SchemeGroupVersion.WithResource("statefulsets")
	volcanoPodGroups = schema.GroupVersionResource{Group: "scheduling.volcano.sh", Version: "v1beta1", Resource: "podgroups"}
)

var labelled = controller{
	identify: func(pod *corev1.Pod) (kind, name, run string) { return "Group", pod.Labels[v1alpha1.GroupLabel], "" },
	owner:    statefulSetOf,
	roles: func(pod *corev1.Pod, owner []byte) []Role {
		return sized(pod.Annotations[v1alpha1.GroupSizeAnnotation], arrivalIn(owner))
	},
}

var kueue = controller{
	identify: func(pod *corev1.Pod) (kind, name, run string) {
		return "Kueue pod group", cmp.Or(pod.Labels[kueueName], pod.Annotations[kueueName]), ""
	},
	owner: statefulSetOf,
	roles: func(pod *corev1.Pod, owner []byte) []Role {
		if pod.Annotations[kueueFastAdmission] == "true" && owner == nil {
			return sized(pod.Annotations[kueueSize], OneByOne)
		}
		return mayBeLocal(sized(pod.Annotations[kueueSize], arrivalIn(owner)))
	},
}

var volcano = controller{
	identify: func(pod *corev1.Pod) (kind, name, run string) { return "Volcano PodGroup", names.VolcanoGroup(pod), "" },
	owner:    func(pod *corev1.Pod) Owner { return Owner{volcanoPodGroups, names.VolcanoGroup(pod)} },
	roles: func(_ *corev1.Pod, owner []byte) []Role {
		podGroup, _ := decode[struct{ Spec struct{ MinMember int } }](owner)
		return mayBeLocal(sized(strconv.Itoa(podGroup.Spec.MinMember), AtOnce))
	},
}

func statefulSetOf(pod *corev1.Pod) Owner {
	return controllerOf(pod, "StatefulSet", statefulSets)
}

// arrivalIn takes a StatefulSet, or nil.
func arrivalIn(owner []byte) Arrival {
	if set, ok := decode[appsv1.StatefulSet](owner); ok && set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement {
		return OneByOne
	}
	return AtOnce
}

// sized returns no role for a size that is no positive number.
func sized(size string, arrival Arrival) []Role {
	count, err := strconv.Atoi(size)
	if err != nil || count < 1 {
		return nil
	}
	return []Role{{Count: count, Least: count, Total: count, Arrival: arrival}}
}

// mayBeLocal is for a queue's group, whose size counts a driver that stays in the source too.
func mayBeLocal(roles []Role) []Role {
	for i := range roles {
		roles[i].MayBeLocal = true
	}
	return roles
}

// byStatedSize lets the greatest size hold where members disagree, as a group that starts in part would hang.
func byStatedSize(a, b *corev1.Pod) int {
	first, _ := strconv.Atoi(a.Annotations[v1alpha1.GroupSizeAnnotation])
	second, _ := strconv.Atoi(b.Annotations[v1alpha1.GroupSizeAnnotation])
	return cmp.Compare(first, second)
}

// Check says what is wrong with the group that a pod's author has written, or nil.
func Check(pod *corev1.Pod) error {
	size, stated := pod.Annotations[v1alpha1.GroupSizeAnnotation]
	count, err := strconv.Atoi(size)
	switch {
	case metav1.HasLabel(pod.ObjectMeta, v1alpha1.GroupSizeAnnotation):
		return fmt.Errorf("%s is an annotation, and not a label: move it", v1alpha1.GroupSizeAnnotation)
	case !stated:
		return nil
	case pod.Labels[v1alpha1.GroupLabel] == "":
		return fmt.Errorf("annotation %s needs the label %s, with the name of the group", v1alpha1.GroupSizeAnnotation, v1alpha1.GroupLabel)
	case err != nil || count < 1 || count > MaxSize:
		return fmt.Errorf("annotation %s is %q: write a whole number from 1 to %d", v1alpha1.GroupSizeAnnotation, size, MaxSize)
	default:
		return nil
	}
}
