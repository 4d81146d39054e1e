package policy

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/state"
)

// Plan returns the tiers for one pod, or for pods of a group that are counted together. It returns nil if no
// policy chooses them. The policies and entries are those of their namespace.
func Plan(policies []*Policy, pods []*corev1.Pod, entries []*state.Entry, nodes Nodes) []placement.Tier {
	switch chosen := choosing(policies, pods[0]); {
	case len(chosen) == 0:
		return nil
	case len(chosen) > 1:
		return []placement.Tier{{Closed: reason.Reason{Code: reason.PoliciesOverlap, Name: namesOf(chosen)}}}
	case chosen[0].problem != nil:
		return []placement.Tier{{Closed: reason.Reason{Code: reason.PolicyMalformed, Name: chosen[0].Name, Words: chosen[0].problem.Error()}}}
	default:
		return chosen[0].plan(pods, entries, nodes)
	}
}

// PlanGroup counts each pod of a group under its own policy. The group's tiers are those of the first pod that
// has any. Own holds the tiers of the pods that are not counted with that one.
func PlanGroup(policies []*Policy, pods []*corev1.Pod, entries []*state.Entry, nodes Nodes) (tiers []placement.Tier, own map[types.UID][]placement.Tier) {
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
	return slices.ContainsFunc(policies, func(p *Policy) bool { return p.Spec.Strategy == v1alpha1.StrategyRequired && p.weighted() })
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
				counted[i].Offer = other.Offer // It counts in the place that it is moving to.
			}
		}
	}
	return counted
}

func byAge(a, b *corev1.Pod) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// census counts the other pods that are counted together.
type census struct {
	// used includes pods that are stopping, which still take up a cap. The rest
	// does not: they are about to leave the proportion.
	used    []usage
	staying []int
	total   int
}

func (p *Policy) censusBeside(pods []*corev1.Pod, entries []*state.Entry, nodes Nodes) census {
	c := census{used: make([]usage, len(p.Spec.Tiers)), staying: make([]int, len(p.Spec.Tiers))}
	own, set := sets.New[types.UID](), p.setOf(pods[0])
	for _, pod := range pods {
		own.Insert(pod.UID)
	}
	for _, entry := range entries {
		pod := entry.Pod
		if own.Has(pod.UID) || len(pod.Spec.SchedulingGates) > 0 || !p.pods.Matches(labels.Set(pod.Labels)) || p.setOf(pod) != set {
			continue
		}
		staying, counted := pod.DeletionTimestamp == nil, outside
		for _, place := range entry.Places() {
			if i := p.tierOf(place, nodes); i != outside && i != counted {
				c.used[i], counted = c.used[i].plus(&p.Spec.Tiers[i], pod), i
				if staying {
					c.staying[i]++
				}
			}
		}
		if staying {
			c.total++
		}
	}
	return c
}

func (p *Policy) plan(pods []*corev1.Pod, entries []*state.Entry, nodes Nodes) []placement.Tier {
	others, required := p.censusBeside(pods, entries, nodes), p.Spec.Strategy == v1alpha1.StrategyRequired
	var shares []int
	// A pod that joins a running group has only one place to go.
	if required && p.weighted() && !joinsRunning(pods[0], entries) {
		shares = p.shares(others.total+len(pods), pods[0])
	}

	var tiers []placement.Tier
	rest := sets.KeySet(nodes)
	for _, i := range p.inTurn(others.staying) {
		spec := &p.Spec.Tiers[i]
		tier := placement.Tier{
			Policy: p.Name, Name: spec.Name, NodeSelector: labels.Set(spec.NodeSelector).String(),
			Targets: sets.New[string](), Wait: spec.WhenFull == v1alpha1.WhenFullWait,
		}
		for name, node := range nodes {
			if p.targets[i].Matches(node) {
				tier.Targets.Insert(name)
				rest.Delete(name)
			}
		}
		used := others.used[i]
		for _, pod := range pods {
			used = used.plus(spec, pod)
		}
		if limit := used.exceeds(spec); limit != "" {
			tier.Closed = reason.Reason{Code: reason.CapReached, Name: p.Name, Words: limit}
		} else if shares != nil && others.staying[i] >= shares[i] {
			tier.Closed = reason.Reason{Code: reason.ShareReached, Name: p.Name}
		}
		tier.Counted = tier.Closed.Given() || shares != nil
		tiers = append(tiers, tier)
	}

	fallback := placement.Tier{Policy: p.Name, Targets: rest}
	if required {
		fallback.Closed = reason.Reason{Code: reason.InNoTier, Name: p.Name}
	}
	return withWaitOrder(append(tiers, fallback), p.weighted())
}

// withWaitOrder says where a pod waits when nothing has room. Those that ask to be
// waited for come first. In an order of tiers, the others are passed over until
// none is left, so the last is waited for first.
func withWaitOrder(tiers []placement.Tier, weighted bool) []placement.Tier {
	for i, tier := range tiers {
		if tiers[i].WaitOrder = i; !tier.Wait && !weighted {
			tiers[i].WaitOrder = 2*len(tiers) - 1 - i
		}
	}
	return tiers
}

func joinsRunning(pod *corev1.Pod, entries []*state.Entry) bool {
	key, member := group.Of(pod)
	return member && slices.ContainsFunc(entries, func(other *state.Entry) bool { return other.Runs() && key.Has(other.Pod) })
}
