package placement

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// settling is how long a group stays in a place that has not bound it, although another has room. Its
// members reach the scheduler one by one, and the first may be turned away for want of the rest.
const settling = 5 * time.Second

// Group is pods that must run in one cluster, and of which none is bound. It is one offer, which is
// recorded. Its members are held there, and released once enough of them are claimed.
type Group struct {
	// Kind is "" for a gang, whose scheduler in the target binds all or none.
	Kind, Name string
	// ID tells it from all others in its namespace.
	ID        string
	MinMember int
	// ReadyAt is when to stop waiting for members that may yet be created.
	ReadyAt time.Time
	// AbsentTiers are the OwnTiers of members that have yet to be created.
	AbsentTiers [][]Tier
	// Record is nil while it is offered nowhere.
	Record *GroupRecord
	// Lingering is set while a pod of the group that is being deleted has a claim.
	Lingering bool
	// Survivors are the pods that still run where it was given up, and Left is where and when that was.
	Survivors []*corev1.Pod
	Left      Departure
}

// Departure is a group's failure to become whole behind a virtual node.
type Departure struct {
	Node string
	At   time.Time
}

func (g *Group) isGang() bool { return g.Kind == "" }

// GroupRecord is where a group is offered. PodGroups store it, so its fields must keep their meaning.
type GroupRecord struct {
	Place
	// Grows says that the place needs new nodes for it.
	Grows bool `json:"grows,omitempty"`
	// Since is when it was made, and Deadline when to stop waiting for nodes.
	Since    metav1.MicroTime `json:"since"`
	Deadline metav1.Time      `json:"deadline"`
}

