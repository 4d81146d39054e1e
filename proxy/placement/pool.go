package placement

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/affinity"
)

// poolSelector is a Place's Pool: the labels that its nodes have, and those that they lack.
type poolSelector struct {
	has   labels.Set
	lacks []label
}

type label struct{ key, value string }

func parsePool(text string) (pool poolSelector) {
	for part := range strings.SplitSeq(text, ",") {
		key, value, found := strings.Cut(part, "=")
		if key, negated := strings.CutSuffix(key, "!"); negated {
			pool.lacks = append(pool.lacks, label{key, value})
		} else if found {
			pool.has = labels.Merge(pool.has, labels.Set{key: value})
		}
	}
	return pool
}

// String returns a label selector, which is the same for the same pool.
func (p poolSelector) String() string {
	var parts []string
	for key, value := range p.has {
		parts = append(parts, key+"="+value)
	}
	for _, l := range p.lacks {
		parts = append(parts, l.key+"!="+l.value)
	}
	slices.Sort(parts)
	return strings.Join(parts, ",")
}

func (p poolSelector) lacksAnyOf(set labels.Set) bool {
	return slices.ContainsFunc(p.lacks, func(l label) bool { return set.Has(l.key) && set[l.key] == l.value })
}

func (p poolSelector) matches(nodes labels.Set) bool {
	return labels.ValidatedSetSelector(p.has).Matches(nodes) && !p.lacksAnyOf(nodes)
}

// contradicts reports whether no node of the pool could have these labels.
func (p poolSelector) contradicts(set labels.Set) bool {
	return labels.Conflicts(p.has, set) || p.lacksAnyOf(set)
}

// apartFrom narrows the pool so that it has no node that a selector chooses. It keeps the given nodes, which that does not choose.
func (p poolSelector) apartFrom(selector, keep labels.Set) poolSelector {
	if p.contradicts(selector) {
		return p
	}
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		if !keep.Has(key) || keep[key] != selector[key] {
			p.lacks = append(slices.Clip(p.lacks), label{key, selector[key]})
			break
		}
	}
	return p
}

// affinity returns what a nodeSelector cannot say of the pool, or nil.
func (p poolSelector) affinity() *corev1.Affinity {
	var term corev1.NodeSelectorTerm
	for _, l := range p.lacks {
		term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: l.key, Operator: corev1.NodeSelectorOpNotIn, Values: []string{l.value}})
	}
	var spec corev1.PodSpec
	if p.lacks != nil {
		affinity.Require(&spec, term)
	}
	return spec.Affinity
}
