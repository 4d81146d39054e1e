package dispatch

import (
	"slices"
	"time"

	"outrigger.dev/outrigger/proxy/state"
	"outrigger.dev/outrigger/proxy/virtualnode"
)

// A drain cordons a node and evicts its pods at once. Their delegates are stopped only when the
// candidates there are gone, or one of those would take the room.
const (
	longestStopDelay = 10 * time.Second
	stopDelayPoll    = 100 * time.Millisecond
)

// delaysStops reports whether the target's delegates are to run a moment longer.
func (d *Dispatcher) delaysStops(l *lane, now time.Time) bool {
	// A lister's only error is "not found".
	node, _ := d.nodes.Get(l.session.Node)
	// Its own taint is always there.
	plain := node == nil || !node.Spec.Unschedulable && len(node.Spec.Taints) <= 1
	leaving := !plain && slices.ContainsFunc(d.State.AwaitedAt(node.Name), func(entry *state.Entry) bool {
		return entry.Claim.Node == node.Name && virtualnode.Cordoned(node, entry.Pod) != ""
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	if !leaving {
		l.stopsDelayedAt = time.Time{}
	} else if l.stopsDelayedAt.IsZero() {
		l.stopsDelayedAt = now
	}
	return leaving && now.Sub(l.stopsDelayedAt) < longestStopDelay
}
