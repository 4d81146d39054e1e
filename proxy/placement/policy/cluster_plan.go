package policy

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/state"
)

// platform is the ClusterPlacementPolicies of one namespace, and the way to what they count.
type platform struct {
	policies clusterPolicies
	// tallies sums up the pods in a scope, but for those given.
	tallies func(in scope, without []*corev1.Pod) []*state.Tally
	// nodes returns the virtual nodes of all namespaces.
	nodes func() Nodes
}

// scope is the namespaces that a policy applies to, or only those to which it gives their tiers.
type scope struct {
	policy     *clusterPolicy
	ofItsTiers bool
}

func (s scope) has(namespace clusterPolicies) bool {
	return slices.Contains(namespace, s.policy) && (!s.ofItsTiers || namespace.tiered() == s.policy)
}

// Request is pods that are placed together.
type Request struct {
	Pods []*corev1.Pod
	// Nodes are those that serve their namespace.
	Nodes Nodes
	// Joins says that their group runs already.
	Joins bool
	// Claim is where all of them have a candidate, or zero. Juniors then returns the later pods that have one too.
	// When a cap is lowered, those leave first, so that only as many leave as are too many.
	Claim   placement.Place
	Juniors func() []*corev1.Pod
}

// limits judges the caps on the whole fleet.
func (p *platform) limits(r *Request) (limits placement.Limits) {
	if len(p.policies) == 0 {
		return limits
	}
	limits.Policy = cmp.Or(p.policies.tiered(), p.policies[0]).Name
	takes := state.TakenBy(r.Pods)
	limits.Takes = takes
	for _, c := range p.policies {
		nearest, headroom := c.total.nearest(p.usedOf(c, r.Pods), takes)
		if nearest != nil && headroom == 0 && r.Claim.Node != "" {
			nearest, headroom = c.total.nearest(p.usedOf(c, slices.Concat(r.Pods, r.Juniors())), takes)
		}
		if nearest != nil && (!limits.Nearest.Given() || headroom < limits.Headroom) {
			limits.Nearest, limits.Headroom = c.capReached("", nearest, takes), headroom
		}
	}
	return limits
}

// usedOf counts each pod once, wherever it is.
func (p *platform) usedOf(c *clusterPolicy, without []*corev1.Pod) (used usage) {
	if len(c.total) == 0 {
		return nil
	}
	for _, tally := range p.tallies(scope{policy: c}, without) {
		used = c.total.plus(used, tally.Takes)
	}
	return used
}

func (p *platform) censusOf(c *clusterPolicy, without []*corev1.Pod, admitted Nodes) census {
	counted := c.newCensus()
	if !c.weighted() && !slices.ContainsFunc(c.caps, func(limits caps) bool { return len(limits) > 0 }) {
		return counted
	}
	for _, tally := range p.tallies(scope{policy: c, ofItsTiers: true}, without) {
		c.count(&counted, c.tierOf(tally.Claim, admitted), c.tierOf(tally.Offer, admitted), tally.Takes, tally.Staying)
	}
	return counted
}

// tiers returns nil if the platform lets the pods go anywhere. Otherwise each node is in one at least.
func (p *platform) tiers(r *Request) (tiers []placement.Tier) {
	if c := p.policies.malformed(); c != nil {
		return []placement.Tier{{Closed: reason.Reason{Code: reason.ClusterPolicyMalformed, Name: c.Name, Words: wordsOf(c.problem)}}}
	}
	c := p.policies.tiered()
	if c == nil {
		return nil
	}
	barring := p.policies.barringTenants()
	everyones, own, takes := c.admitted(p.nodes()), cmp.Or(barring, c).admitted(r.Nodes), state.TakenBy(r.Pods)
	others := p.censusOf(c, r.Pods, everyones)
	if i := c.tierOf(r.Claim, everyones); i != outside && c.caps[i].exceeded(others.used[i], takes) != nil {
		others.used[i] = p.censusOf(c, slices.Concat(r.Pods, r.Juniors()), everyones).used[i]
	}
	rungs, rest := c.climb(r.Pods, r.Joins, others, own)
	for _, rung := range rungs {
		if rung.ClusterTier = rung.name; rung.exceeds != nil {
			rung.Closed = c.capReached(rung.name, rung.exceeds, takes)
		} else if rung.hasShare {
			rung.Closed = reason.Reason{Code: reason.ClusterShareReached, Name: c.Name}
		}
		tiers = append(tiers, rung.Tier)
	}
	fallback, tenants := placement.Tier{Targets: rest}, sets.KeySet(r.Nodes).Difference(sets.KeySet(own))
	if c.required && len(c.tiers) > 0 {
		fallback.Closed = reason.Reason{Code: reason.InNoClusterTier, Name: c.Name}
	}
	if barring == nil {
		fallback.Targets = rest.Union(tenants)
		return c.withWaitOrder(append(tiers, fallback))
	}
	return c.withWaitOrder(append(tiers, fallback, placement.Tier{Targets: tenants, Closed: reason.Reason{Code: reason.TargetNotAdmitted, Name: barring.Name}}))
}

// Within returns what is left of a namespace's own tiers under the platform's. Either may be nil. The namespace's
// order comes first, and the platform's holds within each of its tiers.
func Within(own, allowed []placement.Tier) (tiers []placement.Tier) {
	if own == nil || allowed == nil {
		return slices.Concat(own, allowed)
	}
	for _, outer := range own {
		var parts []placement.Tier
		for _, inner := range slices.Backward(allowed) {
			part := narrowed(outer, inner)
			if part.Targets != nil && len(part.Targets) == 0 {
				continue
			}
			// Where only the namespace asks to wait, it would take room anywhere in its tier first.
			if part.WaitOrder = outer.WaitOrder*2*len(allowed) + inner.WaitOrder; outer.Wait && !inner.Wait {
				part.Alongside = len(parts)
			}
			parts = slices.Insert(parts, 0, part)
		}
		if parts == nil {
			outer.Targets = sets.New[string]()
			parts = append(parts, outer) // The pod is told of a tier that matches no target.
		}
		tiers = append(tiers, parts...)
	}
	return tiers
}

func narrowed(own, allowed placement.Tier) placement.Tier {
	both := own
	both.ClusterTier, both.Wait, both.Counted = allowed.ClusterTier, own.Wait || allowed.Wait, own.Counted || allowed.Counted
	both.Weighted = own.Weighted || allowed.Weighted
	if own.Targets == nil {
		both.Targets = allowed.Targets
	} else if allowed.Targets != nil {
		both.Targets = own.Targets.Intersection(allowed.Targets)
	}
	var conflict reason.Reason
	ownLabels, allowedLabels := placement.Place{NodeSelector: own.NodeSelector}.NodeLabels(), placement.Place{NodeSelector: allowed.NodeSelector}.NodeLabels()
	if both.NodeSelector = labels.Merge(ownLabels, allowedLabels).String(); labels.Conflicts(ownLabels, allowedLabels) {
		conflict = reason.Reason{Code: reason.SelectorConflict, Words: allowed.NodeSelector}
	}
	// A cap is named only where nothing else stands in the way.
	lasting := func(r reason.Reason) reason.Reason {
		if r.IsCap() {
			return reason.Reason{}
		}
		return r
	}
	both.Closed = cmp.Or(lasting(allowed.Closed), lasting(own.Closed), conflict, allowed.Closed, own.Closed)
	return both
}
