package dispatch

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/worker"
)

// entryBytes is about what an item of a list in a pod takes.
const entryBytes = 64

// newQueue returns a queue of pods whose workers the namespaces share.
func (d *Dispatcher) newQueue(name string, workers int) *worker.Queue[cache.ObjectName] {
	return worker.NewFairQueue(name, worker.Sharing[cache.ObjectName]{
		Workers:   workers,
		Namespace: func(pod cache.ObjectName) string { return pod.Namespace },
		Size: func(name cache.ObjectName) int {
			if pod := d.pod(name); pod != nil {
				return roughSize(pod)
			}
			return 0
		},
	})
}

// roughSize leaves out the resources. Measuring a Quantity writes to it, and the cache shares those.
func roughSize(pod *corev1.Pod) int {
	size := pod.ObjectMeta.Size() + len(pod.Spec.Volumes)*entryBytes
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			c := &containers[i]
			size += (1 + len(c.Env) + len(c.EnvFrom) + len(c.VolumeMounts) + len(c.Ports)) * entryBytes
			for _, variable := range c.Env {
				size += len(variable.Value)
			}
			for _, word := range slices.Concat(c.Command, c.Args) {
				size += len(word)
			}
		}
	}
	return size
}
