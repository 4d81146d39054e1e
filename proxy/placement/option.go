package placement

import (
	"cmp"
	"slices"
	"time"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

const (
	// warningTTL is how long one pod's "Unschedulable" turns new pods away.
	warningTTL = 10 * time.Second
	// BindingLag is how long a pod that a target has bound may take to count on its virtual node.
	BindingLag = time.Second
	// slowPatience is how long a target that has stopped answering keeps pods from later tiers.
	slowPatience = 15 * time.Second
)

// option is one place, and all that is known of it for one unit.
type option struct {
	Place
	offering
	tier *Tier
	// order is the index of the tier.
	order  int
	target *Target
	// own is the unit's claim or offer on these nodes, or nil.
	own *Attempt
	// demand is the unit's, as it would be there. conflict has the labels that its selector contradicts.
	demand   *Demand
	conflict string
	estimate estimate

	// objection is that of the first rule that has one. Any rule may have set evicts.
	objection
	// turnedAway is set while the scheduler's refusal of such a pod stands.
	turnedAway        bool
	refusal, longShot Refusal
	stockOut          StockOut
	rejection         Rejection
	line              Line
	// outlook is nil until it is needed.
	outlook *outlook

	// room says that the unit can expect a binding at once. leftToEarlier says that earlier units are
	// about to take the room there, which a candidate of this one could get to first.
	room, leftToEarlier bool
	// inLine says that the unit would ask there, if other units did not.
	inLine bool
}

func (o *option) outOfStock() bool  { return !o.stockOut.At.IsZero() }
func (o *option) rejectsPods() bool { return !o.rejection.Until.IsZero() }

// lacksOnlyRoom reports whether the objection to a place ends when enough room comes free there.
func (o *option) lacksOnlyRoom() bool {
	return (o.Code == reason.PoolTooSmall || o.Code == reason.WouldStartInPart) && o.target.Unavailable == ""
}

// triedLast reports whether a place keeps a unit from no other, whatever room it has.
func (o *option) triedLast() bool {
	return o.rejectsPods() || o.target.LacksClass != ""
}

// weigh works out the options of a unit that has this claim and offer.
func (d *decider) weigh(claim, offer *Attempt) {
	d.options = d.places()
	d.claim, d.offer = d.adjusted(claim), offer
	d.mobility = d.mobilityOf(d.claim, offer)
	for _, o := range d.options {
		d.judge(o)
	}
	d.awaitCheaper()
	d.awaited = d.awaitedTier()
	d.learnFromClaim()
}

// places returns an option for each offering of each target in each tier. None has been judged yet.
func (d *decider) places() (options []*option) {
	tiers := orAnywhere(d.unit.Tiers)
	for i := range d.view.Targets {
		target := &d.view.Targets[i]
		offerings := d.unit.offeringsIn(target)
		for order := range tiers {
			place, ok := tiers[order].placeIn(target.Node)
			if !ok {
				continue
			}
			for _, f := range d.unit.Demand.agreeing(offerings, place, target) {
				place.Pool = f.pool.String()
				options = append(options, &option{Place: place, offering: f, tier: &tiers[order], order: order, target: target})
			}
		}
	}
	slices.SortStableFunc(options, func(a, b *option) int { return cmp.Or(cmp.Compare(a.order, b.order), cmp.Compare(a.Node, b.Node)) })
	return options
}

func (d *decider) judge(o *option) {
	for _, attempt := range []*Attempt{d.offer, d.claim} {
		if attempt != nil && attempt.Nodes() == o.Nodes() {
			o.own = attempt
		}
	}
	o.demand, o.conflict = d.unit.Demand.at(o.Place, o.target)
	o.estimate = estimateOf(o.demand, o.target)
	d.recall(o)
	for _, rule := range rules {
		against := rule(d, o)
		d.recheckBy(against.until)
		o.Reason, o.evicts = cmp.Or(o.Reason, against.Reason), o.evicts || against.evicts
	}
	if o.Given() || o.own != nil {
		return
	}
	if o.room = d.isHeld(o); o.room {
		return
	}
	o.turnedAway = d.heedsScheduler(o)
	if o.estimate.byShare {
		// No other namespace's pod can get to this room first.
		o.room = !o.turnedAway
		return
	}
	spare := o.estimate.spare
	if o.NodeSelector != "" || o.Pool != "" {
		// The pods on their way may be meant for other nodes there. To ask is better than to pass over a tier that has room.
		spare = o.estimate.slots
	}
	// The candidates that wait there get new room first, and a summary often shows it just before they do.
	justBound := d.justBound(o)
	if spare -= o.line.Candidates + justBound; spare > 0 && !o.turnedAway && !o.estimate.full {
		o.room, o.leftToEarlier = spare > o.line.ForRoom, spare <= o.line.ForRoom
	}
	// A candidate that has just been bound may have found more room than the summary shows yet. Or the summary
	// counts it before its chaperon says so, and the room that is left is an earlier unit's.
	contested := o.estimate.slots > 0 && (o.line.Entering > 0 || o.line.Candidates > 0 && o.line.ForRoom > 0)
	o.leftToEarlier = o.leftToEarlier || !o.room && (o.line.Arriving+justBound > 0 || contested)
}

// justBound returns how many candidates have taken room that neither the summary nor the virtual node may show
// as taken yet. The summary may show some of them, so they count only for a moment.
func (d *decider) justBound(o *option) int64 {
	since := slices.MaxFunc([]time.Time{o.target.SummaryAt, d.now.Add(-BindingLag)}, time.Time.Compare)
	count := d.view.BoundSince(o.Nodes(), d.unit.Demand.Kind, since)
	if count > 0 {
		d.recheckBy(d.now.Add(BindingLag))
	}
	return count
}

// recall looks up what is known of an option, and keeps what still holds.
func (d *decider) recall(o *option) {
	nodes, kind := o.Nodes(), d.unit.Demand.Kind
	o.refusal, o.longShot, o.line = d.view.Refusal(nodes, d.unit.Demand.Spec), d.view.LongShot(nodes, kind), d.view.Line(nodes, kind, d.rank)
	if o.refusal.Reason.Given() || o.longShot.Reason.Given() {
		d.learn(Lesson{Kind: RefusalStands, Nodes: nodes, Slots: o.estimate.slots})
	}
	// A unit remembers each stock-out since it was created. If it forgot, it could go back and forth between two
	// targets that take long to fail, and never try a third.
	out := d.view.StockOut(nodes, kind)
	if o.estimate.nodes <= out.Nodes && (out.At.After(d.rank.Created) || d.before(out.At.Add(StockOutTTL))) {
		o.stockOut = out
	}
	if group := d.unit.Group; group != nil && group.Left.Node == o.Node && group.Left.At.After(o.stockOut.At) && d.before(group.Left.At.Add(partPause)) {
		o.stockOut = StockOut{Reason: reason.Reason{Code: reason.GroupGivenUp}, At: group.Left.At, PreemptsBelow: d.unit.Demand.PreemptsBelow()}
	}
	if rejection := d.view.Rejection(o.Node); d.before(rejection.Until) {
		o.rejection = rejection
	}
}

// heedsScheduler reports whether a scheduler's "no" still outweighs the summary.
func (d *decider) heedsScheduler(o *option) bool {
	r := o.refusal
	switch {
	case r.Reason.Code != reason.Unschedulable:
		return false
	case o.estimate.slots > r.Slots:
		return d.before(r.RetryAt)
	default:
		// The summary shows no new room. Only a new pod, which has no candidate to lose, asks again.
		return d.mobility != free || slices.Contains(d.unit.TurnedAway, o.Nodes()) || d.now.Before(r.At.Add(warningTTL))
	}
}

func (d *decider) optionAt(place Place) *option {
	if i := slices.IndexFunc(d.options, func(o *option) bool { return o.Place == place }); i >= 0 {
		return d.options[i]
	}
	return nil
}

// awaitedTier returns the first tier that is worth waiting for, unless it or an earlier one has room.
func (d *decider) awaitedTier() *Tier {
	i := slices.IndexFunc(d.options, d.worthTheWait)
	if i < 0 || slices.ContainsFunc(d.options, d.isHeld) {
		return nil
	}
	first := d.options[i]
	if slices.ContainsFunc(d.options, func(o *option) bool { return o.room && !o.triedLast() && o.order <= first.order+first.tier.Alongside }) {
		return nil
	}
	return first.tier
}

// worthTheWait reports whether a place keeps the unit from later tiers.
func (d *decider) worthTheWait(o *option) bool {
	if o.evicts || o.target.RuledOut.Given() || o.triedLast() {
		return false
	}
	mayGrow := o.tier.Wait && o.target.canGrow() && o.estimate.prospect != byUndeclaredPool && !o.outOfStock()
	if d.claim == nil && o.Code == reason.Unavailable {
		// Slow is not full. A target that has ignored a whole offer has had its chance.
		return d.unit.Tiers != nil && (mayGrow || o.estimate.spare > 0) && !o.refusal.Reason.Given() && d.isSlow(o.target)
	}
	if d.claim != nil && d.mobility != failed && d.mobility != queued {
		return o.tier.Wait && o.Place == d.claim.Place
	}
	// A new leader knows no earlier stock-outs, but the claim shows how far the unit has come.
	if d.claim != nil && !slices.ContainsFunc(d.options, func(at *option) bool { return at.Place == d.claim.Place && at.order <= o.order }) {
		return false
	}
	return mayGrow && !o.Given() && o.own == nil
}

func (d *decider) isSlow(t *Target) bool {
	return t != nil && d.before(t.SlowSince.Add(slowPatience))
}

// isAfterAwaited reports whether an option's tier comes after the one that the unit waits for.
func (d *decider) isAfterAwaited(o *option) bool {
	return d.awaited != nil && slices.ContainsFunc(d.options, func(first *option) bool { return first.tier == d.awaited && first.order < o.order })
}

// mayGoTo reports whether the unit would give up what it has for an option.
func (d *decider) mayGoTo(o *option) bool {
	switch {
	case o.Given(), o.own != nil, d.mobility == committed, d.isAfterAwaited(o):
		return false
	case o.triedLast() && (d.awaited != nil || d.mobility == waiting || d.mobility == queued):
		return false
	case o.room:
		return true
	case d.mobility == waiting, d.awaited != nil && (o.tier != d.awaited || !d.worthTheWait(o)):
		return false
	case d.mobility == queued && !d.mayPreempt(o) && (o.estimate.prospect > byEmptyPool || o.outOfStock() || !o.target.canGrow()):
		return false
	default:
		return d.mayAsk(o)
	}
}

// mayPreempt reports whether a node there runs pods of lower priority, and no pod like this has found that to be no help.
func (d *decider) mayPreempt(o *option) bool {
	tried := o.turnedAway || o.outOfStock() && o.stockOut.PreemptsBelow >= d.unit.Demand.PreemptsBelow() ||
		o.longShot.Reason.Given() && o.longShot.PreemptsBelow >= d.unit.Demand.PreemptsBelow()
	return o.estimate.prospect == byPreemption && !tried
}
