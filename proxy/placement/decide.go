// Package placement decides which target a unit of pods is offered to, and when it gives up on one.
// Decide is its one question: it changes nothing, does no I/O and reads no clock.
package placement

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// rules say whether a unit may go to a place. The first objection is the one that is shown.
var rules = []rule{
	matchesConstraints,
	tierIsOpen,
	targetIsPermitted,
	selectorsAgree,
	clusterLabelsMatch,
	membersMayGo,
	fleetCapsAllow,
	poolsCanHoldAll,
	groupWouldStartWhole,
	roomIsNotReserved,
	targetIsAvailable,
	hasModel,
	resourcesCanBeRenamed,
	priceIsAllowed,
	moveGains,
	schedulerAnswers,
	admissionAllows,
}

// criteria say which place is better. Each breaks the ties of those before it.
var criteria = []struct {
	name reason.Criterion
	cost criterion
}{
	{reason.HasStorageClass, hasStorageClass},
	{reason.StartsPods, startsPods},
	{reason.HasRoom, hasRoom},
	{reason.HeldRoom, heldRoom},
	{reason.LeftFor, leftFor},
	{reason.CanMakeRoom, canMakeRoom},
	{reason.InStock, inStock},
	{reason.EarlierTier, earlierTier},
	{reason.Hinted, hinted},
	{reason.EvictsNobody, evictsNobody},
	{reason.WaitedThere, waitedThere},
	{reason.HasPool, hasPool},
	{reason.NotLatelyFailed, notLatelyFailed},
	{reason.BetterModel, betterModel},
	{reason.Cheapest, cheaper},
	{reason.Soonest, soonest},
	{reason.LikelyToGrow, likelyToGrow},
	{reason.LeastVictims, leastImportantVictims},
	{reason.HighestScore, highestScore},
	{reason.ByLot, byLot},
}

// A rule returns the zero value if it has nothing against the option.
type rule func(*decider, *option) objection

// objection is why a unit is not offered to a place.
type objection struct {
	reason.Reason
	// evicts says that a candidate which is there must leave too.
	evicts bool
	// until is when time alone lifts the objection, or zero.
	until time.Time
}

// A criterion returns the option's cost. Less is better.
type criterion func(*decider, *option) int64

func costIf(worse bool) int64 {
	if worse {
		return 1
	}
	return 0
}

// Decide returns the next step for a unit.
func Decide(unit *Unit, view *View, now time.Time) Decision {
	d := &decider{unit: unit, view: view, now: now, rank: RankOf(unit.Members[0].Pod), next: Decision{History: unit.History}}
	if unit.Group == nil {
		d.speaker = &unit.Members[0]
	}
	d.next.History.FirstLook = cmp.Or(unit.History.FirstLook, now)
	switch {
	case unit.Problem != "":
		d.reject()
	case unit.Group != nil:
		d.placeGroup()
	default:
		d.placePod()
	}
	return d.next
}

// decider holds the workings of one call of Decide.
type decider struct {
	unit *Unit
	view *View
	now  time.Time
	rank Rank

	// claim and offer are the whole unit's. Either may be nil.
	claim, offer *Attempt
	// speaker is the member whose answer stands for all.
	speaker  *Member
	mobility mobility
	// options are in the order of their tiers, and then of their names.
	options []*option
	// awaited is the tier that must fail before later ones count, or nil.
	awaited *Tier
	// contenders are the options that the criteria have not told apart yet, and scores upstream's for them.
	contenders []*option
	scores     map[string]int64

	next Decision
}

// choose returns the place to go to, or nil to stay.
func (d *decider) choose() *option {
	if d.mobility == failed && d.before(d.next.History.FirstLook.Add(takingStock)) {
		return nil
	}
	d.contenders = slices.DeleteFunc(slices.Clone(d.options), func(o *option) bool { return !d.mayGoTo(o) })
	if len(d.contenders) == 0 {
		return nil
	}
	var because reason.Criterion
	for _, criterion := range criteria {
		if len(d.contenders) == 1 {
			break
		}
		cost, before := criterion.cost, len(d.contenders)
		least := cost(d, slices.MinFunc(d.contenders, func(a, b *option) int { return cmp.Compare(cost(d, a), cost(d, b)) }))
		d.contenders = slices.DeleteFunc(d.contenders, func(o *option) bool { return cost(d, o) > least })
		// A place with no such pool was never a rival worth naming.
		if len(d.contenders) < before && (because == "" || criterion.name != reason.HasPool) {
			because = criterion.name
		}
	}
	// Pods that wait all break a last tie by name, so that they share new nodes.
	best := d.contenders[0]
	if !best.room && !d.unit.Joins.NeedsPod() && (best.leftToEarlier || d.hasEnoughAsking(best)) {
		best.inLine = true
		return nil
	}
	if d.unit.Rehearsed {
		d.next.Choice = d.choiceOf(best, because)
	}
	d.recheckBy(d.now.Add(AnswerTimeout))
	return best
}

