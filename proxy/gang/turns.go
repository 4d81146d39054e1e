package gang

import (
	"maps"
	"time"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/proxy/placement"
)

// Turns lets one gang at a time assemble in each namespace of a target. Two at once
// could each take half of a quota, give it back, and do the same again. The zero
// value is ready, and is not safe for concurrent use.
type Turns struct {
	current map[podgroup.Ref]turn
}

type turn struct {
	node  string
	until time.Time
}

// Take reports whether a gang may offer its members to a target now.
func (t *Turns) Take(group podgroup.Ref, node string, now time.Time) bool {
	maps.DeleteFunc(t.current, func(_ podgroup.Ref, other turn) bool { return !now.Before(other.until) })
	for ref, other := range t.current {
		if ref.Namespace == group.Namespace && other.node == node {
			return ref == group
		}
	}
	if t.current == nil {
		t.current = map[podgroup.Ref]turn{}
	}
	t.current[group] = turn{node, now.Add(placement.AnswerTimeout)}
	return true
}

// End ends a gang's turn, and reports whether it had one.
func (t *Turns) End(group podgroup.Ref) bool {
	_, had := t.current[group]
	delete(t.current, group)
	return had
}
