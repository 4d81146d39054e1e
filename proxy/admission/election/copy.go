package election

import (
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// IsBareCopy reports whether a pod has the spec of a proxy pod without its record, as
// `kubectl debug --copy-to` makes it.
func IsBareCopy(pod *corev1.Pod) bool {
	return !Elected(pod) && pod.Spec.NodeSelector[v1alpha1.VirtualNodeLabel] == "true" &&
		len(except(record{}.onProxy().Tolerations, pod.Spec.Tolerations, equal)) == 0
}

// Recover gives a bare copy the annotations that steered its original, which it finds among other pods.
func Recover(copied *corev1.Pod, others []corev1.Pod) error {
	var steering map[string]string
	for i := range others {
		if !Elected(&others[i]) || !resembles(&copied.Spec, &others[i].Spec) {
			continue
		}
		found := maps.Clone(others[i].Annotations)
		maps.DeleteFunc(found, func(key, _ string) bool { return !steersElection(key) || key == v1alpha1.DeletionCostAnnotation })
		if steering != nil && !maps.Equal(steering, found) {
			return errOriginalUnknown
		}
		steering = found
	}
	if steering == nil {
		return errOriginalUnknown
	}
	copied.Annotations = labels.Merge(steering, copied.Annotations)
	return nil
}

var errOriginalUnknown = errors.New("the pod is a copy of a proxy pod without its annotation " + RecordAnnotation +
	", and the original's constraints cannot be recovered: add --keep-annotations to kubectl debug, or create the pod from its own manifest")

// resembles compares what kubectl debug leaves alone. The name of the token's volume is random, so
// for most pods it settles the matter.
func resembles(copied, original *corev1.PodSpec) bool {
	return equal(constraintsOf(copied), constraintsOf(original)) && equal(copied.Volumes, original.Volumes) && copied.SchedulerName == original.SchedulerName &&
		len(except(original.Containers, copied.Containers, func(a, b corev1.Container) bool { return a.Name == b.Name })) == 0
}
