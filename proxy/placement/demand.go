package placement

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/proxy/placement/topology"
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

// ResourcesOf converts a list of quantities.
func ResourcesOf(list corev1.ResourceList) Resources {
	amounts := make(Resources, len(list))
	for name, quantity := range list {
		amounts[name] = Amount(name, quantity)
	}
	return amounts
}

// Demand is what a pod needs of a node in a target.
type Demand struct {
	requests    Resources
	selector    map[string]string
	nodes       nodeSelector
	tolerations []corev1.Toleration
	// models are those of GPU that will do, best first. Nil is any.
	models []string
	// claimsDevices is set if it uses DRA, and so may ask more of a device than a summary shows.
	// unknownDevices is set if the source cannot tell the class of some.
	claimsDevices, unknownDevices bool
	// preempts is the priority below which the pod may evict others, or nil.
	preempts  *int32
	scheduler string
	namespace string

	// members are set for a group, which has no requests of its own: one for each
	// kind of pod, with the number of such pods in count.
	members []*Demand
	count   int64
	// ownTier is set for a member that does not get the labels of the group's tier.
	ownTier bool
	// absent is set if some of those pods have yet to be created, and needsPeers if they have a required pod affinity.
	absent, needsPeers bool
	// unmet is a requirement of its own that a target's cluster labels rule out, or "".
	unmet string

	// Kind is equal for pods that the same nodes would suit. They stand in one line, and a stock-out
	// that one meets holds for the rest. Spec is equal only for pods that admission would treat alike too.
	Kind, Spec Shape
	// peers is equal for pods that policies, affinity and spreading treat alike.
	peers Shape
	// limits is equal for pods with the same resource limits, which a cap may count.
	limits Shape
	// size is equal for pods that the same pools would suit, as far as a template tells.
	size Shape
}

// Shape is a digest. It is the same in every process.
type Shape uint64

func (s Shape) String() string {
	return strconv.FormatUint(uint64(s), 36)
}

// NewClaims holds the StorageClass of each PersistentVolumeClaim that has no volume yet.
type NewClaims map[string]string

// DemandOf returns the demand of a proxy pod, given the pod that would run for it.
func DemandOf(proxy *corev1.Pod, template *corev1.PodTemplateSpec, claims NewClaims) *Demand {
	spec := template.Spec
	d := &Demand{requests: Resources{corev1.ResourcePods: 1}, selector: spec.NodeSelector, tolerations: spec.Tolerations, scheduler: spec.SchedulerName, namespace: proxy.Namespace, count: 1}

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

	if rules := ptr.Deref(spec.Affinity, corev1.Affinity{}); rules.PodAffinity != nil {
		d.needsPeers = rules.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil
	}
	d.size = shapeOf(d.requests, spec.NodeSelector, affinity.RequiredNodes(&spec))

	shared := SharedLabels(template.Labels)
	classes := slices.Sorted(maps.Values(claims))
	d.Kind = shapeOf(d.requests, proxy.Spec.SchedulerName, classes, fitOf(&spec, proxy.Namespace, shared, claims))
	d.peers = shapeOf(proxy.Namespace, shared, proxy.Spec.NodeSelector, proxy.Spec.Affinity, proxy.Spec.TopologySpreadConstraints)
	d.limits = shapeOf(ResourcesOf(resourcehelper.PodLimits(proxy, resourcehelper.PodResourcesOptions{})))
	spec.Hostname, spec.HostnameOverride = "", nil
	d.Spec = shapeOf(proxy.Namespace, shared, &spec)
	return d
}

// fitOf returns all but the requests by which a scheduler tells the nodes that suit a pod. A pod that
// fits nowhere for such a reason is thus of a kind of its own, and holds up no other.
func fitOf(spec *corev1.PodSpec, namespace string, labels map[string]string, claims NewClaims) *corev1.Pod {
	fit := &corev1.Pod{Spec: corev1.PodSpec{
		NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations, TopologySpreadConstraints: spec.TopologySpreadConstraints,
		ResourceClaims: spec.ResourceClaims, SchedulerName: spec.SchedulerName, RuntimeClassName: spec.RuntimeClassName,
	}}
	for _, volume := range spec.Volumes {
		_, isNew := claims[ptr.Deref(volume.PersistentVolumeClaim, corev1.PersistentVolumeClaimVolumeSource{}).ClaimName]
		if volume.PersistentVolumeClaim != nil && !isNew || volume.Ephemeral != nil {
			fit.Spec.Volumes = append(fit.Spec.Volumes, volume)
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		if slices.ContainsFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 }) {
			fit.Spec.Containers = append(fit.Spec.Containers, corev1.Container{Ports: container.Ports})
		}
	}
	if rules := ptr.Deref(spec.Affinity, corev1.Affinity{}); rules.PodAffinity != nil || rules.PodAntiAffinity != nil || spec.TopologySpreadConstraints != nil {
		fit.Namespace, fit.Labels = namespace, labels
	}
	if fit.Spec.Volumes != nil || fit.Spec.ResourceClaims != nil {
		fit.Namespace = namespace
	}
	return fit
}

// SharedLabels returns a pod's labels, less those that tell it from its siblings.
func SharedLabels(all map[string]string) map[string]string {
	shared := maps.Clone(all)
	for _, key := range []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation} {
		delete(shared, key)
	}
	return shared
}

