package policy

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/state"
)

// A ReplicaSet removes the pods with the lowest cost first.
const (
	lowestInTier = -1_000_000_000
	costOutside  = -1_500_000_000
	costOverCap  = -2_000_000_000
)

// costs returns the deletion cost of each bound pod, among those that the policy chooses.
func (p *Policy) costs(entries []*state.Entry, nodes Nodes) map[types.UID]int {
	type setIn struct {
		set  string
		tier int
	}
	bySet := map[setIn][]*corev1.Pod{}
	for _, entry := range entries {
		if pod := entry.Pod; pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil {
			key := setIn{p.setOf(pod), p.tierOf(entry.Claim, nodes)}
			bySet[key] = append(bySet[key], pod)
		}
	}
	costs := map[types.UID]int{}
	for key, pods := range bySet {
		p.addCosts(costs, key.tier, pods)
	}
	return costs
}

// addCosts deals out one tier's costs. A pod keeps its own if that is still among
// them, so that one pod's coming or going rewrites at most one other.
func (p *Policy) addCosts(costs map[types.UID]int, tier int, pods []*corev1.Pod) {
	if tier == outside {
		for _, pod := range pods {
			costs[pod.UID] = costOutside
		}
		return
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(givenCost(b), givenCost(a)), byAge(a, b))
	})

	var used usage
	var within []*corev1.Pod
	var wanted []int
	undealt := map[int]int{}
	for _, pod := range pods {
		takes := state.Takes(pod)
		if p.caps[tier].exceeded(used, takes) != nil {
			costs[pod.UID] = costOverCap - tier
			continue
		}
		cost := max(-1-p.turn(tier, len(within)), lowestInTier)
		used, within, wanted = p.caps[tier].plus(used, takes), append(within, pod), append(wanted, cost)
		undealt[cost]++
	}
	within = slices.DeleteFunc(within, func(pod *corev1.Pod) bool {
		cost := givenCost(pod)
		if undealt[cost] == 0 {
			return false
		}
		costs[pod.UID] = cost
		undealt[cost]--
		return true
	})
	for _, cost := range wanted {
		if undealt[cost] > 0 {
			costs[within[0].UID], within = cost, within[1:]
			undealt[cost]--
		}
	}
}

// givenCost returns the cost that a policy gave a pod. One that has none ranks
// after those within the caps.
func givenCost(pod *corev1.Pod) int {
	cost, err := strconv.Atoi(pod.Annotations[v1alpha1.DeletionCostAnnotation])
	if err != nil {
		return costOutside
	}
	return cost
}

// costPatch is a change to a pod's two annotations. Nil removes one.
type costPatch struct {
	Cost   *string `json:"controller.kubernetes.io/pod-deletion-cost"`
	Marker *string `json:"outrigger.dev/deletion-cost"`
}

// patchFor returns what gives a pod its cost, or takes ours away if it should have
// none. It returns nil if there is nothing to change, or the cost is the user's.
func patchFor(pod *corev1.Pod, costs map[types.UID]int) *costPatch {
	current, has := pod.Annotations[corev1.PodDeletionCost]
	cost, should := costs[pod.UID]
	switch wanted := strconv.Itoa(cost); {
	case has && current != pod.Annotations[v1alpha1.DeletionCostAnnotation], pod.DeletionTimestamp != nil:
		return nil
	case pod.Spec.RestartPolicy != corev1.RestartPolicyAlways:
		return nil // No ReplicaSet has such pods.
	case should && current != wanted:
		return &costPatch{&wanted, &wanted}
	case !should && has:
		return &costPatch{}
	default:
		return nil
	}
}
