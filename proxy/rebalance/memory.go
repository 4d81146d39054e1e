package rebalance

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
)

const (
	// An owner's pods are left alone for a pause that doubles: a short one after a placeholder has found no room, and a long one
	// after a pod was disturbed for nothing.
	firstRetry, longestRetry = 30 * time.Second, 2 * time.Minute
	firstRest, longestRest   = time.Hour, 24 * time.Hour
	// longestMove is how long a pod that does not go, or a replacement that is not Ready, keeps the policy's other owners waiting.
	longestMove = 15 * time.Minute
	// maxPlaceholders bounds those of one policy.
	maxPlaceholders = 8
)

// memory paces the moves of one policy. A new leader starts without it, and finds what is under way from the placeholders.
type memory struct {
	searchedAt time.Time
	// underWay is nil between moves.
	underWay *move
	pauses   map[types.UID]pause
	// made holds when each placeholder that the cache does not show yet was created, by its name.
	made map[string]time.Time
	// The last move ended at endedAt. Its room took securing to get, and its replacement starting to be Ready.
	endedAt            time.Time
	securing, starting time.Duration
}

// move is a pod that has been evicted.
type move struct {
	*placeholder.Record
	to placement.Nodes
	// elders are its owner's pods that were bound by then. Any other may be its replacement.
	elders sets.Set[types.UID]
	// goneAt is zero while the pod is being deleted.
	since, goneAt time.Time
}

type pause struct {
	until          time.Time
	retries, rests int
}

func newMemory() *memory {
	return &memory{pauses: map[types.UID]pause{}, made: map[string]time.Time{}}
}

func (m *memory) retryLater(owner types.UID, now time.Time) {
	p := m.pauses[owner]
	if until := now.Add(placement.Doubled(firstRetry, p.retries, longestRetry)); until.After(p.until) {
		m.pauses[owner] = pause{until, p.retries + 1, p.rests}
	}
}

func (m *memory) rest(owner types.UID, now time.Time) {
	rests := m.pauses[owner].rests
	m.pauses[owner], m.endedAt = pause{until: now.Add(placement.Doubled(firstRest, rests, longestRest)), rests: rests + 1}, time.Time{}
}

// end takes whether the replacement got the room that was held for it.
func (m *memory) end(arrived bool, now time.Time) {
	owner := m.underWay.Owner
	if arrived {
		delete(m.pauses, owner)
		m.endedAt, m.starting = now, now.Sub(m.underWay.since)
	} else {
		m.rest(owner, now)
	}
	m.underWay, m.searchedAt = nil, time.Time{}
}

// width returns how many placeholders the policy may have. One finds out whether there is stock. Once there is, and nodes take
// longer than moves, more are asked for at once: as many as can be used in the time that the next would take.
func (m *memory) width(now time.Time) int {
	if now.Sub(m.endedAt) > m.securing+time.Minute {
		return 1
	}
	return min(maxPlaceholders, max(1, int(m.securing/max(m.starting, time.Second))))
}

func (m *memory) prune(now time.Time) {
	maps.DeleteFunc(m.pauses, func(_ types.UID, p pause) bool { return now.Sub(p.until) > longestRest })
	maps.DeleteFunc(m.made, func(_ string, at time.Time) bool { return now.Sub(at) > time.Minute })
}

// rests reports whether one of an owner's pods has lately been disturbed for nothing.
func (m *memory) rests(owner types.UID, now time.Time) bool {
	return m.pauses[owner].until.Sub(now) > longestRetry
}
