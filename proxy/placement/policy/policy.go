// Package policy applies PlacementPolicies and ClusterPlacementPolicies: it orders the places that a pod
// may go to, and keeps deletion costs and each policy's status current.
package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
)

// maxPolicies bounds those of one namespace, as each of its pods is held against them all.
const maxPolicies = 100

// Policy is a PlacementPolicy with its selectors parsed. It is never modified.
type Policy struct {
	*v1alpha1.PlacementPolicy
	ladder
	pods labels.Selector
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

// Parse never fails: a malformed policy holds back its pods.
func Parse(object *v1alpha1.PlacementPolicy) *Policy {
	pods, podsErr := parseSelector("spec.podSelector", &object.Spec.PodSelector)
	tiers, tiersErr := parseLadder(object.Spec.Strategy, object.Spec.Tiers)
	return &Policy{PlacementPolicy: object, ladder: tiers, pods: pods, problem: errors.Join(podsErr, tiersErr)}
}

// choosing returns the policies that choose a pod.
func choosing(policies []*Policy, pod *corev1.Pod) []*Policy {
	return slices.DeleteFunc(slices.Clone(policies), func(p *Policy) bool { return !p.chooses(pod) })
}

func (p *Policy) chooses(pod *corev1.Pod) bool {
	return p.pods.Matches(labels.Set(placeholder.LabelsOf(pod)))
}

func namesOf(policies []*Policy) string {
	names := make([]string, len(policies))
	for i, p := range policies {
		names[i] = p.Name
	}
	slices.Sort(names)
	return text.Truncate(strings.Join(names, " and "), text.MaxMessage/2)
}

// setOf is equal for pods that are counted together.
func (p *Policy) setOf(pod *corev1.Pod) string {
	var set strings.Builder
	for _, key := range p.Spec.MatchLabelKeys {
		set.WriteString(placeholder.LabelsOf(pod)[key] + ",")
	}
	return set.String()
}

func (p *Policy) tierOf(place placement.Place, nodes Nodes) int {
	return p.tierNamed(place.Tier, place, nodes)
}

// capReached is the reason for one of its tiers' caps.
func (p *Policy) capReached(l *limit) reason.Reason {
	words := "maxResources, " + l.String()
	if l.isMaxPods {
		words = fmt.Sprint("maxPods, ", l.max.Value())
	}
	return reason.Reason{Code: reason.CapReached, Name: p.Name, Words: words}
}
