package placement

import (
	"slices"
	"time"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

// Started is a group of which a pod has been bound. Its other pods can go only there.
type Started struct {
	Kind, Name string
	// Node is the virtual node, and Since when the first of its running pods was bound.
	Node  string
	Since time.Time
	// Pool is that of its running pods' Place.
	Pool string
	// Spared is why its running pods must not be ended for the unit's pod, or "".
	Spared reason.Sparing
}

// NeedsPod reports whether the group holds what it has in vain until the pod starts. The group may be nil.
func (s *Started) NeedsPod() bool {
	return s != nil && s.Spared != reason.HasMinimum
}

// identity takes nil for no group.
func (s *Started) identity() []string {
	if s == nil {
		return nil
	}
	return []string{s.Kind, s.Name, string(s.Spared)}
}

// noteJoining reports whether this is the first look at a pod since its group has started.
func (d *decider) noteJoining() (first bool) {
	history := &d.next.History
	if first = d.unit.Joins != nil && history.JoinedAt.IsZero(); first {
		history.JoinedAt = d.now
	}
	if !d.unit.Joins.NeedsPod() || d.unit.Joins.Spared == reason.HeldByPolicy {
		history.NeededSince = time.Time{}
	} else if first || history.NeededSince.IsZero() {
		history.NeededSince = d.now
	}
	return first
}

// callOffRecall keeps a candidate that was to leave with its group, when another member was bound first.
func (d *decider) callOffRecall(pod Member) bool {
	if claim := pod.Claim; claim == nil || !claim.Revocable || claim.Node != d.unit.Joins.Node {
		return false
	}
	d.next.Keep, d.next.RecheckAt = []Member{pod}, d.now
	return true
}

// giveUpOnGroup reports whether the pod's group has held its room for too long without being whole.
func (d *decider) giveUpOnGroup(pod Member) bool {
	group := d.unit.Joins
	if group == nil || group.Spared != "" || pod.Claim != nil && pod.Claim.bound() || d.before(d.groupEndsAt()) {
		return false
	}
	d.next.GiveUp, d.next.RecheckAt = true, d.now
	return true
}

// groupEndsAt goes by the pod's claim where it can, as that outlasts a leader.
func (d *decider) groupEndsAt() time.Time {
	group, timeout := d.unit.Joins, AnswerTimeout
	if t := d.target(group.Node); t != nil {
		timeout = t.Timeout
	}
	needed := d.next.History.NeededSince
	at, allAlong := needed.Add(timeout), needed.Equal(d.next.History.JoinedAt)
	if claim := d.unit.Members[0].Claim; allAlong && claim != nil && claim.Node == group.Node && claim.Deadline.Before(at) {
		at = claim.Deadline
	}
	// A target needs a moment to bind a pod that a new leader has just released.
	return slices.MaxFunc([]time.Time{at, group.Since.Add(timeout), needed.Add(min(timeout, settling))}, time.Time.Compare)
}

// endSurvivors takes the group's candidates back first, or they would get the room that the others free.
func (d *decider) endSurvivors() {
	group := d.unit.Group
	d.next.Recall = d.membersWhere(func(m Member) bool { return m.Claim != nil || m.Offer != nil })
	d.next.DropRecord, d.next.EndTurn, d.next.Explanation = group.Record != nil, true, d.explanation(reason.Survivors)
	// A target that does not answer cannot bind them either.
	if !slices.ContainsFunc(d.next.Recall, func(m Member) bool { return m.Claim == nil || d.available(m.Claim.Node) }) {
		d.next.End = group.Survivors
	}
}

// explainDeparture tells a group that waits for its new pods why the old ones were ended.
func (d *decider) explainDeparture() {
	if left := d.unit.Group.Left; left.Node != "" && d.before(left.At.Add(partPause)) {
		d.next.Explanation.Add(d.nameOf(Place{Node: left.Node}), reason.Reason{Code: reason.GroupGivenUp})
	}
}
