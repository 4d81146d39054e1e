package topology

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Target is where one target has its labels.
type Target struct {
	// Own are the Target object's labels, and Virtual those of its virtual node.
	Own, Virtual labels.Set
	// Cluster are its clusterLabels.
	Cluster map[string]v1alpha1.LabelValue
	// Summary may be nil.
	Summary  *v1alpha1.ClusterSummaryStatus
	Declared []v1alpha1.DeclaredPool
}

// OnNodes reports whether any node there has a label, or is known to be coming with it.
func (t *Target) OnNodes(key string) bool {
	if slices.ContainsFunc(t.Declared, func(pool v1alpha1.DeclaredPool) bool { return labels.Set(pool.Labels).Has(key) }) {
		return true
	}
	return t.Summary != nil && (slices.Contains(t.Summary.OmittedLabels, key) ||
		slices.ContainsFunc(t.Summary.Pools, func(pool v1alpha1.NodePool) bool { return labels.Set(pool.Labels).Has(key) }))
}

// onWhole reports whether a label is the target's as a whole.
func (t *Target) onWhole(key string) bool {
	_, ofCluster := t.Cluster[key]
	return ofCluster || t.Own.Has(key) || t.Virtual.Has(key) && !t.OnNodes(key)
}

// AmongTargets returns the affinity that chooses a virtual node, or nil.
func (r *Rules) AmongTargets(peers *metav1.LabelSelector, targets []Target) *corev1.Affinity {
	together := slices.Clone(r.Together)
	for i, key := range together {
		// A virtual node cannot show a label that has several values in its target.
		// One cluster is then the only way to be sure of one value.
		if slices.ContainsFunc(targets, func(t Target) bool { return t.OnNodes(key) && !t.Shows(key) }) {
			together[i] = v1alpha1.TargetLabel
		}
	}
	return withPeers(peers, r.Spread, together)
}

// Within returns the affinity that chooses a node in a target, which may be nil,
// or else why the pod cannot go there.
func (r *Rules) Within(peers *metav1.LabelSelector, t Target) (_ *corev1.Affinity, barred string) {
	var term corev1.NodeSelectorTerm
	demand := func(key string, operator corev1.NodeSelectorOperator) {
		term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: key, Operator: operator})
	}
	for _, key := range slices.Concat(r.Require, r.Together) {
		switch {
		case t.onWhole(key):
		case t.OnNodes(key):
			demand(key, corev1.NodeSelectorOpExists)
		default:
			return nil, "neither it nor its nodes have the label " + key
		}
	}
	for _, key := range r.Forbid {
		if t.onWhole(key) {
			return nil, "it has the forbidden label " + key
		}
		demand(key, corev1.NodeSelectorOpDoesNotExist)
	}

	spec := corev1.PodSpec{Affinity: withPeers(peers,
		slices.DeleteFunc(slices.Clone(r.Spread), func(level Level) bool { return t.onWhole(level.Key) || !t.OnNodes(level.Key) }),
		slices.DeleteFunc(slices.Clone(r.Together), t.onWhole),
	)}
	if !affinity.Empty(term) {
		affinity.Require(&spec, term)
	}
	return spec.Affinity, ""
}

func withPeers(peers *metav1.LabelSelector, spread []Level, together []string) *corev1.Affinity {
	if peers == nil || len(spread)+len(together) == 0 {
		return nil
	}
	var apart corev1.PodAntiAffinity
	for _, level := range spread {
		apart.PreferredDuringSchedulingIgnoredDuringExecution = append(apart.PreferredDuringSchedulingIgnoredDuringExecution, corev1.WeightedPodAffinityTerm{
			Weight: ptr.Deref(level.Weight, 1), PodAffinityTerm: corev1.PodAffinityTerm{LabelSelector: peers, TopologyKey: level.Key},
		})
	}
	var near corev1.PodAffinity
	for _, key := range together {
		near.RequiredDuringSchedulingIgnoredDuringExecution = append(near.RequiredDuringSchedulingIgnoredDuringExecution,
			corev1.PodAffinityTerm{LabelSelector: peers, TopologyKey: key})
	}
	return &corev1.Affinity{PodAffinity: &near, PodAntiAffinity: &apart}
}
