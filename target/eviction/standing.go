// Package eviction holds the evictions of delegates to their source's disruption budgets.
//
// The copy of a budget shows autoscalers what the source allows, but each target has one, so it cannot keep count. A
// webhook therefore asks the source for each eviction. While that webhook is down, a policy in the chart refuses
// to evict the pods that have v1alpha1.BudgetLabel.
package eviction

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// standing is which budgets a delegate is under.
type standing struct {
	// needsPermit is set if its source has one for it.
	needsPermit bool
	// own are this cluster's.
	own []*policyv1.PodDisruptionBudget
}

func standingOf(pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget, clusterID types.UID) (s standing) {
	source := pod.Labels[v1alpha1.SourceIDLabel]
	asSelected := labels.Merge(pod.Labels, labels.Set{v1alpha1.BudgetLabel: v1alpha1.BudgetOfSource})
	for i := range budgets {
		switch budget := &budgets[i]; {
		case source == "", !copies.Chooses(budget.Spec.Selector, asSelected):
		case source == string(clusterID), copies.Is(budget) && budget.Labels[v1alpha1.SourceIDLabel] == source:
			s.needsPermit = true // A self target has the originals.
		default:
			s.own = append(s.own, budget)
		}
	}
	return s
}

// label returns the value of v1alpha1.BudgetLabel, or "" for none.
func (s standing) label() string {
	switch {
	case !s.needsPermit:
		return ""
	case len(s.own) > 0:
		return v1alpha1.BudgetOfBoth
	default:
		return v1alpha1.BudgetOfSource
	}
}
