package placement

import (
	"cmp"
	"slices"
	"time"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

const (
	// partPause is how long a group keeps away from a place that could not grow, and has room for a part of it.
	partPause = time.Hour
	// Where room may come free bit by bit, it asks again after a pause that doubles.
	firstGroupPause, maxGroupPause = time.Minute, 10 * time.Minute
)

// poolsCanHoldAll keeps a group from a place whose pools are known to stop growing before it fits. The
// autoscaler would buy nodes for a part of it, and they would stand idle.
func poolsCanHoldAll(d *decider, o *option) objection {
	if d.unit.Group == nil || o.estimate.scarce == nil || d.mayPreempt(o) || o.own != nil && (d.mobility != failed || o.own.isRequested()) {
		return objection{}
	}
	for _, kind := range slices.Concat(o.estimate.scarce, o.demand.rivals()) {
		e := estimateOfKind(kind, o.target)
		limit, each, known := d.limitFor(kind, o)
		headroom := max(0, int64(limit-e.nodes))
		// A pool that is at its limit buys nothing, and may yet be emptied by others.
		if fit := e.slots + headroom*each; known && fit < kind.count && (headroom > 0 || int64(limit)*each < kind.count) {
			return objection{Reason: reason.Reason{Code: reason.PoolTooSmall, Fit: fit, Total: kind.count}, evicts: true}
		}
	}
	return objection{}
}

// groupWouldStartWhole is for a group that the target's scheduler binds pod by pod. Where no node is to be expected, the
// group waits in the source until there is room for all: a candidate would take the first that comes free, and tie it down.
func groupWouldStartWhole(d *decider, o *option) objection {
	if d.unit.Group == nil || d.unit.Group.isGang() || o.estimate.scarce == nil || d.mayPreempt(o) {
		return objection{}
	}
	against := objection{Reason: reason.Reason{Code: reason.WouldStartInPart, Words: cmp.Or(o.stockOut.Reason, o.estimate.shortfall).String()}, evicts: true}
	exposed := o.estimate.inPart || o.estimate.scarceNodes > 0
	switch {
	case o.own != nil && d.mobility == failed && exposed && !o.own.isRequested():
		return against
	case o.own != nil, !exposed:
		return objection{}
	case !o.target.canGrow(), o.estimate.inPart && d.cannotAddNodes(o):
		return against
	case o.estimate.inPart:
		against.until = o.stockOut.At.Add(partPause)
	default:
		against.until = o.stockOut.At.Add(Doubled(firstGroupPause, o.stockOut.Repeats, maxGroupPause))
	}
	if !d.now.Before(against.until) {
		return objection{}
	}
	return against
}

func (d *decider) cannotAddNodes(o *option) bool {
	return slices.ContainsFunc(o.estimate.scarce, func(kind *Demand) bool {
		limit, _, known := d.limitFor(kind, o)
		return known && limit <= estimateOfKind(kind, o.target).nodes
	})
}
