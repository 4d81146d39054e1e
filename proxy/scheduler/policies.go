package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/policy"
	"outrigger.dev/outrigger/proxy/state"
)

// policiesFor returns a namespace's policies, and the pods that they count.
func (s *Scheduler) policiesFor(namespace string) ([]*policy.Policy, []*state.Entry) {
	switch policies := s.Policies.In(namespace); {
	case len(policies) == 0:
		return nil, nil
	case policy.CountsUnplaced(policies):
		return policies, s.State.In(namespace)
	default:
		return policies, s.State.PlacedIn(namespace)
	}
}

func (s *Scheduler) forbiddenTo(c *cycle) (nodes []string) {
	for _, target := range c.known {
		if target.KeptFrom(c.namespace.Labels) || !s.Policies.Allows(c.pod.Namespace, target.Node) {
			nodes = append(nodes, target.Node)
		}
	}
	return nodes
}

// applyLimits gives the unit the platform's limits on the pods that go first, and returns the tiers that it allows
// them. The core is those of them that exist.
func (s *Scheduler) applyLimits(c *cycle, pods []*corev1.Pod, core []placement.Member) (allowed []placement.Tier) {
	if len(pods) == 0 {
		return nil // The group has too few to be offered.
	}
	request := &policy.Request{Pods: pods, Nodes: c.labels, Joins: c.anchor != "", Juniors: func() []*corev1.Pod { return s.juniorsOf(c, pods) }}
	claimed := !slices.ContainsFunc(core, func(m placement.Member) bool { return m.Claim == nil || m.Claim.Withdrawn })
	if claimed && slices.ContainsFunc(core, func(m placement.Member) bool { return m.Claim.Released }) {
		request.Claim = core[0].Claim.Place
	}
	allowed, c.unit.Limits = s.Policies.Limits(request)
	c.unit.Budget = s.Policies.Budget(pods)
	return allowed
}

// juniorsOf returns the pods that wait in a target, are staying there, and come after the unit in line.
func (s *Scheduler) juniorsOf(c *cycle, own []*corev1.Pod) (juniors []*corev1.Pod) {
	rank, seen := placement.RankOf(c.pod), sets.New[types.UID]()
	for _, pod := range own {
		seen.Insert(pod.UID)
	}
	for _, node := range c.nodes {
		for _, other := range s.State.AwaitedAt(node.Node().Name) {
			if !seen.Has(other.Pod.UID) && !other.Bound && len(other.Places()) == 1 && rank.Compare(placement.RankOf(other.Pod)) < 0 {
				juniors = append(juniors, other.Pod)
			}
		}
	}
	return juniors
}
