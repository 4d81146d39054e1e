package realnode

import (
	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// Pinned sends a pod to the real node, and to no other.
func Pinned(pod *corev1.Pod) {
	if pod.Spec.NodeSelector == nil {
		pod.Spec.NodeSelector = map[string]string{}
	}
	pod.Spec.NodeSelector[lab.PoolLabel] = pool
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
}

// Shell makes a pod run a script in busybox, on the real node.
func Shell(script string) fixture.PodOption {
	return func(pod *corev1.Pod) {
		Pinned(pod)
		container := &pod.Spec.Containers[0]
		container.Image, container.ImagePullPolicy = BusyboxImage, corev1.PullNever
		container.Command = []string{"sh", "-c", script}
		// A container's first process ignores SIGTERM unless it handles it.
		pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	}
}
