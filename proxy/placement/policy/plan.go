package policy

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/state"
)

var tooMany = reason.Reason{Code: reason.TooManyPolicies, Words: strconv.Itoa(maxPolicies)}

// Plan returns the tiers for one pod, or for pods of a group that are counted together. It returns nil if no
// policy chooses them. The policies and entries are those of their namespace.
func Plan(policies []*Policy, pods []*corev1.Pod, entries []*state.Entry, nodes Nodes) []placement.Tier {
	if len(policies) > maxPolicies {
		return []placement.Tier{{Closed: tooMany}}
	}
	switch chosen := choosing(policies, pods[0]); {
	case len(chosen) == 0:
		return nil
	case len(chosen) > 1:
		return []placement.Tier{{Closed: reason.Reason{Code: reason.PoliciesOverlap, Name: namesOf(chosen)}}}
	case chosen[0].problem != nil:
		return []placement.Tier{{Closed: reason.Reason{Code: reason.PolicyMalformed, Name: chosen[0].Name, Words: wordsOf(chosen[0].problem)}}}
	default:
		return chosen[0].plan(pods, entries, nodes)
	}
}

// PlanGroup counts each pod of a group under its own policy. The group's tiers are those of the first pod that
// has any. Own holds the tiers of the pods that are not counted with that one.
func PlanGroup(policies []*Policy, pods []*corev1.Pod, entries []*state.Entry, nodes Nodes) (tiers []placement.Tier, own map[types.UID][]placement.Tier) {
	if len(policies) > maxPolicies {
		return []placement.Tier{{Closed: tooMany}}, nil
	}
	var keys []string
	together := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		chosen := choosing(policies, pod)
		key := namesOf(chosen)
		if len(chosen) == 1 {
			key += "/" + chosen[0].setOf(pod)
		}
		if together[key] == nil {
			keys = append(keys, key)
		}
		together[key] = append(together[key], pod)
	}
	own = map[types.UID][]placement.Tier{}
	for _, key := range keys {
		theirs := Plan(policies, together[key], entries, nodes)
		if theirs == nil && len(keys) > 1 {
			theirs = []placement.Tier{{}}
		} else if tiers == nil {
			tiers = theirs
			continue
		}
		for _, pod := range together[key] {
			own[pod.UID] = theirs
		}
	}
	return tiers, own
}

// CountsUnplaced reports whether pods that have no place yet bear on a plan. They do for a required proportion.
func CountsUnplaced(policies []*Policy) bool {
	return slices.ContainsFunc(policies, func(p *Policy) bool { return p.keepsProportion() })
}

// WithSeniority returns the entries as they count for a pod that has a candidate: those
// of younger pods that wait in the same place do not. When a cap is lowered, only as
// many leave as are too many.
func WithSeniority(pod *corev1.Pod, entries []*state.Entry) []*state.Entry {
	own := slices.IndexFunc(entries, func(e *state.Entry) bool { return e.Pod.UID == pod.UID })
	counted := slices.Clone(entries)
	for i, other := range entries {
		if own >= 0 && other.Claim == entries[own].Claim && other.Pod.Spec.NodeName == "" && byAge(pod, other.Pod) < 0 {
			counted[i] = &state.Entry{Pod: other.Pod}
			if other.Offer != other.Claim {
				counted[i].Offer, counted[i].Takes = other.Offer, other.Takes // It counts in the place that it is moving to.
			}
		}
	}
	return counted
}

func byAge(a, b *corev1.Pod) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

func (p *Policy) censusBeside(pods []*corev1.Pod, entries []*state.Entry, nodes Nodes) census {
	c, own, set := p.newCensus(), sets.New[types.UID](), p.setOf(pods[0])
	for _, pod := range pods {
		own.Insert(pod.UID)
	}
	tiers := map[placement.Place]int{}
	tierOf := func(place placement.Place) int {
		if _, known := tiers[place]; !known {
			tiers[place] = p.tierOf(place, nodes)
		}
		return tiers[place]
	}
	for _, entry := range entries {
		pod, staying := entry.Pod, 0
		if own.Has(pod.UID) || len(pod.Spec.SchedulingGates) > 0 || !p.chooses(pod) || p.setOf(pod) != set {
			continue
		}
		if pod.DeletionTimestamp == nil {
			staying = 1
		}
		p.count(&c, tierOf(entry.Claim), tierOf(entry.Offer), entry.Takes, staying)
	}
	return c
}

func (p *Policy) plan(pods []*corev1.Pod, entries []*state.Entry, nodes Nodes) (tiers []placement.Tier) {
	rungs, rest := p.climb(pods, p.keepsProportion() && joinsRunning(pods[0], entries), p.censusBeside(pods, entries, nodes), nodes)
	for _, r := range rungs {
		if r.Policy, r.Name = p.Name, r.name; r.exceeds != nil {
			r.Closed = p.capReached(r.exceeds)
		} else if r.hasShare {
			r.Closed = reason.Reason{Code: reason.ShareReached, Name: p.Name}
		}
		tiers = append(tiers, r.Tier)
	}
	fallback := placement.Tier{Policy: p.Name, Targets: rest}
	if p.required && len(p.tiers) > 0 {
		fallback.Closed = reason.Reason{Code: reason.InNoTier, Name: p.Name}
	}
	return p.withWaitOrder(append(tiers, fallback))
}

func wordsOf(problem error) string {
	return text.Truncate(problem.Error(), text.MaxMessage)
}

func joinsRunning(pod *corev1.Pod, entries []*state.Entry) bool {
	key, member := group.Of(pod)
	return member && slices.ContainsFunc(entries, func(other *state.Entry) bool { return other.Runs() && key.Has(other.Pod) })
}
