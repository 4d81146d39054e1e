package capacity

import (
	"cmp"
	"maps"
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
	// reclaims is false for a pod that cannot take a share back.
	reclaims bool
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
	units := unitsOf(claims)
	// What a namespace's pods ask for within its min is not idle, however late they come.
	spokenFor := running.Clone()
	for _, u := range units {
		if u.core == nil && u.isGuaranteed(rules, spokenFor) {
			spokenFor.Add(u.namespace, u.requests)
		}
	}
	admitted, held := running.Clone(), map[types.UID]string{}
	for _, u := range units {
		owed := spokenFor[u.namespace]
		spokenFor[u.namespace] = admitted[u.namespace]
		if u.why = u.objection(rules, running, spokenFor); u.why == "" {
			admitted.Add(u.namespace, u.requests)
		}
		spokenFor[u.namespace] = larger(owed, admitted[u.namespace])
		for _, uid := range u.pods {
			if u.why != "" {
				held[uid] = u.why
			}
		}
	}
	return held
}

func (u *unit) objection(rules elasticquota.Rules, running, withWaiting elasticquota.Usage) string {
	if u.core != nil && u.core.why != "" {
		return u.core.why
	}
	excesses := rules.Excesses(withWaiting, u.namespace, u.requests)
	if len(excesses) == 0 || u.isGuaranteed(rules, withWaiting) {
		return ""
	}
	if now := rules.Excesses(running, u.namespace, u.requests); len(now) > 0 && !u.isGuaranteed(rules, running) {
		return describe(now[0], u.gang)
	}
	return describe(excesses[0], u.gang) + ", counting the pods that wait for a node"
}

// larger returns the larger amount of each resource.
func larger(a, b resources.Amounts) resources.Amounts {
	both := resources.Amounts{}
	maps.Copy(both, a)
	for name, amount := range b {
		both[name] = max(both[name], amount)
	}
	return both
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
	reclaims        bool
	// core is set for a member beyond a gang's minimum, which cannot start before those.
	core *unit

	// why is set once it is held.
	why string
}

func (u *unit) isGuaranteed(rules elasticquota.Rules, usage elasticquota.Usage) bool {
	return u.reclaims && rules.Guarantees(usage, u.namespace, u.requests)
}

// unitsOf returns the units in the order in which they are served.
func unitsOf(claims []claim) []*unit {
	slices.SortFunc(claims, func(a, b claim) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.arrival, b.arrival))
	})
	var units []*unit
	cores := map[types.NamespacedName]*unit{}
	for _, c := range claims {
		u := &unit{namespace: c.namespace, pods: []types.UID{c.uid}, requests: c.requests, reclaims: c.reclaims}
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
