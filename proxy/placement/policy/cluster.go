package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// clusterPolicy is a ClusterPlacementPolicy with its selectors parsed. It is never modified, so its status is stale.
type clusterPolicy struct {
	*v1alpha1.ClusterPlacementPolicy
	ladder
	namespaces labels.Selector
	// total are its caps on the whole fleet.
	total caps
	// problem is why the policy cannot be applied, or nil. The pods of its namespaces then wait.
	problem error
}

func parseCluster(object *v1alpha1.ClusterPlacementPolicy) *clusterPolicy {
	namespaces, namespacesErr := parseSelector("spec.namespaceSelector", &object.Spec.NamespaceSelector)
	tiers, tiersErr := parseLadder(object.Spec.Strategy, object.Spec.Tiers)
	total, totalErr := parseCaps(nil, object.Spec.MaxResources)
	problem := errors.Join(namespacesErr, tiersErr, inField("spec.maxResources", totalErr))
	for _, l := range slices.Concat(append(slices.Clip(tiers.caps), total)...) {
		if l.max.Sign() < 0 {
			problem = errors.Join(problem, fmt.Errorf("the cap of %s is negative: leave it out for no limit", &l))
		}
	}
	return &clusterPolicy{object, tiers, namespaces, total, problem}
}

// isDefault also holds for a malformed selector with no matchLabels, which so holds back no namespace that has a sound policy.
func (c *clusterPolicy) isDefault() bool {
	return c.namespaces.Empty()
}

// clusterPolicies are in the order of their names.
type clusterPolicies []*clusterPolicy

// governing returns those that apply to a namespace: all that choose it by its labels, or else the defaults.
func (all clusterPolicies) governing(namespace labels.Set) clusterPolicies {
	var own, defaults clusterPolicies
	for _, c := range all {
		if c.isDefault() {
			defaults = append(defaults, c)
		} else if c.namespaces.Matches(namespace) {
			own = append(own, c)
		}
	}
	if own == nil {
		return defaults
	}
	return own
}

// tiered returns the one of a namespace's policies that says which targets it may use, or nil.
func (all clusterPolicies) tiered() *clusterPolicy {
	return cmp.Or(all.first(func(c *clusterPolicy) bool { return len(c.tiers) > 0 }), all.first(func(c *clusterPolicy) bool { return c.required }))
}

// barringTenants returns one of a namespace's policies that keeps it from its own Targets, or nil.
func (all clusterPolicies) barringTenants() *clusterPolicy {
	return all.first(func(c *clusterPolicy) bool { return c.required && !c.Spec.AdmitNamespacedTargets })
}

// allow reports whether a namespace's policies let it use a node, caps aside.
func (all clusterPolicies) allow(name string, node labels.Set) bool {
	if node.Has(v1alpha1.TargetNamespaceLabel) && all.barringTenants() != nil {
		return false
	}
	c := all.tiered()
	return c == nil || !c.required || len(c.tiers) == 0 || slices.Contains(c.choose(name, node), true)
}

func (all clusterPolicies) malformed() *clusterPolicy {
	return all.first(func(c *clusterPolicy) bool { return c.problem != nil })
}

func (all clusterPolicies) first(is func(*clusterPolicy) bool) *clusterPolicy {
	if i := slices.IndexFunc(all, is); i >= 0 {
		return all[i]
	}
	return nil
}

// admitted leaves out the nodes of namespaces' own Targets, whose labels a tenant may have written.
func (c *clusterPolicy) admitted(nodes Nodes) Nodes {
	if c.Spec.AdmitNamespacedTargets {
		return nodes
	}
	admitted := maps.Clone(nodes)
	maps.DeleteFunc(admitted, func(_ string, node labels.Set) bool { return node.Has(v1alpha1.TargetNamespaceLabel) })
	return admitted
}

func (c *clusterPolicy) tierOf(place placement.Place, admitted Nodes) int {
	return c.tierNamed(place.ClusterTier, place, admitted)
}

// capReached is the reason why pods that take so much wait behind one of its caps.
func (c *clusterPolicy) capReached(tier string, l *limit, takes corev1.ResourceList) reason.Reason {
	r := reason.Reason{Code: reason.ClusterCapReached, Name: c.Name, Words: l.String(), Cap: reason.Cap{Tier: tier, Resource: string(l.resource)}}
	if (caps{*l}).exceeded(nil, takes) != nil {
		r.Code = reason.ClusterCapTooSmall
	}
	return r
}
