package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// QuietPeriod is how long a pod may be on the move with no word of it.
const QuietPeriod = 2 * time.Second

// explain says why the unit waits. Best is the place that it is being offered to, or nil. The
// explanation changes only when the facts do, because each change is a write to every member.
func (d *decider) explain(best *option, yields bool) {
	if !d.unit.Rehearsed && d.keepsQuiet(best != nil || yields) {
		return
	}
	awaits, focus := d.awaits(best, yields)
	e := d.explanation(awaits)
	if e.Line = d.unit.Demand.Kind.String(); focus.Node != "" {
		e.Place = d.nameOf(focus)
	}
	if awaits == reason.ScaleUp || awaits == reason.InTarget {
		e.Until = metav1.NewTime(d.claim.Deadline.Truncate(time.Second))
	}
	if awaits == reason.Cheaper {
		e.Until = metav1.NewTime(d.rank.Created.Add(d.unit.Budget.Patience))
	}
	if awaits != reason.InLine {
		e.Shortage = d.shortage()
	}
	for i := range d.unit.Tiers {
		tier := &d.unit.Tiers[i]
		e.Policy = cmp.Or(e.Policy, tier.Policy)
		if tier.Name != "" && !slices.Contains(e.EmptyTiers, tier.Name) && !slices.ContainsFunc(d.options, func(o *option) bool { return o.Tier == tier.Name }) {
			e.EmptyTiers = append(e.EmptyTiers, tier.Name)
		}
	}
	if first := d.optionAt(focus); first != nil {
		e.Add(d.nameOf(focus), d.reasonOf(first))
	}
	for _, o := range d.options {
		if o.target.Barred.Code == reason.KeptForOthers && o.Place != focus {
			e.Add(reason.Place{Target: "others"}, o.target.Barred) // Their names are other teams' business.
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(o.target.OwnLabels)) {
			if e.NotOnNodes.Key == "" && o.demand.needs(key, o.target.OwnLabels[key]) {
				e.NotOnNodes = reason.TargetLabel{Target: o.target.Name, Key: key}
			}
		}
		if o.Place != focus {
			e.Add(d.nameOf(o.Place), d.reasonOf(o))
		}
	}
	if !d.stillHolds(d.unit.Explained, e) {
		d.next.Explanation = e
	}
}

// stillHolds reports whether what a unit in line was last told, which may be nil, is true enough. Thousands
// may be in line, and the answers that they wait on change all the time.
func (d *decider) stillHolds(old, e *reason.Explanation) bool {
	switch limits := d.unit.Limits; {
	case old == nil, e.Awaits != reason.InLine:
		return false
	case old.Awaits == reason.Capped:
		// Earlier pods will take what has come free under the cap.
		sameCap := slices.ContainsFunc(old.Answers, func(a reason.Answer) bool { return a.Reason == limits.Nearest })
		return sameCap && d.options[0].line.OwnUnplaced >= limits.Headroom
	default:
		return old.Awaits == reason.InLine && !old.OutdatedBy(e)
	}
}

func (d *decider) explanation(awaits reason.Awaits) *reason.Explanation {
	e := &reason.Explanation{Awaits: awaits, ClusterPolicy: d.unit.Limits.Policy}
	if d.unit.Group != nil {
		e.Group = &reason.Group{Kind: d.unit.Group.Kind, Name: d.unit.Group.Name}
		if d.speaker != nil {
			e.Group.Member = d.speaker.Pod.Name
		}
	}
	if group := d.unit.Joins; group != nil {
		e.Group = &reason.Group{Kind: group.Kind, Name: group.Name, RunsIn: d.nameOf(Place{Node: group.Node}).Target, Spared: group.Spared}
		if group.Spared == "" {
			e.Group.EndsAt = metav1.NewTime(d.groupEndsAt().Truncate(time.Second))
		}
	}
	return e
}

