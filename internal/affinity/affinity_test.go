package affinity

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

type terms = []corev1.NodeSelectorTerm

func has(keys ...string) (term corev1.NodeSelectorTerm) {
	for _, key := range keys {
		term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpExists})
	}
	return term
}

func anyOf(terms ...corev1.NodeSelectorTerm) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms}}}
}

func TestRequire(t *testing.T) {
	for _, tc := range []struct {
		name  string
		given *corev1.Affinity
		want  terms
	}{
		{"a pod with no affinity gets the term", nil, terms{has("x")}},
		{"so does one with an empty affinity", &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}}, terms{has("x")}},
		{"every alternative is narrowed", anyOf(has("a"), has("b")), terms{has("a", "x"), has("b", "x")}},
		{"an empty term still matches no node", anyOf(has(), has("a")), terms{has(), has("a", "x")}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			spec, before := &corev1.PodSpec{Affinity: tc.given}, tc.given.DeepCopy()
			Require(spec, has("x"))
			if diff := cmp.Diff(tc.want, RequiredNodes(spec).NodeSelectorTerms); diff != "" {
				t.Errorf("terms (-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(before, tc.given); diff != "" {
				t.Errorf("the given affinity was edited:\n%s", diff)
			}
		})
	}
}

func TestAndKeepsEveryKindOfRule(t *testing.T) {
	rules := func(keys ...string) *corev1.Affinity {
		var nodes corev1.NodeAffinity
		var pods corev1.PodAffinity
		for _, key := range keys {
			term := corev1.PodAffinityTerm{TopologyKey: key}
			nodes.PreferredDuringSchedulingIgnoredDuringExecution = append(nodes.PreferredDuringSchedulingIgnoredDuringExecution, corev1.PreferredSchedulingTerm{Preference: has(key)})
			pods.RequiredDuringSchedulingIgnoredDuringExecution = append(pods.RequiredDuringSchedulingIgnoredDuringExecution, term)
			pods.PreferredDuringSchedulingIgnoredDuringExecution = append(pods.PreferredDuringSchedulingIgnoredDuringExecution, corev1.WeightedPodAffinityTerm{PodAffinityTerm: term})
		}
		return &corev1.Affinity{NodeAffinity: &nodes, PodAffinity: &pods, PodAntiAffinity: new(corev1.PodAntiAffinity(pods))}
	}
	if diff := cmp.Diff(rules("a", "b"), And(rules("a"), rules("b"))); diff != "" {
		t.Errorf("affinity (-want +got):\n%s", diff)
	}
}
