package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
	"outrigger.dev/outrigger/proxy/state"
)

// review returns the deletion costs of a namespace's pods, and each policy's status.
func review(policies []*Policy, entries []*state.Entry, nodes Nodes) (map[types.UID]int, []v1alpha1.PlacementPolicyStatus) {
	if len(policies) > maxPolicies {
		entries = nil
	}
	chosen, rivals := map[*Policy][]*state.Entry{}, map[*Policy]sets.Set[*Policy]{}
	for _, p := range policies {
		rivals[p] = sets.New[*Policy]()
	}
	var contested []types.UID
	for _, entry := range entries {
		if placeholder.Is(entry.Pod) {
			continue
		}
		choosers := choosing(policies, entry.Pod)
		for i, p := range choosers {
			// One rival for each pod is enough to act on, and all would cost their number squared.
			if chosen[p] = append(chosen[p], entry); len(choosers) > 1 {
				rivals[p].Insert(choosers[(i+1)%len(choosers)])
			}
		}
		if len(choosers) > 1 {
			contested = append(contested, entry.Pod.UID)
		}
	}
	costs := map[types.UID]int{}
	var statuses []v1alpha1.PlacementPolicyStatus
	for _, p := range policies {
		if p.problem == nil && len(p.tiers) > 0 {
			maps.Copy(costs, p.costs(chosen[p], nodes))
		}
		statuses = append(statuses, p.status(chosen[p], p.readiness(len(policies), rivals[p].UnsortedList(), chosen[p], nodes), nodes))
	}
	for _, uid := range contested {
		delete(costs, uid)
	}
	return costs, statuses
}

// status counts the pods that the policy chooses.
func (p *Policy) status(entries []*state.Entry, ready metav1.Condition, nodes Nodes) v1alpha1.PlacementPolicyStatus {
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

	var counts []string
	for _, tier := range status.Tiers {
		counts = append(counts, fmt.Sprintf("%s=%d", tier.Name, tier.Pods))
	}
	if len(p.tiers) == 0 {
		counts = append(counts, fmt.Sprint(status.OtherPods))
	} else if status.OtherPods > 0 {
		counts = append(counts, fmt.Sprintf("(%d elsewhere)", status.OtherPods))
	}
	status.Summary = strings.Join(counts, " ")
	meta.SetStatusCondition(&status.Conditions, ready)
	return status
}

// readiness takes the number of policies in the namespace, others that choose any of this one's pods, and those pods.
func (p *Policy) readiness(policies int, rivals []*Policy, entries []*state.Entry, nodes Nodes) metav1.Condition {
	taken := corev1.ResourceList{}
	for _, entry := range entries {
		maps.Copy(taken, entry.Takes)
	}
	switch doubt := doubtfulMaxPrice(&p.Spec.PriceLimits, taken); {
	case policies > maxPolicies:
		return notReady(p, "TooMany", tooMany.String())
	case p.problem != nil:
		return notReady(p, "Malformed", wordsOf(p.problem))
	case len(rivals) > 0:
		return notReady(p, "Overlapping", "some of its pods are also chosen by "+namesOf(rivals)+", and are not placed: narrow the podSelectors")
	case doubt != "":
		return ready(p, "UnusedCap", doubt)
	default:
		return applied(p, p.emptyTiers(nodes))
	}
}

func applied(policy metav1.Object, emptyTiers []string) metav1.Condition {
	if len(emptyTiers) > 0 {
		return ready(policy, "EmptyTier", "no target matches the targetSelector of "+strings.Join(emptyTiers, ", "))
	}
	return ready(policy, "Applied", "the policy is in effect")
}

func ready(policy metav1.Object, why, message string) metav1.Condition {
	return metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, ObservedGeneration: policy.GetGeneration(), Reason: why, Message: message}
}

func notReady(policy metav1.Object, why, message string) metav1.Condition {
	condition := ready(policy, why, message)
	condition.Status = metav1.ConditionFalse
	return condition
}
