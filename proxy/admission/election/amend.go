package election

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/toggle"
)

// Amend lets a proxy pod's manifest be applied again. Where an edit only restates what the election
// took out of the pod, it puts back what the election put in. Any other change is left for the
// API server to judge, as it would for a local pod.
func Amend(old, edited *corev1.Pod) error {
	saved, err := recordOf(old)
	if err != nil {
		return err
	}
	// A pod from before the limits must stay editable, or its finalizers could never be removed.
	if saved.checkAbsorbable(&old.Spec) == nil {
		restated, _ := recordOf(edited) // A manifest has none, and a damaged one is never used.
		if err := cmp.Or(restated.check(), saved.checkAbsorbable(&edited.Spec)); err != nil {
			return err
		}
	}
	was, spec := &old.Spec, &edited.Spec
	if spec.SchedulerName == cmp.Or(saved.SchedulerName, corev1.DefaultSchedulerName) {
		spec.SchedulerName = was.SchedulerName
	}
	if spec.NodeName == saved.NodeName {
		spec.NodeName = was.NodeName
	}
	// With Admiralty's annotation, what was written in the spec chooses the cluster.
	for _, written := range []constraints{saved.Node, saved.Cluster} {
		if restatesSelector(spec.NodeSelector, was.NodeSelector, written.NodeSelector) {
			spec.NodeSelector = was.NodeSelector
		}
		if restatesAffinity(spec.Affinity, was.Affinity, written.Affinity) {
			spec.Affinity = was.Affinity
		}
		if restatesSpread(spec.TopologySpreadConstraints, was.TopologySpreadConstraints, written.TopologySpreadConstraints) {
			spec.TopologySpreadConstraints = was.TopologySpreadConstraints
		}
	}
	if covers(spec.Tolerations, was.Tolerations) || !covers(spec.Tolerations, slices.Concat(saved.Node.Tolerations, saved.statedInSpec(old))) {
		return nil
	}

	// The list is the user's own, in which Kubernetes lets the seconds change and new ones be added.
	later := withSecondsOf(spec.Tolerations, except(was.Tolerations, saved.onProxy().Tolerations, sameToleration))
	if own := withSecondsOf(spec.Tolerations, saved.Node.Tolerations); !equal(own, saved.Node.Tolerations) {
		saved.Node.Tolerations = own
		saved.saveIn(edited)
	}
	kept := slices.Concat(saved.onProxy().Tolerations, later)
	spec.Tolerations = slices.Concat(kept, except(spec.Tolerations, slices.Concat(kept, saved.Node.Tolerations), sameToleration))
	return nil
}

// statedInSpec returns the tolerations that were moved from the spec to choose a cluster.
func (r *record) statedInSpec(pod *corev1.Pod) []corev1.Toleration {
	if len(r.Node.Tolerations) == 0 && toggle.On(pod, admiraltyUseSpec) {
		return r.Cluster.Tolerations
	}
	return nil
}

// restatesSelector allows for both kinds of apply: one replaces the map, and the other merges it. A
// merge lacks what admission added to the manifest's.
func restatesSelector(edited, old, written map[string]string) bool {
	restated := maps.Clone(written)
	maps.DeleteFunc(restated, func(key, value string) bool { return edited[key] != value })
	return maps.Equal(edited, written) || maps.Equal(edited, labels.Merge(old, restated))
}

// restatesAffinity goes list by list, as an apply replaces only those that the manifest has.
func restatesAffinity(edited, old, written *corev1.Affinity) bool {
	now, before, own := listsOf(edited), listsOf(old), listsOf(written)
	for i := range now {
		if !equal(now[i], before[i]) && !equal(now[i], own[i]) {
			return false
		}
	}
	return true
}

// listsOf returns an affinity for each of the six lists of another.
func listsOf(all *corev1.Affinity) []corev1.Affinity {
	whole := ptr.Deref(all, corev1.Affinity{})
	nodes := ptr.Deref(whole.NodeAffinity, corev1.NodeAffinity{})
	lists := []corev1.Affinity{
		{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: nodes.RequiredDuringSchedulingIgnoredDuringExecution}},
		{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: nodes.PreferredDuringSchedulingIgnoredDuringExecution}},
	}
	for _, rules := range []*corev1.PodAffinity{whole.PodAffinity, (*corev1.PodAffinity)(whole.PodAntiAffinity)} {
		pods := ptr.Deref(rules, corev1.PodAffinity{})
		lists = append(lists,
			corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: pods.RequiredDuringSchedulingIgnoredDuringExecution}},
			corev1.Affinity{PodAffinity: &corev1.PodAffinity{PreferredDuringSchedulingIgnoredDuringExecution: pods.PreferredDuringSchedulingIgnoredDuringExecution}})
	}
	return lists
}

// restatesSpread does not compare in full, as an apply merges two constraints that have one key.
func restatesSpread(edited, old, written []corev1.TopologySpreadConstraint) bool {
	alike := func(a, b corev1.TopologySpreadConstraint) bool { return sameSpread(a, b) && a.MaxSkew == b.MaxSkew }
	return len(except(except(edited, old, equal), written, alike)) == 0 && len(except(written, edited, alike)) == 0
}

func sameTaints(a, b corev1.Toleration) bool { return a.MatchToleration(&b) }

func covers(all, some []corev1.Toleration) bool {
	return len(except(some, all, sameTaints)) == 0
}

// withSecondsOf returns tolerations as an edited list has them.
func withSecondsOf(edited, tolerations []corev1.Toleration) []corev1.Toleration {
	tolerations = slices.Clone(tolerations)
	for i, toleration := range tolerations {
		match := slices.IndexFunc(edited, func(other corev1.Toleration) bool { return sameTaints(other, toleration) })
		if match >= 0 && !slices.ContainsFunc(edited, func(other corev1.Toleration) bool { return sameToleration(other, toleration) }) {
			tolerations[i] = edited[match]
		}
	}
	return tolerations
}
