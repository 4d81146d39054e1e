package election

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/affinity"
)

// What later webhooks have added to the affinity that chooses a cluster is meant
// for a node. Each of these returns what all has beyond ours, or nil.

func nodeRulesBeyond(all, ours *corev1.NodeAffinity) *corev1.NodeAffinity {
	if all == nil || ours == nil {
		return all
	}
	required := selectorBeyond(all.RequiredDuringSchedulingIgnoredDuringExecution, ours.RequiredDuringSchedulingIgnoredDuringExecution)
	preferred := except(all.PreferredDuringSchedulingIgnoredDuringExecution, ours.PreferredDuringSchedulingIgnoredDuringExecution, samePreference)
	if required == nil && preferred == nil {
		return nil
	}
	return &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required, PreferredDuringSchedulingIgnoredDuringExecution: preferred}
}

func selectorBeyond(all, ours *corev1.NodeSelector) *corev1.NodeSelector {
	if all == nil || ours == nil {
		return all
	}
	var rest []corev1.NodeSelectorTerm
	for _, term := range all.NodeSelectorTerms {
		if affinity.Empty(term) {
			continue
		}
		for _, own := range ours.NodeSelectorTerms {
			term.MatchExpressions = except(term.MatchExpressions, own.MatchExpressions, sameRequirement)
			term.MatchFields = except(term.MatchFields, own.MatchFields, sameRequirement)
		}
		if affinity.Empty(term) {
			return nil // One alternative asks for nothing more.
		}
		rest = slices.Concat(rest, except([]corev1.NodeSelectorTerm{term}, rest, sameTerm))
	}
	if rest == nil {
		return nil
	}
	return &corev1.NodeSelector{NodeSelectorTerms: rest}
}

func podRulesBeyond(all, ours *corev1.PodAffinity) *corev1.PodAffinity {
	if all == nil || ours == nil {
		return all
	}
	required := except(all.RequiredDuringSchedulingIgnoredDuringExecution, ours.RequiredDuringSchedulingIgnoredDuringExecution, samePodTerm)
	preferred := except(all.PreferredDuringSchedulingIgnoredDuringExecution, ours.PreferredDuringSchedulingIgnoredDuringExecution,
		func(a, b corev1.WeightedPodAffinityTerm) bool {
			return samePodTerm(a.PodAffinityTerm, b.PodAffinityTerm)
		})
	if required == nil && preferred == nil {
		return nil
	}
	return &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required, PreferredDuringSchedulingIgnoredDuringExecution: preferred}
}

func sameRequirement(a, b corev1.NodeSelectorRequirement) bool {
	return a.Key == b.Key && a.Operator == b.Operator && slices.Equal(a.Values, b.Values)
}

func sameTerm(a, b corev1.NodeSelectorTerm) bool {
	return slices.EqualFunc(a.MatchExpressions, b.MatchExpressions, sameRequirement) && slices.EqualFunc(a.MatchFields, b.MatchFields, sameRequirement)
}

func samePreference(a, b corev1.PreferredSchedulingTerm) bool {
	return a.Weight == b.Weight && sameTerm(a.Preference, b.Preference)
}

// samePodTerm ignores matchExpressions, to which the API server adds.
func samePodTerm(a, b corev1.PodAffinityTerm) bool {
	var none metav1.LabelSelector
	return a.TopologyKey == b.TopologyKey && maps.Equal(ptr.Deref(a.LabelSelector, none).MatchLabels, ptr.Deref(b.LabelSelector, none).MatchLabels)
}