// Core returns the indexes of the members that go first, or nil if there are too few. The others follow
// once these are bound, so that they cannot keep the group out by quota.
func (u *Unit) Core() []int {
	if len(u.Members) < u.Group.MinMember {
		return nil
	}
	var there, others []int
	for i, m := range u.Members {
		if attempt := m.attempt(); attempt != nil && u.Group.Record != nil && attempt.Node == u.Group.Record.Node {
			there = append(there, i)
		} else {
			others = append(others, i)
		}
	}
	return slices.Concat(there, others)[:u.Group.MinMember]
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

// isRecorded reports whether a member is offered or claimed where the group's record says, and staying.
func (d *decider) isRecorded(m Member) bool {
	record, attempt := d.unit.Group.Record, m.attempt()
	return record != nil && attempt != nil && (attempt.Place == record.Place || m.OwnTiers != nil && attempt.Node == record.Node)
}

func (d *decider) membersWhere(is func(Member) bool) []Member {
	return slices.DeleteFunc(slices.Clone(d.unit.Members), func(m Member) bool { return !is(m) })
}

// placeGroup brings a group's members in line with its record, and writes a record where there is none.
func (d *decider) placeGroup() {
	group := d.unit.Group
	if d.next.History.JoinedAt = (time.Time{}); group.Survivors != nil {
		d.endSurvivors()
		return
	}
	claimed := d.membersWhere(func(m Member) bool { return m.Claim != nil && d.isRecorded(m) })
	assembled, complete := len(claimed) >= group.MinMember, len(d.unit.Members) >= group.MinMember
	d.next.Recall = d.membersWhere(func(m Member) bool { return (m.Claim != nil || m.Offer != nil) && !d.isRecorded(m) })
	d.next.EndTurn = group.Record == nil || assembled
	switch {
	case group.Record != nil && !assembled && !d.before(lapsesAt(group.Record, claimed)):
		if complete && slices.ContainsFunc(d.unit.Members, d.isRecorded) {
			d.learn(Lesson{Kind: Declined, Nodes: group.Record.Nodes(), Reason: reason.Reason{Code: reason.GroupNotHeld}})
		}
		d.next.DropRecord = true
	case !complete:
		d.next.Explanation, d.next.History.Reservation = d.explanation(reason.Members), nil
		d.next.Explanation.Group.Has, d.next.Explanation.Group.Needs = len(d.unit.Members), group.MinMember
		d.recheckBy(d.now.Add(refreshInterval))
		d.recheckBy(group.ReadyAt)
		d.explainDeparture()
	case group.Record != nil:
		d.pursueRecord(claimed, assembled)
	case group.Lingering:
		d.next.Explanation = d.explanation(reason.Predecessor)
	case len(d.next.Recall) > 0:
		d.explainStrays()
	case d.before(group.ReadyAt):
	default:
		d.weigh(nil, nil)
		best := d.choose()
		// A part that starts ties the group down, and a summary may be about to show room for all of it.
		if best != nil && best.estimate.inPart && !group.isGang() && d.before(d.next.History.FirstLook.Add(takingStock)) {
			return
		}
		if best != nil {
			d.next.Record = d.recordFor(best)
		}
		d.reserveRoom()
		d.takePosition(best, false)
		d.explain(best, false)
	}
}

// pursueRecord carries on with the place in the record, or leaves it. The group gets a new record only
// when no member has a claim.
func (d *decider) pursueRecord(claimed []Member, assembled bool) {
	record := d.unit.Group.Record
	var claim *Attempt
	claim, d.speaker = claimOfAll(record, claimed)
	d.weigh(claim, nil)
	here, available := d.optionAt(d.claim.Place), d.available(record.Node)
	refused := d.view.Refusal(record.Nodes(), d.unit.Demand.Spec).At.After(record.Since.Time)
	// Another group may have taken the target for its own since the record was made.
	ruledOut := here != nil && here.target.RuledOut.Given() && !slices.ContainsFunc(d.unit.Members, d.isRecorded)
	if refused || ruledOut || d.target(record.Node) != nil && !d.mayStay() || !available && len(claimed) == 0 {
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
		// Otherwise the room that the place seemed to have would draw the group back.
		d.learn(Lesson{Kind: Declined, Nodes: record.Nodes(), Reason: turnedAwayBy(d.answerOf(d.claim, here))})
		d.next.DropRecord, d.next.History.LeftFor = true, best.Nodes()
	case yields:
		d.next.DropRecord = true
	case d.claim.isRequested() && here != nil && here.estimate.spare > here.line.Candidates && d.mobility == failed:
		// No scheduler sees its pods, and their room has come by itself.
		d.next.DropRecord, d.next.History.LeftFor = true, record.Nodes()
	case !available:
	case assembled:
		d.next.Release = slices.DeleteFunc(d.firstToGo(claimed, here), func(m Member) bool { return m.Claim.Released })
	default:
		d.offerCore(here)
	}
	d.reserveRoom()
	d.takePosition(best, yields)
	d.explain(best, yields)
}

// firstToGo holds back the members that would be bound at once, such as a head that needs no GPU, until one that has
// to wait for a node is. Otherwise they would tie the group to a target that may never have room for the rest.
func (d *decider) firstToGo(claimed []Member, o *option) []Member {
	scarce := slices.DeleteFunc(slices.Clone(claimed), func(m Member) bool {
		return m.Demand == nil || !slices.ContainsFunc(o.estimate.scarce, func(kind *Demand) bool { return kind.Kind == m.Demand.Kind })
	})
	if d.unit.Group.isGang() || len(scarce) == 0 || slices.ContainsFunc(scarce, func(m Member) bool { return m.Demand.needsPeers }) {
		return claimed
	}
	return scarce
}

// turnedAwayBy makes any answer count as a scheduler's "no".
func turnedAwayBy(answer reason.Reason) reason.Reason {
	return reason.Reason{Code: reason.Unschedulable, Words: answer.String()}
}

// offerCore offers the members that go first and are nowhere yet, if it is the group's turn.
func (d *decider) offerCore(o *option) {
	turn := d.view.Turn(o.Node, d.rank.Pod.Namespace)
	if turn.Group != d.unit.Group.ID && d.before(turn.Until) {
		return
	}
	for _, i := range d.unit.Core() {
		if m := d.unit.Members[i]; m.Claim == nil && m.Offer == nil && m.Predecessor == "" {
			offer := d.offerOf(m, o)
			if offer.ExpectRoom, offer.LongShot = false, false; m.OwnTiers == nil {
				offer.Place = d.unit.Group.Record.Place // Its tier may have been renamed since.
			}
			if group := d.unit.Group; group.Record.Grows {
				offer.Provisioning = &v1alpha1.Provisioning{Name: "outrigger-" + shapeOf(d.unit.Demand.Spec, group.Record).String(), Pods: int32(group.MinMember)}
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

func (d *decider) recordFor(o *option) *GroupRecord {
	patience := AnswerTimeout
	if o.target.canGrow() {
		patience = o.target.Timeout
	}
	// Nodes cannot be asked for in the name of pods that do not exist.
	grows := o.estimate.scarce != nil && o.target.canGrow() && !d.mayPreempt(o) && !slices.ContainsFunc(o.demand.members, func(m *Demand) bool { return m.absent })
	return &GroupRecord{Place: o.Place, Grows: grows, Since: metav1.NewMicroTime(d.now), Deadline: metav1.NewTime(d.now.Add(patience))}
}

// claimOfAll returns the whole group's claim, with the least hopeful of its members' answers, and whose that is. Of
// several such it takes the most common: a gang scheduler may give one member, and any one, another reason than the rest.
func claimOfAll(record *GroupRecord, claimed []Member) (all *Attempt, speaker *Member) {
	all = &Attempt{Place: record.Place, Since: record.Since.Time, Deadline: record.Deadline.Time}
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
			all.Answer, speaker = m.Claim.Answer, &m
		}
	}
	return all, speaker
}

func weight(claim *Attempt) int {
	switch phase := claim.Answer.Phase; {
	case claim.bound():
		return 5 // The group is there to stay.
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

// lapsesAt returns when to give up the record of a group that is not assembled, as held pods use quota.
// Candidates that have been released may wait for a missing member until the deadline, since new ones
// would reset the autoscaler's clock.
func lapsesAt(record *GroupRecord, claimed []Member) time.Time {
	all, _ := claimOfAll(record, claimed)
	soon := all.Since.Add(AnswerTimeout)
	if slices.ContainsFunc(claimed, func(m Member) bool { return m.Claim.Released }) && record.Deadline.After(soon) {
		return record.Deadline.Time
	}
	return soon
}
