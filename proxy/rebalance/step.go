package rebalance

import (
	"slices"
	"time"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

const (
	// longestHold is how long a placeholder keeps room that its pod cannot be moved to, as for its budget.
	longestHold = 15 * time.Minute
	// longestWait bounds its wait for room, and longestInLine that behind other pods.
	longestWait, longestInLine = time.Hour, time.Minute
	// heirPatience is how long it keeps that for a replacement which has not come, once the pod has gone.
	heirPatience = 2 * time.Minute
)

// step is what to do about a placeholder.
type step int

const (
	keep step = iota
	// giveUp deletes it, as nothing will come of it.
	giveUp
	// evict ends its pod.
	evict
	// handOver deletes it, for the replacement that waits.
	handOver
)

// standing is all that bears on a placeholder.
type standing struct {
	// heldFor is how long it has been bound. It is negative until then, and awaits is what it waits for.
	age, heldFor time.Duration
	awaits       reason.Awaits
	// leaving says that its pod is being deleted or has gone, and goneFor for how long it has been gone.
	leaving bool
	goneFor time.Duration
	// wanted says that its pod may still move, and would gain where the placeholder is.
	wanted bool
	// heirWaits says that the pod's owner has a pod with no place, and clear that no other pod of its owner or policy is on the move.
	heirWaits, clear bool
}

// hopeless are the waits in which no node is on its way. A later placeholder asks again.
var hopeless = []reason.Awaits{reason.AnyTarget, reason.Unplaceable, reason.NoTarget, reason.Capped, reason.Exhausted}

func (s standing) next() step {
	secured := s.heldFor >= 0
	switch {
	case secured && s.leaving && s.heirWaits:
		return handOver
	case secured && s.leaving && s.goneFor < heirPatience:
		return keep
	case s.leaving, !s.wanted, s.heldFor > longestHold, !secured && slices.Contains(hopeless, s.awaits):
		return giveUp
	case !secured && s.age > longestWait, !secured && s.awaits == reason.InLine && s.age > longestInLine:
		return giveUp
	case secured && s.clear:
		return evict
	default:
		return keep
	}
}
