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

// roughSize leaves out whatever has a Quantity. Measuring one writes to it, and the cache shares those.
func roughSize(pod *corev1.Pod) int {
	spec := pod.Spec
	spec.InitContainers, spec.Containers, spec.EphemeralContainers, spec.Volumes, spec.Overhead, spec.Resources = nil, nil, nil, nil, nil, nil
	size := pod.ObjectMeta.Size() + spec.Size()
	for _, volume := range pod.Spec.Volumes {
		volume.EmptyDir, volume.DownwardAPI, volume.Projected, volume.Ephemeral = nil, nil, nil, nil
		size += entryBytes + volume.Size()
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, variable := range c.Env {
			size += entryBytes + len(variable.Name) + len(variable.Value)
		}
		c.Env, c.Resources = nil, corev1.ResourceRequirements{}
		size += c.Size()
	}
	return size
}
