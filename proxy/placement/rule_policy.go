package placement

import (
	"slices"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

// tierIsOpen applies the caps, the shares and the strategy of the unit's policies.
func tierIsOpen(_ *decider, o *option) objection {
	return objection{Reason: o.tier.Closed, evicts: o.tier.Closed.Given()}
}

// membersMayGo does the same for the pods of a group that another policy chooses.
func membersMayGo(d *decider, o *option) objection {
	members := d.unit.Members
	if group := d.unit.Group; group != nil {
		for _, tiers := range group.AbsentTiers {
			members = append(slices.Clip(members), Member{OwnTiers: tiers})
		}
	}
	for i := range members {
		if _, closed := members[i].ownTierAt(o.Node); closed.Given() {
			return objection{Reason: closed, evicts: true}
		}
	}
	return objection{}
}

// fleetCapsAllow applies the caps that the platform has set on the whole fleet.
func fleetCapsAllow(d *decider, _ *option) objection {
	if !d.unit.Limits.reached() {
		return objection{}
	}
	return objection{Reason: d.unit.Limits.Nearest, evicts: true}
}

// IsKeptFrom reports whether a policy, of the platform or its own, keeps a unit from a target.
func (u *Unit) IsKeptFrom(target *Target) bool {
	open := slices.ContainsFunc(orAnywhere(u.Tiers), func(tier Tier) bool {
		_, has := tier.placeIn(target.Node)
		return has && !tier.Closed.Given()
	})
	affordable := slices.ContainsFunc(u.offeringsIn(target), func(f offering) bool { return !u.overCap(&f).Given() })
	return !open || !affordable || u.Limits.reached() || target.Barred.Code == reason.KeptForOthers
}