// placePod offers a lone pod to a better place, if there is one, and rules on the claim that it has.
func (d *decider) placePod() {
	pod := d.unit.Members[0]
	d.next.History.Reservation = nil // Its group, if it has one, has started.
	// A recall after the first look is for a cause of the pod's own.
	if d.noteJoining() && d.callOffRecall(pod) || d.retractLapsedOffer(pod) || d.giveUpOnGroup(pod) || d.awaitsHandover(pod) {
		return
	}
	d.weigh(pod.Claim, pod.Offer)
	best := d.choose()
	yields := best == nil && d.mustYield()
	if claim := d.claim; claim != nil && !claim.Withdrawn && d.target(claim.Node) != nil {
		if yields || !d.mayStay() {
			d.next.Recall = []Member{pod}
		} else if !claim.Released {
			d.next.Release = []Member{pod}
		}
	}
	if best != nil {
		d.next.Offers = []Offer{d.offerOf(pod, best)}
	}
	if best != nil && best.room && !d.unit.Rehearsed {
		// Most pods end here. They are bound within moments, and need no message.
		kind := d.unit.Demand.Kind
		d.next.Position = &Position{Kind: kind, Class: shapeOf(kind, best.Nodes()), At: best.Nodes(), Arriving: true}
		return
	}
	d.takePosition(best, yields)
	d.explain(best, yields)
}

// retractLapsedOffer takes back an offer that will never be answered. One to a target that is merely
// unavailable stays until there is a better place.
func (d *decider) retractLapsedOffer(pod Member) bool {
	offer := pod.Offer
	if offer == nil {
		return false
	}
	if t := d.target(offer.Node); t != nil && !t.Draining && !offer.overdue(d.now) {
		d.recheckBy(offer.Since.Add(AnswerTimeout))
		return false
	}
	if offer.Answer.Phase == "" {
		d.learn(Lesson{Kind: Declined, Nodes: offer.Nodes(), Reason: reason.Reason{Code: reason.OfferIgnored}})
	}
	// The offer may be claimed before it is taken back, so the rest needs a new look.
	d.next.Retract, d.next.RecheckAt = []Member{pod}, d.now
	return true
}

// reject says why a unit can go nowhere, and takes back its pods that are held.
func (d *decider) reject() {
	d.next.Explanation = &reason.Explanation{Awaits: reason.Unplaceable, Words: d.unit.Problem}
	d.next.History.Reservation = nil
	d.recheckBy(d.now.Add(refreshInterval)) // No event tells that an owner can be read again.
	for _, m := range d.unit.Members {
		if m.Claim != nil && m.Claim.Answer.Phase == v1alpha1.ChaperonHeld && !m.Claim.Released && !m.Claim.Withdrawn {
			d.next.Recall = append(d.next.Recall, m)
		}
	}
}

func (d *decider) offerOf(m Member, o *option) Offer {
	offer := Offer{
		Pod: m.Pod, Place: o.Place, Policy: o.tier.Policy, ClusterPolicy: d.unit.Limits.Policy,
		ExpectRoom: o.room, LongShot: !o.room && !o.target.canGrow(),
		Timeout: o.target.Timeout, Patch: o.target.Patch, SchedulerName: o.demand.scheduler, Affinity: o.target.Affinity, ClusterLabels: o.target.ClusterLabels,
	}
	if tier, _ := m.ownTierAt(o.Node); tier != nil {
		offer.Place, _ = tier.placeIn(o.Node)
		offer.Policy, offer.Pool = tier.Policy, o.Pool
	}
	offer.NodeLabels = offer.Place.NodeLabels()
	if d.unit.Demand.pins(m.Demand) {
		pool := cmp.Or(m.Demand, d.unit.Demand).poolIn(o.target, o.Pool)
		offer.NodeLabels, offer.Affinity = labels.Merge(offer.NodeLabels, pool.has), affinity.And(offer.Affinity, pool.affinity())
	}
	return offer
}

func (d *decider) target(node string) *Target {
	for i := range d.view.Targets {
		if t := &d.view.Targets[i]; t.Node == node {
			return t
		}
	}
	return nil
}

func (d *decider) available(node string) bool {
	t := d.target(node)
	return t != nil && t.Unavailable == ""
}

func (d *decider) learn(lesson Lesson) {
	d.next.Lessons = append(d.next.Lessons, lesson)
}

// before reports whether a time is yet to come, and if so has the unit looked at again then.
func (d *decider) before(at time.Time) bool {
	d.recheckBy(at)
	return d.now.Before(at)
}

func (d *decider) recheckBy(at time.Time) {
	if at.After(d.now) && (d.next.RecheckAt.IsZero() || at.Before(d.next.RecheckAt)) {
		d.next.RecheckAt = at
	}
}
