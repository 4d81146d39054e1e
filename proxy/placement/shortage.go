package placement

import (
	"slices"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

// shortage returns why no place that is open to the unit is expected to have a node for it, or "" while one is.
func (d *decider) shortage() reason.Shortage {
	var found []reason.Shortage
	for _, o := range d.options {
		if o.room || o.Code == reason.CheaperAwaited {
			return ""
		}
		if !o.Given() || o.lacksOnlyRoom() {
			found = append(found, d.shortageAt(o))
		}
	}
	if slices.Contains(found, "") {
		// In a stock-out the unit keeps asking, and an order can take the whole timeout to fail. That is no end of it.
		if old := d.unit.Explained; old != nil && old.Shortage == reason.OutOfStock {
			return reason.OutOfStock
		}
		return ""
	}
	for _, worst := range []reason.Shortage{reason.OutOfStock, reason.Full, reason.NoSuchNode} {
		if slices.Contains(found, worst) {
			return worst
		}
	}
	return ""
}

func (d *decider) shortageAt(o *option) reason.Shortage {
	said, asked := o.stockOut.Reason, o.outOfStock()
	if o.own != nil && o.own == d.claim && d.mobility == failed {
		said, asked = d.answerOf(o.own, o), true
	}
	// What keeps out a pod that needs peers or devices does not show in a pool's shape.
	known := o.estimate.prospect <= byFullPool && !o.demand.needsPeers && !o.demand.claimsDevices
	switch {
	case o.Code == reason.PoolTooSmall:
		return reason.Full
	case o.own != nil && !o.own.waitsForNode() && !o.own.isRequested() && !asked:
		return "" // Its scheduler has yet to answer, or is making room.
	case o.target.canGrow() && !asked && !o.Given() && o.estimate.prospect != byUndeclaredPool:
		return ""
	case asked && said.Code != reason.Unschedulable && said.Code != reason.GroupGivenUp:
		return "" // It is not for want of a node.
	case !known && !said.Ordered:
		return reason.NoSuchNode
	case o.estimate.slots > o.line.Candidates && (o.turnedAway || o.own != nil && asked):
		return reason.NoSuchNode // Its scheduler keeps the pod from the room that there is.
	case !o.target.canGrow(), !asked, said.AtLimit:
		return reason.Full
	case said.Autoscaler == "" && o.estimate.prospect != byEmptyPool:
		return reason.Full // Nothing shows that it has an autoscaler.
	default:
		return reason.OutOfStock
	}
}

// hasOrdered reports whether a place's autoscaler has tried to buy a node for such a unit. For a pool that is
// neither declared nor has ever been seen, nothing else tells a stock-out from a pod that fits nowhere.
func (d *decider) hasOrdered(o *option) bool {
	return o.stockOut.Reason.Ordered || d.unit.Explained != nil && d.unit.Explained.At(d.nameOf(o.Place)).Ordered
}
