package placement

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// settling is how long a gang stays in a place that has not bound it, although another has room. Its
// members reach the scheduler one by one, and the first may be turned away for want of the rest.
const settling = 5 * time.Second

// Gang is a PodGroup of which no pod is bound. It is one offer, which is recorded on the PodGroup. Its
// members are held there, and released together once enough of them are claimed.
type Gang struct {
	Name      string
	MinMember int
	// Record is nil while it is offered nowhere.
	Record *GangRecord
	// Lingering is set while a pod of the gang that is being deleted has a claim.
	Lingering bool
}

// GangRecord is where a gang is offered. PodGroups store it, so its fields must keep their meaning.
type GangRecord struct {
	Place
	// Since is when it was made, and Deadline when to stop waiting for nodes.
	Since    metav1.MicroTime `json:"since"`
	Deadline metav1.Time      `json:"deadline"`
}

// Core returns the indexes of the members that go first, or nil if there are too few. The others follow
// once these are bound, so that they cannot keep the gang out by quota.
func (u *Unit) Core() []int {
	if len(u.Members) < u.Gang.MinMember {
		return nil
	}
	var there, others []int
	for i, m := range u.Members {
		if attempt := m.attempt(); attempt != nil && u.Gang.Record != nil && attempt.Node == u.Gang.Record.Node {
			there = append(there, i)
		} else {
			others = append(others, i)
		}
	}
	return slices.Concat(there, others)[:u.Gang.MinMember]
}

// attempt returns the member's claim, unless that is on its way out, or else its offer. It may be nil.
func (m *Member) attempt() *Attempt {
	if m.Claim == nil {
		return m.Offer
	}
	if m.Claim.Withdrawn {
		return nil
	}
	return m.Claim
}

// ownTierAt returns the first open tier of the member's own that has a target, or else why there is none.
func (m *Member) ownTierAt(node string) (open *Tier, closed reason.Reason) {
	for i := range m.OwnTiers {
		tier := &m.OwnTiers[i]
		if _, has := tier.placeIn(node); has && !tier.Closed.Given() {
			return tier, reason.Reason{}
		} else if has {
			closed = cmp.Or(closed, tier.Closed)
		}
	}
	return nil, closed
}

// isRecorded reports whether a member is offered or claimed where the gang's record says, and staying.
func (d *decider) isRecorded(m Member) bool {
	record, attempt := d.unit.Gang.Record, m.attempt()
	return record != nil && attempt != nil && (attempt.Place == record.Place || m.OwnTiers != nil && attempt.Node == record.Node)
}

func (d *decider) membersWhere(is func(Member) bool) []Member {
	return slices.DeleteFunc(slices.Clone(d.unit.Members), func(m Member) bool { return !is(m) })
}

// placeGang brings a gang's members in line with its record, and writes a record where there is none.
func (d *decider) placeGang() {
	gang := d.unit.Gang
	claimed := d.membersWhere(func(m Member) bool { return m.Claim != nil && d.isRecorded(m) })
	assembled, complete := len(claimed) >= gang.MinMember, len(d.unit.Members) >= gang.MinMember
	d.next.Recall = d.membersWhere(func(m Member) bool { return (m.Claim != nil || m.Offer != nil) && !d.isRecorded(m) })
	d.next.EndTurn = gang.Record == nil || assembled
	switch {
	case gang.Record != nil && !assembled && !d.before(lapsesAt(gang.Record, claimed)):
		if complete && slices.ContainsFunc(d.unit.Members, d.isRecorded) {
			d.learn(Lesson{Kind: Declined, Nodes: gang.Record.Nodes(), Reason: reason.Reason{Code: reason.GangNotHeld}})
		}
		d.next.DropRecord = true
	case !complete:
		d.next.Explanation, d.next.History.Reservation = d.explanation(reason.Members), nil
		d.next.Explanation.Gang.Has, d.next.Explanation.Gang.Needs = len(d.unit.Members), gang.MinMember
	case gang.Record != nil:
		d.pursueRecord(claimed, assembled)
	case gang.Lingering:
		d.next.Explanation = d.explanation(reason.Predecessor)
	case len(d.next.Recall) > 0:
		d.explainStrays()
	default:
		d.weigh(nil, nil)
		best := d.choose()
		if best != nil {
			d.next.Record = d.recordFor(best)
		}
		d.reserveRoom()
		d.takePosition(best, false)
		d.explain(best, false)
	}
}