// GroupDemand returns the demand of pods that need room in one target together.
func GroupDemand(group string, pods []*Demand) *Demand {
	d := &Demand{members: []*Demand{}, Spec: shapeOf(group), peers: shapeOf(group)}
	for _, pod := range pods {
		if i := slices.IndexFunc(d.members, func(m *Demand) bool {
			return m.ownTier == pod.ownTier && (m.Kind == pod.Kind || pod.absent && m.size == pod.size)
		}); i >= 0 {
			d.members[i].count++
			d.members[i].absent = d.members[i].absent || pod.absent
			pod = d.members[i]
		} else {
			d.members = append(d.members, new(*pod))
		}
		// Sums do not depend on the order.
		d.Kind, d.scheduler, d.namespace, d.preempts = d.Kind+pod.Kind, pod.scheduler, pod.namespace, pod.preempts
	}
	return d
}

// Under returns the demand of a pod that has topology rules. They narrow down the nodes that suit it.
func (d *Demand) Under(rules *topology.Rules, namespace string, peers *metav1.LabelSelector) *Demand {
	if len(rules.Together)+len(rules.Require)+len(rules.Forbid) == 0 {
		return d
	}
	if len(rules.Together) == 0 {
		namespace, peers = "", nil
	}
	narrowed := *d
	narrowed.Kind = shapeOf(d.Kind, rules.Together, rules.Require, rules.Forbid, namespace, peers)
	narrowed.Spec = shapeOf(d.Spec, narrowed.Kind)
	return &narrowed
}

// UnderOwnPolicy returns the demand of a group's pod that the group's policy does not choose.
func (d *Demand) UnderOwnPolicy() *Demand {
	own := *d
	own.ownTier = true
	return &own
}

// Absent returns the demand of a group's pod that has yet to be created.
func (d *Demand) Absent() *Demand {
	absent := *d
	absent.absent = true
	return &absent
}

// at returns the demand as it would be in a place, and the labels of that place if the pod's selector contradicts them.
func (d *Demand) at(place Place, t *Target) (_ *Demand, conflict string) {
	there := *d
	there.scheduler = d.schedulerIn(t)
	there.nodes, there.unmet = d.nodes.given(&t.ClusterLabels)
	if len(t.IgnoredResources) > 0 || d.claimsDevices {
		there.requests = maps.Clone(d.requests)
		maps.DeleteFunc(there.requests, func(name corev1.ResourceName, _ int64) bool { return !t.shows(name) })
	}
	if d.ownTier {
		place.NodeSelector = ""
	}
	added := place.NodeLabels()
	if t.Patch != nil {
		added, there.tolerations = labels.Merge(t.Patch.NodeSelector, added), slices.Concat(d.tolerations, t.Patch.Tolerations)
		for _, name := range t.Patch.ResourceNames {
			if d.requests[name.From] > 0 {
				there.tolerations = append(there.tolerations, corev1.Toleration{Key: string(name.To), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
			}
		}
	}
	if len(added) > 0 || t.Affinity != nil {
		if labels.Conflicts(d.selector, added) {
			conflict = added.String()
		}
		there.nodes = there.nodes.and(nodeSelectorOf(&corev1.PodSpec{NodeSelector: added, Affinity: t.Affinity}))
	}
	if (place.Pool != "" || d.models != nil) && d.members == nil {
		pool := d.poolIn(t, place.Pool)
		if pool.contradicts(d.selector) || pool.contradicts(added) {
			conflict = cmp.Or(conflict, pool.String())
		}
		there.nodes = there.nodes.and(nodeSelectorOf(&corev1.PodSpec{NodeSelector: pool.has, Affinity: pool.affinity()}))
	}
	there.members = slices.Clone(d.members)
	for i, member := range d.members {
		var own string
		its := place
		if !d.pins(member) {
			its.Pool, member = "", member.ofAnyModel()
		}
		there.members[i], own = member.at(its, t)
		conflict, there.unmet = cmp.Or(conflict, own), cmp.Or(there.unmet, there.members[i].unmet)
	}
	return &there, conflict
}

// SchedulerName returns the scheduler that the pods would have.
func (d *Demand) SchedulerName() string {
	return cmp.Or(d.scheduler, corev1.DefaultSchedulerName)
}

func (d *Demand) schedulerIn(t *Target) string {
	return cmp.Or(t.GangScheduler, d.scheduler, t.Scheduler)
}

// PreemptsBelow returns the priority below which the pods may evict others. It is the lowest there is if they never do.
func (d *Demand) PreemptsBelow() int32 {
	return ptr.Deref(d.preempts, math.MinInt32)
}

// Requests reports whether a pod of the unit asks for any of the resources.
func (d *Demand) Requests(names []corev1.ResourceName) bool {
	return slices.ContainsFunc(names, func(name corev1.ResourceName) bool { return d.requests[name] > 0 }) ||
		slices.ContainsFunc(d.members, func(member *Demand) bool { return member.Requests(names) })
}

// needs reports whether a pod of the unit can run only on nodes with a label.
func (d *Demand) needs(key, value string) bool {
	return d.nodes.needs(key, value) || slices.ContainsFunc(d.members, func(member *Demand) bool { return member.needs(key, value) })
}

func shapeOf(parts ...any) Shape {
	hash := xxhash.New()
	// API types always encode, and a hash never fails to be written to.
	_ = json.NewEncoder(hash).Encode(parts)
	return Shape(hash.Sum64())
}