// keepsQuiet reports true while an answer is expected at any moment. Each retry would otherwise
// rewrite the pod several times, and blot out the cause.
func (d *decider) keepsQuiet(moves bool) bool {
	claim, history := d.claim, &d.next.History
	if claim != nil && d.unit.Explained != nil && d.isSlow(d.target(claim.Node)) {
		return true
	}
	settling := claim != nil && (claim.Withdrawn || claim.Answer.Phase != v1alpha1.ChaperonWaiting)
	if !moves && d.offer == nil && !settling {
		history.MovingSince = time.Time{}
		return false
	}
	if history.MovingSince.IsZero() {
		history.MovingSince = d.now
	}
	return d.before(history.MovingSince.Add(QuietPeriod))
}

// awaits returns what the unit waits for, and the place that this is about.
func (d *decider) awaits(best *option, yields bool) (reason.Awaits, Place) {
	claim, predecessor := d.claim, d.unit.Members[0].Predecessor
	switch {
	case claim != nil:
		return d.awaitsAt(claim, best != nil || yields), claim.Place
	case len(d.view.Targets) == 0:
		return reason.AnyTarget, Place{}
	case best != nil:
		return reason.Offered, best.Place
	case d.offer != nil:
		return reason.Offered, d.offer.Place
	case d.unit.Group == nil && predecessor != "":
		return reason.Predecessor, Place{Node: predecessor}
	case slices.ContainsFunc(d.options, func(o *option) bool { return o.inLine || o.leftToEarlier }):
		return reason.InLine, Place{}
	case d.passesOverDearer():
		return reason.Cheaper, Place{}
	case slices.ContainsFunc(d.options, func(o *option) bool { return o.IsCap() }):
		return reason.Capped, Place{}
	default:
		return reason.NoTarget, Place{}
	}
}

func (d *decider) passesOverDearer() bool {
	return slices.ContainsFunc(d.options, func(o *option) bool { return o.Code == reason.CheaperAwaited })
}

func (d *decider) awaitsAt(claim *Attempt, moves bool) reason.Awaits {
	switch o := d.optionAt(claim.Place); {
	case !d.available(claim.Node):
		return reason.UnreachableTarget
	case !d.mayStay():
		return reason.Leaving
	case moves, d.offer != nil, claim.Withdrawn:
		return reason.Moving
	case (d.mobility == failed || d.mobility == queued) && d.passesOverDearer():
		return reason.Cheaper
	case d.mobility == failed, d.mobility == queued:
		return reason.Exhausted
	case claim.waitsForNode() && (o.estimate.slots <= o.line.Candidates || o.demand.claimsDevices || claim.Answer.ScaleUp != nil):
		// Otherwise it has room, and the pod may lack something else, such as a volume.
		return reason.ScaleUp
	case claim.Answer.Phase == v1alpha1.ChaperonWaiting:
		return reason.InTarget
	default:
		return reason.Offered
	}
}

// reasonOf returns why the unit is not in a place. What the target has said counts for more than its summary.
func (d *decider) reasonOf(o *option) reason.Reason {
	switch {
	case o.Given():
		return o.Reason
	case o.own != nil:
		return d.answerOf(o.own, o)
	case o.turnedAway, !o.room && o.refusal.Reason.Given() && o.refusal.Reason.Code != reason.Unschedulable:
		return o.refusal.Reason // A refusal by admission holds until the target says otherwise.
	case o.target.LacksClass != "":
		return reason.Reason{Code: reason.NoStorageClass, Name: o.target.LacksClass}
	case o.rejectsPods():
		return reason.Reason{Code: reason.RejectsPods, Words: o.rejection.Words}
	case o.room && d.isAfterAwaited(o):
		return reason.Reason{Code: reason.LaterTier, Name: d.awaited.Name}
	case o.room:
		return reason.Reason{Code: reason.MayHaveRoom}
	default:
		return cmp.Or(o.stockOut.Reason, o.longShot.Reason, o.estimate.shortfall, reason.Reason{Code: reason.RoomTaken})
	}
}

func (d *decider) nameOf(place Place) reason.Place {
	name := reason.Place{Target: place.Node, Tier: cmp.Or(place.Tier, place.ClusterTier)}
	if t := d.target(place.Node); t != nil {
		name.Target = t.Name
	}
	if place.Pool != "" {
		if name.Pool = place.Pool; d.optionAt(place) != nil {
			name.Pool = d.optionAt(place).title
		}
	}
	return name
}
