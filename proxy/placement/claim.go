package placement

import (
	"cmp"
	"time"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

const (
	// preemptionAllowance is the least time that victims get to stop.
	preemptionAllowance = 5 * time.Minute
	// takingStock is how long a new leader leaves failed candidates in place, to learn of every stock-out from them first.
	takingStock = 2 * time.Second
	// orderSettles is how long after an order a cloud that has no stock has usually said so.
	orderSettles = 45 * time.Second
)

// mobility says for what a unit may leave the place where it is.
type mobility int

const (
	// free units are offered nowhere.
	free mobility = iota
	// committed units stay where they are: an answer is due, or moving is unsafe.
	committed
	// waiting units wait for new nodes, and leave only for room.
	waiting
	// queued units are past their deadline in the target's own queue. They leave only for something better.
	queued
	// failed units have waited in vain, and leave for any target that is worth asking.
	failed
)

// mobilityOf judges the unit's claim and offer.
func (d *decider) mobilityOf(claim, offer *Attempt) mobility {
	switch {
	case offer != nil && d.available(offer.Node):
		return committed
	case claim == nil && (d.unit.Group != nil || d.unit.Members[0].Predecessor == ""):
		return free
	case claim == nil, claim.Withdrawn, !d.available(claim.Node):
		return committed
	case claim.Answer.Phase == v1alpha1.ChaperonHeld && !d.before(claim.Since.Add(AnswerTimeout)):
		return failed
	case claim.Answer.Phase != v1alpha1.ChaperonWaiting:
		return committed
	}
	switch inTime := d.before(claim.Deadline); {
	case !inTime && claim.Answer.Reason == v1alpha1.ReasonGated:
		return queued
	case !inTime, claim.autoscalerSays(v1alpha1.ScaleUpCannot):
		return failed
	case claim.waitsForNode():
		return waiting
	default:
		return committed // Victims are being evicted for it, or it has a place in a queue.
	}
}

// adjusted returns a claim with the times and the tier by which it is judged. The claim may be nil.
func (d *decider) adjusted(stored *Attempt) *Attempt {
	history := &d.next.History
	if stored == nil || stored.Answer.Reason != v1alpha1.ReasonPreempting {
		history.PreemptsUntil = time.Time{}
	} else if history.PreemptsUntil.IsZero() {
		history.PreemptsUntil = d.now.Add(preemptionAllowance)
	}
	if !stored.autoscalerSays(v1alpha1.ScaleUpScaling) {
		history.ScalingSince = time.Time{}
	} else if history.ScalingSince.IsZero() {
		history.ScalingSince = d.now
	}
	if stored == nil {
		return nil
	}
	claim := *stored
	claim.Place = d.currentPlace(claim.Place)
	// A candidate may have waited for hours when its autoscaler tries again. That order gets the whole time.
	if claim.autoscalerSays(v1alpha1.ScaleUpCannot) {
		history.ToldCannot = claim.Deadline
	} else if o := d.optionAt(claim.Place); o != nil && history.ToldCannot.Equal(claim.Deadline) && !history.ScalingSince.IsZero() {
		claim.Deadline = history.ScalingSince.Add(o.target.Timeout)
	}
	if o := d.optionAt(claim.Place); o != nil && !history.ScalingSince.IsZero() {
		claim.Deadline = claim.Deadline.Add(d.timeoutAt(o) - o.target.Timeout)
	}
	// A pod that left while its victims were stopping would go on to have victims in a second target.
	if history.PreemptsUntil.After(claim.Deadline) {
		claim.Deadline = history.PreemptsUntil
	}
	// The time for which a claim lay unreleased, as while no proxy ran, does not count against the target's scheduler.
	if claim.Chaperon != "" && !claim.Released && history.Unreleased != claim.Chaperon {
		history.Unreleased, history.UnreleasedAt = claim.Chaperon, d.now
	}
	if claim.Chaperon != "" && history.Unreleased == claim.Chaperon {
		claim.Since = history.UnreleasedAt
	}
	return &claim
}

// currentPlace lets a candidate stay where it is when a policy comes or goes, or its tier is renamed.
func (d *decider) currentPlace(claimed Place) Place {
	var alike, renamed Place
	for _, o := range d.options {
		switch {
		case o.Place == claimed:
			return claimed
		case o.Nodes() != claimed.Nodes():
		case o.ClusterTier == claimed.ClusterTier:
			alike = cmp.Or(alike, o.Place)
		default:
			renamed = cmp.Or(renamed, o.Place)
		}
	}
	return cmp.Or(alike, renamed, claimed)
}

// mayStay reports whether the unit's candidate is in a place that is still open to it.
func (d *decider) mayStay() bool {
	o := d.optionAt(d.claim.Place)
	return o != nil && !o.evicts
}

// learnFromClaim notes what the unit's own candidate shows of its target.
func (d *decider) learnFromClaim() {
	claim, history := d.claim, &d.next.History
	roomSince := cmp.Or(history.RoomSince, d.now)
	if history.RoomSince = (time.Time{}); claim == nil {
		return
	}
	if claim.Answer.Phase == v1alpha1.ChaperonWaiting {
		history.WaitedAt = claim.Nodes()
	}
	o := d.optionAt(claim.Place)
	if o == nil {
		return
	}
	if claim.waitsForNode() && o.estimate.slots > 0 {
		history.RoomSince = roomSince
	}
	d.learnLimit(o)
	lesson := Lesson{Nodes: claim.Nodes(), Reason: d.answerOf(claim, o)}
	switch {
	case d.mobility == failed && claim.Answer.Phase == v1alpha1.ChaperonWaiting:
		lesson.Kind, lesson.Count, lesson.AskedAt = OutOfStock, o.estimate.nodes, claim.Since
		d.learnFailure(o, &lesson)
		d.learn(lesson)
	case d.mobility == failed && !history.FailedClaim.Equal(claim.Since):
		// Only once: a scheduler may pass over this one pod, and serve all others.
		if lesson.Kind, history.FailedClaim = Declined, claim.Since; lesson.Reason.Code == reason.NoScheduler {
			lesson.Kind = SchedulerSilent
		}
		d.learn(lesson)
	case d.mobility == waiting && o.outOfStock() && !history.ScalingSince.IsZero() && !history.ScalingSince.Before(o.stockOut.At) && !d.before(history.ScalingSince.Add(orderSettles)):
		lesson.Kind = InStock
		d.learn(lesson)
	}
}

// answerOf returns a target's answer to an attempt.
func (d *decider) answerOf(attempt *Attempt, o *option) reason.Reason {
	answer := &attempt.Answer
	r := reason.Reason{Code: reason.Unschedulable, Words: answer.Message}
	switch {
	case answer.Phase == v1alpha1.ChaperonHeld && answer.Message == "" && attempt.overdue(d.now):
		return reason.Reason{Code: reason.NoScheduler, Name: o.demand.SchedulerName()}
	case answer.Message == "":
		return reason.Reason{Code: reason.NoAnswer}
	case answer.Phase != v1alpha1.ChaperonWaiting:
		return reason.Reason{Code: reason.Refused, Words: answer.Message}
	case answer.Reason == v1alpha1.ReasonGated:
		r.Code = reason.Queued
	case answer.NominatedNodeName != "":
		r.Code, r.Name = reason.Preempting, answer.NominatedNodeName
	case answer.ScaleUp != nil:
		r.Autoscaler, r.AtLimit = answer.ScaleUp.Message, answer.ScaleUp.AtLimit
		r.Ordered = attempt.autoscalerSays(v1alpha1.ScaleUpScaling) || d.hasOrdered(o)
	}
	r.TimedOut = !d.now.Before(attempt.Deadline)
	return r
}
