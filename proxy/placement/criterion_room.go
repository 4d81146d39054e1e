package placement

import "math"

// hasRoom prefers a place where the unit can run now.
func hasRoom(_ *decider, o *option) int64 {
	return costIf(!o.room)
}

// evictsNobody prefers room that is free to a share that must be taken back.
func evictsNobody(_ *decider, o *option) int64 {
	return costIf(o.room && o.estimate.byShare)
}

// canMakeRoom prefers a target that can add a node or preempt to one that is only asked in case its summary is wrong.
func canMakeRoom(d *decider, o *option) int64 {
	return costIf(!o.room && !o.target.canGrow() && !d.mayPreempt(o))
}

// inStock prefers a place that has not failed to add such a node, and then the one that failed longest ago.
func inStock(d *decider, o *option) int64 {
	if o.room || !o.outOfStock() || d.mayPreempt(o) || d.unit.Tiers == nil && d.isHinted(o) {
		return 0
	}
	return o.stockOut.At.UnixNano()
}

// likelyToGrow orders the places with no room by how they might come to have some.
func likelyToGrow(d *decider, o *option) int64 {
	switch {
	case o.room, o.estimate.spare > o.line.Candidates && !o.turnedAway:
		return -1 // Its virtual node has yet to show the room that its summary does.
	case o.estimate.prospect == byPreemption && !d.mayPreempt(o):
		return int64(byFullPool)
	default:
		return int64(o.estimate.prospect)
	}
}

// leastImportantVictims has a pod that must preempt do so where the priority is lowest.
func leastImportantVictims(d *decider, o *option) int64 {
	if o.room || !d.mayPreempt(o) {
		return math.MaxInt64
	}
	return int64(o.estimate.victims)
}
