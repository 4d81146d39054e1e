// Package placement decides which target a pod is offered to, and when it gives
// up on one. It does no I/O and reads no clock.
package placement

import (
	"encoding/json"
	"hash/maphash"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/affinity"
)

// Resources holds thousandths of a CPU, and whole units of everything else.
type Resources map[corev1.ResourceName]int64

// Amount returns a quantity in the unit that Resources uses for it.
func Amount(name corev1.ResourceName, quantity resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}

// Demand is what a pod needs of a node in a target.
type Demand struct {
	requests    Resources
	nodes       nodeSelector
	tolerations []corev1.Toleration
	// preempts is the priority below which the pod may evict others, or nil.
	preempts  *int32
	scheduler string

	// size is equal for pods that need the same kind of node, so that a stock-out
	// met by one warns the rest. spec is equal only for pods that admission and
	// the scheduler would treat alike, so that one's refusal holds for the rest.
	size, spec shape
}

type shape uint64

// DemandOf returns the demand of a proxy pod, given the pod that would run for it.
func DemandOf(proxy *corev1.Pod, template *corev1.PodTemplateSpec) *Demand {
	spec := template.Spec
	d := &Demand{requests: Resources{corev1.ResourcePods: 1}, tolerations: spec.Tolerations, scheduler: spec.SchedulerName}

	// The source's overhead stands in for the one that the target will add.
	spec.Overhead = proxy.Spec.Overhead
	for name, quantity := range resourcehelper.PodRequests(&corev1.Pod{Spec: spec}, resourcehelper.PodResourcesOptions{}) {
		if amount := Amount(name, quantity); amount > 0 {
			d.requests[name] = amount
		}
	}
	d.nodes = nodeSelectorOf(&spec)
	if ptr.Deref(proxy.Spec.PreemptionPolicy, corev1.PreemptLowerPriority) != corev1.PreemptNever {
		d.preempts = new(corev1helpers.PodPriority(proxy))
	}

	d.size = shapeOf(d.requests, spec.NodeSelector, affinity.RequiredNodes(&spec), spec.Tolerations)
	spec.Hostname, spec.HostnameOverride = "", nil
	labels := maps.Clone(template.Labels)
	for _, key := range []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation} {
		delete(labels, key)
	}
	d.spec = shapeOf(proxy.Namespace, labels, &spec)
	return d
}

var shapeSeed = maphash.MakeSeed()

func shapeOf(parts ...any) shape {
	var hash maphash.Hash
	hash.SetSeed(shapeSeed)
	// API types always encode, and a hash never fails to be written to.
	_ = json.NewEncoder(&hash).Encode(parts)
	return shape(hash.Sum64())
}