// pursueRecord carries on with the place in the record, or leaves it. The gang gets a new record only
// when no member has a claim.
func (d *decider) pursueRecord(claimed []Member, assembled bool) {
	record := d.unit.Gang.Record
	d.weigh(claimOfAll(record, claimed), nil)
	here, available := d.optionAt(d.claim.Place), d.available(record.Node)
	refused := d.view.Refusal(record.Nodes(), d.unit.Demand.Spec).At.After(record.Since.Time)
	if refused || d.target(record.Node) != nil && !d.mayStay() || !available && len(claimed) == 0 {
		d.next.DropRecord = true
		return
	}
	var best *option
	var yields bool
	d.next.History.LeftFor = Nodes{}
	if assembled {
		if best = d.choose(); best != nil && best.room && d.before(d.claim.Since.Add(settling)) {
			best = nil
		} else {
			yields = best == nil && d.mustYield()
		}
	}
	switch {
	case best != nil:
		// Otherwise the room that the place seemed to have would draw the gang back.
		d.learn(Lesson{Kind: Declined, Nodes: record.Nodes(), Reason: turnedAwayBy(d.answerOf(d.claim, here))})
		d.next.DropRecord, d.next.History.LeftFor = true, best.Nodes()
	case yields:
		d.next.DropRecord = true
	case !available:
	case assembled:
		d.next.Release = slices.DeleteFunc(claimed, func(m Member) bool { return m.Claim.Released })
	default:
		d.offerCore(here)
	}
	d.reserveRoom()
	d.takePosition(best, yields)
	d.explain(best, yields)
}

// turnedAwayBy makes any answer count as a scheduler's "no".
func turnedAwayBy(answer reason.Reason) reason.Reason {
	return reason.Reason{Code: reason.Unschedulable, Words: answer.String()}
}

// offerCore offers the members that go first and are nowhere yet, if it is the gang's turn.
func (d *decider) offerCore(o *option) {
	turn := d.view.Turn(o.Node, d.rank.Pod.Namespace)
	if turn.Gang != d.unit.Gang.Name && d.before(turn.Until) {
		return
	}
	for _, i := range d.unit.Core() {
		if m := d.unit.Members[i]; m.Claim == nil && m.Offer == nil && m.Predecessor == "" {
			offer := d.offerOf(m, o)
			if offer.ExpectRoom, offer.LongShot = false, false; m.OwnTiers == nil {
				offer.Place = d.unit.Gang.Record.Place // Its tier may have been renamed since.
			}
			d.next.Offers = append(d.next.Offers, offer)
		}
	}
}

// explainStrays speaks only if a recall cannot be answered. Otherwise that is due at any moment.
func (d *decider) explainStrays() {
	for _, m := range d.next.Recall {
		if m.Claim == nil {
			continue
		}
		if t := d.target(m.Claim.Node); t != nil && t.Unavailable != "" {
			e := d.explanation(reason.UnreachableTarget)
			e.Place = reason.Place{Target: t.Name}
			e.Add(e.Place, reason.Reason{Code: reason.Unavailable, Words: t.Unavailable})
			d.next.Explanation = e
			return
		}
	}
}

func (d *decider) recordFor(o *option) *GangRecord {
	patience := AnswerTimeout
	if o.target.canGrow() {
		patience = o.target.Timeout
	}
	return &GangRecord{Place: o.Place, Since: metav1.NewMicroTime(d.now), Deadline: metav1.NewTime(d.now.Add(patience))}
}

// claimOfAll returns the whole gang's claim, with the least hopeful of its members' answers. Of several
// such it takes the most common: a gang scheduler may give one member, and any one, another reason than the rest.
func claimOfAll(record *GangRecord, claimed []Member) *Attempt {
	all := &Attempt{Place: record.Place, Since: record.Since.Time, Deadline: record.Deadline.Time}
	all.Answer.Phase = v1alpha1.ChaperonHeld
	said := map[string]int{}
	for _, m := range claimed {
		said[m.Claim.Answer.Message]++
	}
	for _, m := range claimed {
		if m.Claim.Since.After(all.Since) {
			all.Since = m.Claim.Since
		}
		if order := cmp.Compare(weight(m.Claim), weight(all)); order > 0 || order == 0 && weight(all) > 0 && said[m.Claim.Answer.Message] > said[all.Answer.Message] {
			all.Answer = m.Claim.Answer
		}
	}
	return all
}

func weight(claim *Attempt) int {
	switch phase := claim.Answer.Phase; {
	case phase == v1alpha1.ChaperonBound, phase == v1alpha1.ChaperonFinished:
		return 5 // The gang is there to stay.
	case claim.autoscalerSays(v1alpha1.ScaleUpCannot):
		return 4
	case claim.autoscalerSays(v1alpha1.ScaleUpScaling):
		return 3
	case claim.waitsForNode():
		return 2
	case phase == v1alpha1.ChaperonWaiting:
		return 1
	default:
		return 0
	}
}

// lapsesAt returns when to give up the record of a gang that is not assembled, as held pods use quota.
// Candidates that have been released may wait for a missing member until the deadline, since new ones
// would reset the autoscaler's clock.
func lapsesAt(record *GangRecord, claimed []Member) time.Time {
	soon := claimOfAll(record, claimed).Since.Add(AnswerTimeout)
	if slices.ContainsFunc(claimed, func(m Member) bool { return m.Claim.Released }) && record.Deadline.After(soon) {
		return record.Deadline.Time
	}
	return soon
}
