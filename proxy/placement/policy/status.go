package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/state"
)

// review returns the deletion costs of a namespace's pods, and each policy's status.
func review(policies []*Policy, entries []*state.Entry, nodes Nodes) (map[types.UID]int, []v1alpha1.PlacementPolicyStatus) {
	chosen, rivals := map[*Policy][]*state.Entry{}, map[*Policy]sets.Set[*Policy]{}
	var contested []types.UID
	for _, entry := range entries {
		choosers := choosing(policies, entry.Pod)
		for _, p := range choosers {
			chosen[p] = append(chosen[p], entry)
			if len(choosers) > 1 {
				rivals[p] = rivals[p].Union(sets.New(choosers...)).Delete(p)
				contested = append(contested, entry.Pod.UID)
			}
		}
	}
	costs := map[types.UID]int{}
	var statuses []v1alpha1.PlacementPolicyStatus
	for _, p := range policies {
		if p.problem == nil {
			maps.Copy(costs, p.costs(chosen[p], nodes))
		}
		statuses = append(statuses, p.status(chosen[p], rivals[p].UnsortedList(), nodes))
	}
	for _, uid := range contested {
		delete(costs, uid)
	}
	return costs, statuses
}

// status counts the pods that the policy chooses. Rivals are the other policies
// that choose any of them.
func (p *Policy) status(entries []*state.Entry, rivals []*Policy, nodes Nodes) v1alpha1.PlacementPolicyStatus {
	status := v1alpha1.PlacementPolicyStatus{Conditions: slices.Clone(p.Status.Conditions)}
	for _, tier := range p.Spec.Tiers {
		status.Tiers = append(status.Tiers, v1alpha1.TierStatus{Name: tier.Name})
	}
	for _, entry := range entries {
		switch i, bound := p.tierOf(entry.Claim, nodes), entry.Pod.Spec.NodeName != ""; {
		case entry.Claim.Node == "", i == outside && !bound:
		case i == outside:
			status.OtherPods++
		case bound:
			status.Tiers[i].Pods++
		default:
			status.Tiers[i].Waiting++
		}
	}

	var counts, empty []string
	for i, tier := range status.Tiers {
		counts = append(counts, fmt.Sprintf("%s=%d", tier.Name, tier.Pods))
		if !p.selectsAny(i, nodes) {
			empty = append(empty, tier.Name)
		}
	}
	if status.OtherPods > 0 {
		counts = append(counts, fmt.Sprintf("(%d elsewhere)", status.OtherPods))
	}
	status.Summary = strings.Join(counts, " ")

	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: p.Generation}
	switch {
	case p.problem != nil:
		ready.Reason, ready.Message = "Malformed", text.Truncate(p.problem.Error(), text.MaxMessage)
	case len(rivals) > 0:
		ready.Reason, ready.Message = "Overlapping", "some of its pods are also chosen by "+namesOf(rivals)+", and are not placed: narrow the podSelectors"
	case len(empty) > 0:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, "EmptyTier", "no target matches the targetSelector of "+strings.Join(empty, ", ")
	default:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, "Applied", "the policy is in effect"
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	return status
}

func (p *Policy) selectsAny(tier int, nodes Nodes) bool {
	for _, node := range nodes {
		if p.targets[tier].Matches(node) {
			return true
		}
	}
	return false
}
