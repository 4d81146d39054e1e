package policy

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
)

const defaultRebalanceAfter = 10 * time.Minute

// Budget returns what the platform's policies and their own say about the price of some pods of one namespace.
// Every cap holds, and the longest wait.
func (c *Controller) Budget(pods []*corev1.Pod) (budget placement.Budget) {
	add := func(policy string, limits *v1alpha1.PriceLimits) {
		if len(limits.MaxPrice) > 0 {
			budget.Caps = append(budget.Caps, placement.PriceCap{Policy: policy, Max: limits.MaxPrice})
		}
		if wait := limits.WaitForCheaper; wait != nil && wait.Duration > budget.Patience {
			budget.Patience, budget.PatientPolicy = wait.Duration, policy
		}
	}
	for _, p := range c.cluster.current.Load().governing(pods[0].Namespace) {
		add("ClusterPlacementPolicy "+p.Name, &p.Spec.PriceLimits)
	}
	for _, p := range c.In(pods[0].Namespace) {
		if (p.Spec.MaxPrice != nil || p.Spec.WaitForCheaper != nil) && slices.ContainsFunc(pods, p.chooses) {
			add("PlacementPolicy "+p.Name, &p.Spec.PriceLimits)
		}
	}
	return budget
}

// Rebalances reports whether the policy moves pods that run.
func (p *Policy) Rebalances() bool {
	return p.Spec.Rebalance.Enabled && p.problem == nil
}

// RebalanceAfter returns how long a pod runs before it may be moved.
func (p *Policy) RebalanceAfter() time.Duration {
	if after := p.Spec.Rebalance.After; after != nil {
		return after.Duration
	}
	return defaultRebalanceAfter
}

// Sole returns the one of some policies that chooses a pod, or nil.
func Sole(policies []*Policy, pod *corev1.Pod) *Policy {
	if chosen := choosing(policies, pod); len(chosen) == 1 {
		return chosen[0]
	}
	return nil
}
