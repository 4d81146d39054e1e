package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"outrigger.dev/outrigger/internal/affinity"
)

// nodeSelector is a pod's selector and required affinity, as alternatives of
// which each is a list of requirements. Unlike upstream's, it can be matched
// against a pool, which knows no node names and not every label.
type nodeSelector [][]labels.Requirement

var operators = map[corev1.NodeSelectorOperator]selection.Operator{
	corev1.NodeSelectorOpIn:           selection.In,
	corev1.NodeSelectorOpNotIn:        selection.NotIn,
	corev1.NodeSelectorOpExists:       selection.Exists,
	corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
	corev1.NodeSelectorOpGt:           selection.GreaterThan,
	corev1.NodeSelectorOpLt:           selection.LessThan,
}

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
			if requirement, err := labels.NewRequirement(expression.Key, operators[expression.Operator], expression.Values); err == nil {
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

// mayMatch gives a pool the benefit of the doubt on the labels that are unknown.
func (s nodeSelector) mayMatch(known labels.Set, unknown []string) bool {
	return slices.ContainsFunc(s, func(all []labels.Requirement) bool {
		return !slices.ContainsFunc(all, func(r labels.Requirement) bool {
			return !r.Matches(known) && !slices.Contains(unknown, r.Key())
		})
	})
}
