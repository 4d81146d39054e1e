package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// group makes the unit a group that needs two pods, and is recorded in a. Each letter is a member: it is
// nowhere (-), offered, held, held in b (x), Unschedulable, told that the autoscaler cannot, or bound.
func group(letters string) fact {
	answers := map[rune]answer{'h': held, 'x': held, 'u': full, 'c': cannot, 'b': {Phase: v1alpha1.ChaperonBound}}
	return func(s *situation) {
		s.Demand, s.Members = GroupDemand("group", []*Demand{demand(), demand()}), nil
		s.Group = &Group{Name: "group", ID: "group", MinMember: 2, Record: &GroupRecord{
			Place: Place{Node: "a"}, Since: metav1.NewMicroTime(start), Deadline: metav1.NewTime(start.Add(timeout)),
		}}
		for i, letter := range letters {
			m := Member{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: fmt.Sprint(i), CreationTimestamp: metav1.NewTime(start)}}}
			attempt := &Attempt{Place: Place{Node: "a"}, Since: start, Answer: answers[letter], Released: strings.ContainsRune("ucb", letter)}
			if letter == 'x' {
				attempt.Node = "b"
			}
			if letter == 'o' {
				m.Offer = attempt
			} else if letter != '-' {
				m.Claim = attempt
			}
			s.Members = append(s.Members, m)
		}
	}
}

func unrecorded(s *situation) { s.Group.Record = nil }

func TestGroups(t *testing.T) {
	refusedSince := func(s *situation) {
		s.refusals = map[string]Refusal{"a": {Reason: reason.Reason{Code: reason.Refused}, At: start.Add(1)}}
	}
	othersTurn := func(s *situation) { s.turn = Turn{Group: "other", Until: start.Add(time.Second)} }
	ownPolicy := func(s *situation) {
		s.Members[1].OwnTiers = []Tier{in("b", false, 0), {Targets: sets.New("a"), Closed: reason.Reason{Code: reason.InNoTier}}}
	}
	check(t, []row{
		{"too few go nowhere", given{group("-"), unrecorded}, ""},
		{"enough go where all fit", given{group("--"), unrecorded, b(pool(2, 2))}, "go to b"},
		{"or else to wait", given{group("--"), unrecorded, a(pool()), b(pool(2))}, "go to a"},
		{"where each member's own policy allows", given{group("--"), unrecorded, a(pool(8)), ownPolicy}, "go to b"},
		{"but not while one has a claim", given{group("h-"), unrecorded}, "recall 0"},
		{"or had one when it was deleted", given{group("--"), unrecorded, func(s *situation) { s.Group.Lingering = true }}, ""},

		{"just enough are offered", given{group("---")}, "wait in a, wait in a"},
		{"when it is their turn", given{group("--"), othersTurn}, ""},
		{"those already there come first", given{group("--o")}, "wait in a"},
		{"none is released before all are claimed", given{group("ho")}, ""},
		{"a claim elsewhere does not count", given{group("hx")}, "recall 1"},
		{"then all are", given{group("hh")}, "release 0, release 1"},
		{"one refusal sends all away", given{group("h-"), refusedSince}, "leave"},
		{"held pods are not kept for long", given{group("ho"), after(AnswerTimeout)}, "leave"},
		{"candidates wait for a replacement", given{group("u"), after(timeout - 1)}, ""},
		{"until the deadline", given{group("u"), after(timeout)}, "leave"},

		{"a group waits for nodes", given{group("uu"), after(timeout - 1)}, ""},
		{"until its time is up", given{group("uu"), after(timeout)}, "leave"},
		{"or one member cannot get any", given{group("uc")}, "leave"},
		{"it goes on to the place that it left for", given{group("--"), unrecorded, b(fixed), func(s *situation) { s.History.LeftFor.Behind = "b" }}, "go to b"},
		{"it makes way for an earlier group", given{group("cc"), onlyA, line("a", Line{Ahead: own})}, "leave"},
		{"room elsewhere does not draw it at once", given{group("uu"), b(pool(4))}, ""},
		{"but soon", given{group("uu"), b(pool(4)), after(settling)}, "leave"},
		{"unless one is bound", given{group("ub"), b(pool(4)), after(timeout)}, ""},
		{"it does not leave to see whether a refusal still holds", given{group("uu"), b(pool(4)), refused("b", reason.Refused, 1), after(time.Minute)}, ""},
	})
}

func TestRoomIsSavedUpForAGroup(t *testing.T) {
	ending := func(gpus int64) fact { return func(s *situation) { s.ending = Resources{gpu: gpus} } }
	saved := func(enough time.Duration) fact {
		return func(s *situation) { s.History.Reservation = &Reservation{Node: "a", EnoughSince: start.Add(enough)} }
	}
	for _, row := range []row{
		{"once it has waited long", given{a(pool(1)), ending(3), after(starvation)}, "a"},
		{"and not before", given{a(pool(1)), ending(3), after(starvation - 1)}, ""},
		{"nor behind pods that never end", given{a(pool(1)), ending(2), after(starvation)}, ""},
		{"nor on nodes that could not hold it", given{a(pool()), ending(8), after(starvation)}, ""},
		{"also when its room is scattered", given{a(pool(1, 1, 1, 1)), ending(1), after(starvation)}, "a"},
		{"while it takes the room", given{a(pool(4)), saved(starvation), after(starvation)}, "a"},
		{"but not if it fails to", given{a(pool(4)), saved(starvation), after(starvation + reservationGrace)}, ""},
	} {
		decision := slices.Concat(given{group("uu")}, row.given).situation().decide()
		if got := ptr.Deref(decision.History.Reservation, Reservation{}).Node; got != row.want {
			t.Errorf("%s: got %q, want %q", row.name, got, row.want)
		}
	}
}

func TestAGroupGivesTheReasonOfMostOfItsPods(t *testing.T) {
	s := given{group("uuu"), onlyA}.situation()
	s.Members[0].Claim.Answer.Message = "the odd one out"
	if got := s.decide().Explanation.Answers[0].Words; got != full.Message {
		t.Errorf("got %q", got)
	}
}
