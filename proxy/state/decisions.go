package state

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/translate"
)

// Terms are what a unit's offers say besides where they go.
type Terms struct {
	// Group is the pods', if they have one, and Gang what a target is told of their PodGroup.
	Group group.Key
	Gang  *v1alpha1.Gang
	// Apart is the key of an exclusive topology that holds among the targets, or "".
	Apart string
	// TiesVolume says that an offer ties a claim to its target.
	TiesVolume bool
}

// Record enters a decision, all at once: the next one finds its offers counted against any cap.
func (s *State) Record(unit *placement.Unit, decision *placement.Decision, terms Terms, now time.Time) {
	released, recalled, retracted := byUID(decision.Release), byUID(decision.Recall), byUID(decision.Retract)
	kept := byUID(decision.Keep)
	offers := make(map[types.UID]*placement.Offer, len(decision.Offers))
	for i := range decision.Offers {
		offers[decision.Offers[i].Pod.UID] = &decision.Offers[i]
	}
	changes := make([]*Change, len(unit.Members))

	s.mu.Lock()
	for i, m := range unit.Members {
		changes[i] = s.editLocked(cache.MetaObjectToName(m.Pod), func(r *record, c *Change) {
			if r.uid != m.Pod.UID || !protocol.Pending(c.Pod) {
				return
			}
			r.waiting = cmp.Or(r.waiting, &waiting{rank: placement.RankOf(m.Pod)})
			if i == 0 {
				s.recordUnit(r.waiting, unit, decision, c, now)
			} else {
				// It stood for its group until a pod with an earlier name came.
				s.lines.move(r.waiting, nil, c)
				s.lines.reserve(r.waiting, nil, c)
				r.waiting.history.JoinedAt = time.Time{}
			}
			r.waiting.follow(unit)
			if released.Has(r.uid) {
				r.cleared = m.Claim.Chaperon
			}
			if kept.Has(r.uid) {
				r.recalled = ""
			}
			if recalled.Has(r.uid) && m.Claim != nil {
				r.recalled = m.Claim.Chaperon
			}
			if recalled.Has(r.uid) || retracted.Has(r.uid) {
				r.offer = nil
			}
			if offer := offers[r.uid]; offer != nil && resized(m.Pod, c.Pod) {
				c.undecide()
			} else if offer != nil {
				s.makeOffer(r, offer, terms, unit.Group != nil, now)
			}
			r.explanation = cmp.Or(decision.Explanation, r.explanation)
		})
	}
	switch {
	case unit.Limits.Policy == "":
	case unit.Group != nil && len(decision.Offers) > 0:
		s.entries.pledge(terms.Group, decision.Offers[0].Place, unit.Limits.Takes, false)
	case unit.Joins.NeedsPod() && s.entries.pledges.short[terms.Group] == nil && unit.Members[0].Claim == nil && unit.Members[0].Offer == nil && len(decision.Offers) == 0:
		// An earlier leader let the group in.
		s.entries.pledge(terms.Group, placement.Place{Node: unit.Joins.Node}, unit.Limits.Takes, true)
	}
	if decision.GiveUp {
		s.giveUp(terms.Group, unit.Members[0].Pod.UID, unit.Joins.Node, now)
	}
	// A member may have been bound since the decision read the roll.
	if s.departures[acrossRuns(terms.Group)].lacked != "" {
		for _, pod := range decision.End {
			changes = append(changes, s.editLocked(cache.MetaObjectToName(pod), func(r *record, _ *Change) { r.expelled = r.expelled || r.uid == pod.UID }))
		}
	}
	s.answers.prune(now, func(kind placement.Shape) bool { return s.lines.kinds[kind] != nil })
	s.mu.Unlock()
	s.announce(changes...)
}

func byUID(members []placement.Member) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, m := range members {
		uids.Insert(m.Pod.UID)
	}
	return uids
}

func (w *waiting) follow(unit *placement.Unit) {
	w.demand, w.groupAt = cmp.Or(unit.Demand, w.demand), placement.Nodes{}
	if unit.Group != nil && unit.Group.Record != nil {
		w.groupAt = unit.Group.Record.Nodes()
	}
}

// recordUnit enters what a decision says of the unit as a whole.
func (s *State) recordUnit(w *waiting, unit *placement.Unit, decision *placement.Decision, c *Change, now time.Time) {
	w.follow(unit)
	for _, lesson := range decision.Lessons {
		if s.answers.learn(w, lesson, now) {
			s.lines.wake(w.demand.Kind, &c.Undecided)
		}
		if lesson.Attempt.Outcome != "" && s.experience.note(lesson.Nodes.Behind, lesson.NodeKind, lesson.Attempt, lesson.AskedAt) {
			c.Taught = lesson.Nodes.Behind
		}
	}
	s.lines.move(w, decision.Position, c)
	s.lines.reserve(w, decision.History.Reservation, c)
	w.history = decision.History
	if unit.Group != nil {
		s.recordTurn(c, unit.Group.ID, decision, now)
	}
}

func (s *State) recordTurn(c *Change, id string, decision *placement.Decision, now time.Time) {
	turns, namespace := s.lines.turns, c.Name.Namespace
	if len(decision.Offers) > 0 {
		if at := (turnAt{decision.Offers[0].Node, namespace}); turns[at].Group != id || !now.Before(turns[at].Until) {
			turns[at] = placement.Turn{Group: id, Until: now.Add(placement.AnswerTimeout)}
		}
	}
	for at, turn := range turns {
		if now.Before(turn.Until) && (!decision.EndTurn || at.namespace != namespace || turn.Group != id) {
			continue
		}
		delete(turns, at)
		for name, other := range s.entries.byNamespace[at.namespace] {
			if w := s.records[name].waiting; w != nil && w.position != nil && w.groupAt.Behind == at.node && other.Claim.Node == "" {
				c.Undecided = append(c.Undecided, name)
			}
		}
	}
}

func (s *State) makeOffer(r *record, offer *placement.Offer, terms Terms, assembling bool, now time.Time) {
	s.attempt++
	r.offer = &protocol.Offer{
		Place: offer.Place, Policy: offer.Policy, ClusterPolicy: offer.ClusterPolicy, Chaperon: names.Numbered(names.Chaperon(offer.Pod.Name, offer.Pod.UID, s.attempt), offer.Pod), Since: now,
		WhenFull: v1alpha1.WhenFullWait, Timeout: offer.Timeout, Gang: terms.Gang, Provisioning: offer.Provisioning, Grouped: terms.Group.Name != "", Provisional: assembling,
		Adaptation: translate.Adaptation{
			SchedulerName: offer.SchedulerName, NodeSelector: offer.NodeLabels, Affinity: offer.Affinity, Patch: offer.Patch, ClusterLabels: offer.ClusterLabels, Apart: terms.Apart,
		},
	}
	// A pod with a volume or a group has no other target to go to.
	if (offer.ExpectRoom || offer.LongShot) && !terms.TiesVolume && !r.offer.Grouped {
		r.offer.WhenFull = v1alpha1.WhenFullDecline
	}
	if offer.LongShot {
		r.waiting.longShot = r.offer.Chaperon
	}
}
