package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/proxy/placement/topology"
)

// nodeSelector is a pod's selector and required affinity, as alternatives of
// which each is a list of requirements. Unlike upstream's, it can be matched
// against a pool, which knows no node names and not every label.
type nodeSelector [][]labels.Requirement

func nodeSelectorOf(spec *corev1.PodSpec) nodeSelector {
	always, _ := labels.SelectorFromValidatedSet(spec.NodeSelector).Requirements()
	required := affinity.RequiredNodes(spec)
	if required == nil {
		return nodeSelector{always}
	}
	var selector nodeSelector
	for _, term := range required.NodeSelectorTerms {
		all := slices.Clone(always)
		for _, expression := range term.MatchExpressions {
			// A malformed one is left for the target to refuse, in better words.
			if requirement, err := affinity.Requirement(expression); err == nil {
				all = append(all, *requirement)
			}
		}
		selector = append(selector, all)
	}
	return selector
}

func (s nodeSelector) and(other nodeSelector) nodeSelector {
	var product nodeSelector
	for _, x := range s {
		for _, y := range other {
			product = append(product, slices.Concat(x, y))
		}
	}
	return product
}

// given returns what is left to ask of a node, once a target's cluster labels have had their say. If
// that is nothing that any node could meet, it also returns a requirement that the target does not.
func (s nodeSelector) given(cluster *topology.ClusterLabels) (left nodeSelector, unmet string) {
	for _, all := range s {
		var rest []labels.Requirement
		failed := ""
		for i := range all {
			if decided, met := cluster.Judge(&all[i]); !decided {
				rest = append(rest, all[i])
			} else if !met {
				failed = all[i].String()
			}
		}
		if unmet = cmp.Or(unmet, failed); failed == "" {
			left = append(left, rest)
		}
	}
	if left != nil {
		return left, ""
	}
	return nil, unmet
}

// needs reports whether only nodes with a label of that key, and perhaps that value, would do.
func (s nodeSelector) needs(key, value string) bool {
	return len(s) > 0 && !slices.ContainsFunc(s, func(all []labels.Requirement) bool {
		return !slices.ContainsFunc(all, func(r labels.Requirement) bool {
			return r.Key() == key && r.Matches(labels.Set{key: value}) && !r.Matches(labels.Set{})
		})
	})
}

// allows reports whether a node with these labels, and any others, could match.
func (s nodeSelector) allows(some labels.Set) bool {
	return slices.ContainsFunc(s, func(all []labels.Requirement) bool {
		return !slices.ContainsFunc(all, func(r labels.Requirement) bool { return some.Has(r.Key()) && !r.Matches(some) })
	})
}

// mayMatch gives a pool the benefit of the doubt on the labels that are unknown.
func (s nodeSelector) mayMatch(known labels.Set, unknown []string) bool {
	return slices.ContainsFunc(s, func(all []labels.Requirement) bool {
		return !slices.ContainsFunc(all, func(r labels.Requirement) bool {
			return !r.Matches(known) && !slices.Contains(unknown, r.Key())
		})
	})
}
