// Package policy applies PlacementPolicies: it orders the places that a pod may go
// to, and keeps deletion costs and each policy's status current.
package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
)

// outside is the tier of a pod that is in none.
const outside = -1

// Policy is a PlacementPolicy with its selectors parsed. It is never modified.
type Policy struct {
	*v1alpha1.PlacementPolicy
	pods    labels.Selector
	targets []labels.Selector
	// problem is why the policy cannot be applied, or nil. Its pods then wait.
	problem error
}

// Nodes holds the labels of each virtual node.
type Nodes map[string]labels.Set

// Add includes a virtual node, unless it is another namespace's.
func (n Nodes) Add(node *corev1.Node, namespace string) {
	if owner := node.Labels[v1alpha1.TargetNamespaceLabel]; owner == "" || owner == namespace {
		n[node.Name] = node.Labels
	}
}

// Parse never fails: a malformed policy still holds back the pods that it seems
// to be for, which must not run where its author meant to forbid.
func Parse(object *v1alpha1.PlacementPolicy) *Policy {
	p := &Policy{PlacementPolicy: object}
	var problems []error
	note := func(field string, err error) {
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", field, err))
		}
	}
	var err error
	if p.pods, err = metav1.LabelSelectorAsSelector(&object.Spec.PodSelector); err != nil {
		p.pods = labels.SelectorFromValidatedSet(object.Spec.PodSelector.MatchLabels)
	}
	note("spec.podSelector", err)
	for i, tier := range object.Spec.Tiers {
		selector := labels.Everything()
		if tier.TargetSelector != nil {
			if selector, err = metav1.LabelSelectorAsSelector(tier.TargetSelector); err != nil {
				selector = labels.Nothing()
			}
			note(fmt.Sprintf("spec.tiers[%d].targetSelector", i), err)
		}
		p.targets = append(p.targets, selector)
		_, err = labels.ValidatedSelectorFromSet(tier.NodeSelector)
		note(fmt.Sprintf("spec.tiers[%d].nodeSelector", i), err)
		for _, name := range slices.Sorted(maps.Keys(tier.MaxResources)) {
			note(fmt.Sprintf("spec.tiers[%d].maxResources", i), checkCap(name))
		}
	}
	p.problem = errors.Join(problems...)
	return p
}

// choosing returns the policies that choose a pod.
func choosing(policies []*Policy, pod *corev1.Pod) []*Policy {
	return slices.DeleteFunc(slices.Clone(policies), func(p *Policy) bool { return !p.pods.Matches(labels.Set(pod.Labels)) })
}

func namesOf(policies []*Policy) string {
	names := make([]string, len(policies))
	for i, p := range policies {
		names[i] = p.Name
	}
	slices.Sort(names)
	return strings.Join(names, " and ")
}

// setOf is equal for pods that are counted together.
func (p *Policy) setOf(pod *corev1.Pod) string {
	var set strings.Builder
	for _, key := range p.Spec.MatchLabelKeys {
		set.WriteString(pod.Labels[key] + ",")
	}
	return set.String()
}

func (p *Policy) weighted() bool {
	return p.Spec.Tiers[0].Weight != nil
}

// tierOf returns the tier in which a place counts. A pod that was placed before
// the policy was made or edited counts in the first tier that it is known to suit.
func (p *Policy) tierOf(place placement.Place, nodes Nodes) int {
	node, first := nodes[place.Node], outside
	for i, tier := range p.Spec.Tiers {
		switch {
		case node == nil && tier.Name == place.Tier:
			return i // Its virtual node is about to come back.
		case !p.targets[i].Matches(node):
		case tier.Name == place.Tier:
			return i
		case first != outside:
		case len(tier.NodeSelector) == 0, labels.SelectorFromValidatedSet(tier.NodeSelector).Matches(place.NodeLabels()):
			first = i
		}
	}
	return first
}
