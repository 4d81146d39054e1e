package translate

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// renaming maps the names of resources in one cluster to those in the other.
type renaming map[corev1.ResourceName]corev1.ResourceName

// toTarget takes nil for no patch.
func toTarget(patch *v1alpha1.PodPatch) (r renaming) {
	if patch != nil && len(patch.ResourceNames) > 0 {
		r = renaming{}
		for _, name := range patch.ResourceNames {
			r[name.From] = name.To
		}
	}
	return r
}

// toSource maps to "" what the target has under one of the source's names, as no pod can ask for that.
func toSource(patch *v1alpha1.PodPatch) renaming {
	forth := toTarget(patch)
	back := maps.Clone(forth)
	for from := range forth {
		back[from] = ""
	}
	for from, to := range forth {
		back[to] = from
	}
	return back
}

// apply changes lists that the caller owns.
func (r renaming) apply(lists ...corev1.ResourceList) {
	for _, list := range lists {
		before := maps.Clone(list)
		maps.DeleteFunc(list, func(name corev1.ResourceName, _ resource.Quantity) bool { _, renamed := r[name]; return renamed })
		for old, name := range r {
			if quantity, has := before[old]; has && name != "" {
				list[name] = quantity
			}
		}
	}
}

func (r renaming) applyToPod(spec *corev1.PodSpec) {
	if r == nil {
		return
	}
	for container := range containers(spec) {
		r.apply(container.Resources.Requests, container.Resources.Limits)
	}
	// Nodes with a device are often tainted with its name.
	for i, toleration := range spec.Tolerations {
		if name := r[corev1.ResourceName(toleration.Key)]; name != "" {
			spec.Tolerations[i].Key = string(name)
		}
	}
}

// StatusInSourceNames returns a delegate's status with the resources named as in its proxy pod.
func StatusInSourceNames(delegate *corev1.PodStatus, patch *v1alpha1.PodPatch) *corev1.PodStatus {
	r := toSource(patch)
	if r == nil {
		return delegate
	}
	status := delegate.DeepCopy()
	for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for _, s := range statuses {
			if r.apply(s.AllocatedResources); s.Resources != nil {
				r.apply(s.Resources.Requests, s.Resources.Limits)
			}
		}
	}
	r.apply(status.AllocatedResources)
	if status.Resources != nil {
		r.apply(status.Resources.Requests, status.Resources.Limits)
	}
	return status
}

// SummaryInSourceNames returns a target's summary, which may be nil, with the resources named as pods ask for them.
func SummaryInSourceNames(reported *v1alpha1.ClusterSummaryStatus, patch *v1alpha1.PodPatch) *v1alpha1.ClusterSummaryStatus {
	r := toSource(patch)
	if r == nil || reported == nil {
		return reported
	}
	summary := reported.DeepCopy()
	r.apply(summary.Capacity, summary.Allocatable, summary.Free)
	for _, source := range summary.Sources {
		r.apply(source.Requested)
	}
	for _, share := range summary.Shares {
		r.apply(share.Resources)
	}
	for _, pool := range summary.Pools {
		r.apply(pool.Allocatable)
		for _, room := range pool.Room {
			r.apply(room.Free)
		}
	}
	return summary
}
