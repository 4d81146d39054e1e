package rebalance

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
	"outrigger.dev/outrigger/proxy/state"
)

// prospect is a pod that the planner knows a better place for.
type prospect struct {
	*state.Entry
	gain placement.Move
}

// search creates placeholders for the pods that have the most to gain.
func (p *pass) search(ctx context.Context) {
	room := p.width(p.now) - len(p.made) - len(slices.DeleteFunc(slices.Clone(p.holders), p.isStuck))
	if room <= 0 {
		return
	}
	prospects := p.prospects()
	for _, pod := range prospects[:min(room, len(prospects))] {
		holder := placeholder.For(pod.Pod, pod.Claim, p.policy.PlacementPolicy, p.Image)
		_, err := p.Client.CoreV1().Pods(holder.Namespace).Create(ctx, holder, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			p.retryLater(state.OwnerOf(pod.Pod), p.now)
			p.warn(pod.Pod.Name, "its placeholder cannot be created: "+err.Error())
			return
		}
		p.made[holder.Name] = p.now
	}
}

func (p *pass) prospects() (found []prospect) {
	for owner, entries := range p.owned {
		if owner == "" || p.now.Before(p.pauses[owner].until) || !p.settled(owner) {
			continue
		}
		// The replicas in one place get the same answer.
		gains := map[placement.Place]*placement.Move{}
		for _, entry := range entries {
			gain, asked := gains[entry.Claim]
			if asked && gain == nil || !movable(entry.Pod, p.policy, p.source.Claim, p.now) || slices.ContainsFunc(p.holders, func(h holder) bool { return h.record.UID == entry.Pod.UID }) {
				continue
			}
			if !asked {
				gain = p.gainFor(entry)
				gains[entry.Claim] = gain
			}
			if gain != nil {
				found = append(found, prospect{entry, *gain})
			}
		}
	}
	slices.SortFunc(found, func(a, b prospect) int {
		return cmp.Or(cmp.Compare(b.gain.Before, a.gain.Before), placement.RankOf(a.Pod).Compare(placement.RankOf(b.Pod)))
	})
	return found
}

// gainFor asks the planner about a placeholder that does not exist. It returns nil if that would go nowhere, or would hold room
// for a pod that its budget keeps.
func (p *pass) gainFor(entry *state.Entry) *placement.Move {
	standIn := placeholder.For(entry.Pod, entry.Claim, p.policy.PlacementPolicy, p.Image)
	standIn.CreationTimestamp = metav1.NewTime(p.now)
	unit, view := p.source.Describe([]*corev1.Pod{standIn}, nil, p.now)
	choice := placement.Decide(unit, view, p.now).Choice
	if choice == nil || !p.source.Admits(entry.Pod, choice.Node) || !choice.Room && choice.Headroom != nil && *choice.Headroom == 0 {
		return nil
	}
	if budget := p.spentBudgetOf(entry.Pod); budget != nil {
		if budget.Status.CurrentHealthy >= budget.Status.ExpectedPods { // Otherwise it only waits for a pod to be Ready.
			p.warn(entry.Pod.Name, "PodDisruptionBudget "+budget.Name+" allows no eviction: loosen it, or add a replica")
		}
		return nil
	}
	gain, _ := placement.MoveTo(unit, view, choice.Place)
	return &gain
}

// spentBudgetOf returns a disruption budget that would refuse to evict a pod, or nil.
func (p *pass) spentBudgetOf(pod *corev1.Pod) *policyv1.PodDisruptionBudget {
	budgets, _ := p.Informers.Policy().V1().PodDisruptionBudgets().Lister().PodDisruptionBudgets(pod.Namespace).List(labels.Everything()) // Listing a cache cannot fail.
	for _, budget := range budgets {
		if budget.Status.DisruptionsAllowed == 0 && copies.Chooses(budget.Spec.Selector, pod.Labels) {
			return budget
		}
	}
	return nil
}
