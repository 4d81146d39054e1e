package capacity

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/resources"
)

// claim is what a pod that found no node would count for, once it had one.
type claim struct {
	uid       types.UID
	namespace string
	priority  int32
	// arrival orders claims of equal priority.
	arrival  uint64
	requests resources.Amounts
	preempts bool
	// gang is "" for a pod that can start alone. Otherwise needed of its pods start together, and request whole.
	gang   string
	needed int
	whole  resources.Amounts
}

// holds returns, for each pod that a quota holds back, why.
//
// An autoscaler buys a node for every other one. So those count as if they ran, or a team that may
// have 8 GPUs and submits 100 pods to an empty cluster would be bought 100.
func holds(rules elasticquota.Rules, running elasticquota.Usage, claims []claim) map[types.UID]string {
	const withOthers = ", counting the pods that wait for a node"
	units := unitsOf(claims)

	// Each namespace's own order decides which of its pods are past its max.
	usage := running.Clone()
	for _, u := range units {
		alone, together := rules.Excesses(running, u.namespace, u.requests), rules.Excesses(usage, u.namespace, u.requests)
		switch {
		case u.isHeld():
		case len(alone) > 0 && !u.isGuaranteed(rules, running):
			u.why = describe(alone[0], u.gang)
		case len(together) > 0 && !together[0].OfPool:
			u.why = describe(together[0], u.gang) + withOthers
		default:
			usage.Add(u.namespace, u.requests)
		}
	}

	// Of the rest, those within their min count first, as they would take their share back from the others.
	usage = running.Clone()
	for _, u := range units {
		if u.borrows = u.core != nil && u.core.borrows || !u.isGuaranteed(rules, usage); !u.borrows && !u.isHeld() {
			usage.Add(u.namespace, u.requests)
		}
	}
	held := map[types.UID]string{}
	for _, u := range units {
		if u.borrows && !u.isHeld() {
			if excesses := rules.Excesses(usage, u.namespace, u.requests); len(excesses) > 0 {
				u.why = describe(excesses[0], u.gang) + withOthers
			} else {
				usage.Add(u.namespace, u.requests)
			}
		}
		for _, uid := range u.pods {
			if u.isHeld() {
				held[uid] = cmp.Or(u.why, cmp.Or(u.core, u).why)
			}
		}
	}
	return held
}

func describe(excess elasticquota.Excess, gang string) string {
	if gang != "" {
		return "PodGroup " + gang + ": " + excess.String()
	}
	return excess.String()
}

// unit is the claims that a quota admits or holds together.
type unit struct {
	namespace, gang string
	pods            []types.UID
	requests        resources.Amounts
	preempts        bool
	// core is set for a member beyond a gang's minimum, which cannot start before those.
	core *unit

	borrows bool
	// why is set once it is held.
	why string
}

func (u *unit) isHeld() bool { return u.why != "" || u.core != nil && u.core.isHeld() }

func (u *unit) isGuaranteed(rules elasticquota.Rules, usage elasticquota.Usage) bool {
	return u.preempts && rules.Guarantees(usage, u.namespace, u.requests)
}

// unitsOf returns the units in the order in which they are served.
func unitsOf(claims []claim) []*unit {
	slices.SortFunc(claims, func(a, b claim) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.arrival, b.arrival))
	})
	var units []*unit
	cores := map[types.NamespacedName]*unit{}
	for _, c := range claims {
		u := &unit{namespace: c.namespace, pods: []types.UID{c.uid}, requests: c.requests, preempts: c.preempts}
		gang := types.NamespacedName{Namespace: c.namespace, Name: c.gang}
		switch core := cores[gang]; {
		case c.gang == "":
		case core == nil:
			u.gang, u.requests, cores[gang] = c.gang, c.whole, u
		case len(core.pods) < c.needed:
			core.pods = append(core.pods, c.uid)
			continue
		default:
			u.core = core
		}
		units = append(units, u)
	}
	return units
}
