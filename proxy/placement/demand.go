// Package placement decides which target a pod is offered to, and when it gives
// up on one. It does no I/O and reads no clock.
package placement

import (
	"cmp"
	"encoding/json"
	"hash/maphash"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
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
	selector    map[string]string
	nodes       nodeSelector
	tolerations []corev1.Toleration
	// claimsDevices is set if it uses DRA, whose devices no summary counts.
	claimsDevices bool
	// preempts is the priority below which the pod may evict others, or nil.
	preempts  *int32
	scheduler string

	// members are set for a gang, which has no requests of its own: one for each
	// kind of pod, with the number of such pods in count.
	members []*Demand
	count   int64

	// size is equal for pods that need the same kind of node, so that a stock-out
	// met by one warns the rest. spec is equal only for pods that admission and
	// the scheduler would treat alike, so that one's refusal holds for the rest.
	size, spec shape
}

type shape uint64

// DemandOf returns the demand of a proxy pod, given the pod that would run for it.
func DemandOf(proxy *corev1.Pod, template *corev1.PodTemplateSpec) *Demand {
	spec := template.Spec
	d := &Demand{requests: Resources{corev1.ResourcePods: 1}, selector: spec.NodeSelector, tolerations: spec.Tolerations, scheduler: spec.SchedulerName, count: 1}

	// The source's overhead stands in for the one that the target will add.
	spec.Overhead = proxy.Spec.Overhead
	for name, quantity := range resourcehelper.PodRequests(&corev1.Pod{Spec: spec}, resourcehelper.PodResourcesOptions{}) {
		if amount := Amount(name, quantity); amount > 0 {
			d.requests[name] = amount
		}
	}
	d.nodes, d.claimsDevices = nodeSelectorOf(&spec), len(spec.ResourceClaims) > 0
	if ptr.Deref(proxy.Spec.PreemptionPolicy, corev1.PreemptLowerPriority) != corev1.PreemptNever {
		d.preempts = new(corev1helpers.PodPriority(proxy))
	}

	d.size = shapeOf(d.requests, spec.ResourceClaims, spec.NodeSelector, affinity.RequiredNodes(&spec), spec.Tolerations)
	spec.Hostname, spec.HostnameOverride = "", nil
	d.spec = shapeOf(proxy.Namespace, SharedLabels(template.Labels), &spec)
	return d
}

// SharedLabels returns a pod's labels, less those that tell it from its siblings.
func SharedLabels(all map[string]string) map[string]string {
	shared := maps.Clone(all)
	for _, key := range []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation} {
		delete(shared, key)
	}
	return shared
}

// GangDemand returns the demand of pods that need room in one target together.
func GangDemand(gang types.UID, pods []*Demand) *Demand {
	d := &Demand{members: []*Demand{}, spec: shapeOf(gang)}
	for _, pod := range pods {
		if i := slices.IndexFunc(d.members, func(kind *Demand) bool { return kind.size == pod.size }); i >= 0 {
			d.members[i].count++
		} else {
			d.members = append(d.members, new(*pod))
		}
		// Sums do not depend on the order.
		d.size, d.scheduler = d.size+pod.size, pod.scheduler
	}
	return d
}

// at returns the demand as it would be in a place, or else why the pod cannot go there.
func (d *Demand) at(place Place, t *Target) (_ *Demand, conflict string) {
	there := *d
	there.scheduler = d.schedulerIn(t)
	if len(t.IgnoredResources) > 0 {
		there.requests = maps.Clone(d.requests)
		maps.DeleteFunc(there.requests, func(name corev1.ResourceName, _ int64) bool { return slices.Contains(t.IgnoredResources, name) })
	}
	added := place.NodeLabels()
	if t.Patch != nil {
		added, there.tolerations = labels.Merge(t.Patch.NodeSelector, added), slices.Concat(d.tolerations, t.Patch.Tolerations)
	}
	if len(added) > 0 || t.Affinity != nil {
		if labels.Conflicts(d.selector, added) {
			conflict = "the pod's nodeSelector contradicts " + added.String()
		}
		there.nodes = d.nodes.and(nodeSelectorOf(&corev1.PodSpec{NodeSelector: added, Affinity: t.Affinity}))
	}
	there.members = slices.Clone(d.members)
	for i, member := range d.members {
		var own string
		there.members[i], own = member.at(place, t)
		conflict = cmp.Or(conflict, own)
	}
	return &there, conflict
}

func (d *Demand) schedulerIn(t *Target) string {
	return cmp.Or(t.GangScheduler, d.scheduler, t.Scheduler)
}

// Requests reports whether the pod asks for any of the resources.
func (d *Demand) Requests(names []corev1.ResourceName) bool {
	return slices.ContainsFunc(names, func(name corev1.ResourceName) bool { return d.requests[name] > 0 })
}

var shapeSeed = maphash.MakeSeed()

func shapeOf(parts ...any) shape {
	var hash maphash.Hash
	hash.SetSeed(shapeSeed)
	// API types always encode, and a hash never fails to be written to.
	_ = json.NewEncoder(&hash).Encode(parts)
	return shape(hash.Sum64())
}
