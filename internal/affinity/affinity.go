// Package affinity combines the affinity rules of pods.
package affinity

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Require narrows the nodes that a pod may use to those that match term.
func Require(spec *corev1.PodSpec, term corev1.NodeSelectorTerm) {
	spec.Affinity = And(spec.Affinity, &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
	}})
}

// And returns an affinity with the requirements and preferences of both. Either
// may be nil, and the result may share memory with them.
func And(a, b *corev1.Affinity) *corev1.Affinity {
	return both(a, b, func(a, b *corev1.Affinity) *corev1.Affinity {
		return &corev1.Affinity{
			NodeAffinity:    both(a.NodeAffinity, b.NodeAffinity, andNodes),
			PodAffinity:     both(a.PodAffinity, b.PodAffinity, andPods),
			PodAntiAffinity: (*corev1.PodAntiAffinity)(both((*corev1.PodAffinity)(a.PodAntiAffinity), (*corev1.PodAffinity)(b.PodAntiAffinity), andPods)),
		}
	})
}

func both[T any](a, b *T, combine func(a, b *T) *T) *T {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	default:
		return combine(a, b)
	}
}

func andNodes(a, b *corev1.NodeAffinity) *corev1.NodeAffinity {
	return &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution:  both(a.RequiredDuringSchedulingIgnoredDuringExecution, b.RequiredDuringSchedulingIgnoredDuringExecution, andSelectors),
		PreferredDuringSchedulingIgnoredDuringExecution: slices.Concat(a.PreferredDuringSchedulingIgnoredDuringExecution, b.PreferredDuringSchedulingIgnoredDuringExecution),
	}
}

// andSelectors pairs every term with every other, because terms are alternatives.
func andSelectors(a, b *corev1.NodeSelector) *corev1.NodeSelector {
	product := &corev1.NodeSelector{}
	for _, x := range a.NodeSelectorTerms {
		for _, y := range b.NodeSelectorTerms {
			var term corev1.NodeSelectorTerm
			if !Empty(x) && !Empty(y) {
				term.MatchExpressions = slices.Concat(x.MatchExpressions, y.MatchExpressions)
				term.MatchFields = slices.Concat(x.MatchFields, y.MatchFields)
			}
			product.NodeSelectorTerms = append(product.NodeSelectorTerms, term)
		}
	}
	return product
}

// Empty reports whether a term has no requirements. Such a term matches no node.
func Empty(term corev1.NodeSelectorTerm) bool {
	return len(term.MatchExpressions) == 0 && len(term.MatchFields) == 0
}

func andPods(a, b *corev1.PodAffinity) *corev1.PodAffinity {
	return &corev1.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution:  slices.Concat(a.RequiredDuringSchedulingIgnoredDuringExecution, b.RequiredDuringSchedulingIgnoredDuringExecution),
		PreferredDuringSchedulingIgnoredDuringExecution: slices.Concat(a.PreferredDuringSchedulingIgnoredDuringExecution, b.PreferredDuringSchedulingIgnoredDuringExecution),
	}
}

// RequiredNodes returns the pod's required node affinity, or nil.
func RequiredNodes(spec *corev1.PodSpec) *corev1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

var operators = map[corev1.NodeSelectorOperator]selection.Operator{
	corev1.NodeSelectorOpIn:           selection.In,
	corev1.NodeSelectorOpNotIn:        selection.NotIn,
	corev1.NodeSelectorOpExists:       selection.Exists,
	corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
	corev1.NodeSelectorOpGt:           selection.GreaterThan,
	corev1.NodeSelectorOpLt:           selection.LessThan,
}

// Requirement turns an expression of a node selector into one for any labels.
func Requirement(expression corev1.NodeSelectorRequirement) (*labels.Requirement, error) {
	return labels.NewRequirement(expression.Key, operators[expression.Operator], expression.Values)
}
