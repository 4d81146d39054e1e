package numa

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"

	"outrigger.dev/outrigger/internal/resources"
)

// container is what the kubelet aligns for one container. The fields are exported for the pod's signature.
type container struct {
	Requests resources.Amounts
	// Ends is set for an init container that ends before the next one starts, and passes on what it was given.
	Ends bool
}

// containersOf returns a pod's containers that have anything aligned, in the order in which they are admitted. That is
// devices for any pod, and memory, huge pages and whole CPUs for a Guaranteed one.
func containersOf(pod *corev1.Pod) []container {
	guaranteed := qos.GetPodQOS(pod) == corev1.PodQOSGuaranteed
	var containers []container
	for c, kind := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
		requests := resources.RequestsOf(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: c.Resources}}}})
		for name, amount := range requests {
			exclusive := name == corev1.ResourceMemory || v1helper.IsHugePageResourceName(name) || name == corev1.ResourceCPU && amount%1000 == 0
			if !v1helper.IsExtendedResourceName(name) && (!guaranteed || !exclusive) {
				delete(requests, name)
			}
		}
		if len(requests) > 0 {
			containers = append(containers, container{Requests: requests, Ends: kind == podutil.InitContainers && !podutil.IsRestartableInitContainer(c)})
		}
	}
	return containers
}

// step is one choice of a zone by the kubelet.
type step struct {
	requests row
	ends     bool
}

// need is the steps in which a pod is admitted to one node. It is empty if nothing is aligned there.
type need []step

// needOf leaves out the resources that no zone lists, which belong to no NUMA node.
func (r *Report) needOf(containers []container) need {
	var n need
	for _, c := range containers {
		requests := make(row, len(r.resources))
		for i, name := range r.resources {
			requests[i] = c.Requests[name]
		}
		if !requests.isZero() {
			n = append(n, step{requests, c.Ends})
		}
	}
	if r.podScope && len(n) > 1 {
		return need{{requests: n.peak()}}
	}
	return n
}

// peak returns the most that the containers have at once.
func (n need) peak() row {
	lasting, peak := make(row, len(n[0].requests)), make(row, len(n[0].requests))
	for _, s := range n {
		for i, amount := range s.requests {
			if peak[i] = max(peak[i], lasting[i]+amount); !s.ends {
				lasting[i] += amount
			}
		}
	}
	return peak
}

func (n need) equal(other need) bool {
	return slices.EqualFunc(n, other, func(a, b step) bool { return a.ends == b.ends && slices.Equal(a.requests, b.requests) })
}
