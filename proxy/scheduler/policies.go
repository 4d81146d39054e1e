package scheduler

import (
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

// applyLimits gives the unit the platform's limits on those of its pods that go first, and returns the tiers that it allows them.
func (s *Scheduler) applyLimits(c *cycle, pods []*corev1.Pod) (allowed []placement.Tier) {
	if len(pods) == 0 {
		return nil // The group has too few to be offered.
	}
	request := &policy.Request{Pods: pods, Nodes: c.labels, Joins: c.anchor != "", Juniors: func() []*corev1.Pod { return s.juniorsOf(c, pods) }}
	released := 0
	for _, m := range c.unit.Members {
		if m.Claim != nil && m.Claim.Released && !m.Claim.Withdrawn {
			request.Claim, released = m.Claim.Place, released+1
		}
	}
	if released != len(pods) {
		request.Claim = placement.Place{}
	}
	allowed, c.unit.Limits = s.Policies.Limits(request)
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
