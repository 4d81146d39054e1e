package summary

import (
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// footprint is all that a summary needs of a pod. It is small, as a cluster may have 150,000.
type footprint struct {
	node     unique.Handle[string]
	from     unique.Handle[origin]
	requests []request
	priority int32
}

type request struct {
	resource unique.Handle[corev1.ResourceName]
	amount   int64
}

// footprintOf reports false for nil, and for a pod that holds no resources.
func footprintOf(pod *corev1.Pod) (f footprint, holds bool) {
	if pod == nil || pod.Spec.NodeName == "" || podstatus.Terminal(&pod.Status) {
		return f, false
	}
	// This is what the scheduler counts. Where a feature is off, the fields that it reads are empty.
	requested := amountsOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
		UseStatusResources: true,
		InPlacePodLevelResourcesVerticalScalingEnabled: true,
		UseDRANodeAllocatableResourceClaimStatus:       true,
	}))
	requested[corev1.ResourcePods] = 1
	f = footprint{unique.Make(pod.Spec.NodeName), unique.Make(originOf(pod)), make([]request, 0, len(requested)), ptr.Deref(pod.Spec.Priority, 0)}
	for _, name := range requested.names() {
		f.requests = append(f.requests, request{unique.Make(name), requested[name]})
	}
	return f, true
}

func (f footprint) equal(other footprint) bool {
	return f.node == other.node && f.from == other.from && f.priority == other.priority && slices.Equal(f.requests, other.requests)
}

// origin is the virtual node that a delegate came through. It is zero for other pods.
type origin struct {
	clusterID types.UID
	nodeName  string
}

func originOf(pod *corev1.Pod) origin {
	o := origin{clusterID: types.UID(pod.Labels[v1alpha1.SourceIDLabel]), nodeName: pod.Labels[v1alpha1.SourceNodeLabel]}
	if o.clusterID == "" || o.nodeName == "" {
		return origin{}
	}
	return o
}
