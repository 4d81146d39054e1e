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

// gang makes the unit a gang that needs two pods, and is recorded in a. Each letter is a member: it is
// nowhere (-), offered, held, held in b (x), Unschedulable, told that the autoscaler cannot, or bound.
func gang(letters string) fact {
	answers := map[rune]answer{'h': held, 'x': held, 'u': full, 'c': cannot, 'b': {Phase: v1alpha1.ChaperonBound}}
	return func(s *situation) {
		s.Demand, s.Members = GangDemand("gang", []*Demand{demand(), demand()}), nil
		s.Gang = &Gang{Name: "gang", MinMember: 2, Record: &GangRecord{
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

func unrecorded(s *situation) { s.Gang.Record = nil }

func TestGangs(t *testing.T) {
	refusedSince := func(s *situation) {
		s.refusals = map[string]Refusal{"a": {Reason: reason.Reason{Code: reason.Refused}, At: start.Add(1)}}
	}
	othersTurn := func(s *situation) { s.turn = Turn{Gang: "other", Until: start.Add(time.Second)} }
	ownPolicy := func(s *situation) {
		s.Members[1].OwnTiers = []Tier{in("b", false, 0), {Targets: sets.New("a"), Closed: reason.Reason{Code: reason.InNoTier}}}
	}
	check(t, []row{
		{"too few go nowhere", given{gang("-"), unrecorded}, ""},
		{"enough go where all fit", given{gang("--"), unrecorded, b(pool(2, 2))}, "go to b"},
		{"or else to wait", given{gang("--"), unrecorded, a(pool()), b(pool(2))}, "go to a"},
		{"where each member's own policy allows", given{gang("--"), unrecorded, a(pool(8)), ownPolicy}, "go to b"},
		{"but not while one has a claim", given{gang("h-"), unrecorded}, "recall 0"},
		{"or had one when it was deleted", given{gang("--"), unrecorded, func(s *situation) { s.Gang.Lingering = true }}, ""},

		{"just enough are offered", given{gang("---")}, "wait in a, wait in a"},
		{"when it is their turn", given{gang("--"), othersTurn}, ""},
		{"those already there come first", given{gang("--o")}, "wait in a"},
		{"none is released before all are claimed", given{gang("ho")}, ""},
		{"a claim elsewhere does not count", given{gang("hx")}, "recall 1"},
		{"then all are", given{gang("hh")}, "release 0, release 1"},
		{"one refusal sends all away", given{gang("h-"), refusedSince}, "leave"},
		{"held pods are not kept for long", given{gang("ho"), after(AnswerTimeout)}, "leave"},
		{"candidates wait for a replacement", given{gang("u"), after(timeout - 1)}, ""},
		{"until the deadline", given{gang("u"), after(timeout)}, "leave"},

		{"a gang waits for nodes", given{gang("uu"), after(timeout - 1)}, ""},
		{"until its time is up", given{gang("uu"), after(timeout)}, "leave"},
		{"or one member cannot get any", given{gang("uc")}, "leave"},
		{"it goes on to the place that it left for", given{gang("--"), unrecorded, b(fixed), func(s *situation) { s.History.LeftFor.Behind = "b" }}, "go to b"},
		{"it makes way for an earlier gang", given{gang("cc"), onlyA, line("a", Line{Ahead: own})}, "leave"},
		{"room elsewhere does not draw it at once", given{gang("uu"), b(pool(4))}, ""},
		{"but soon", given{gang("uu"), b(pool(4)), after(settling)}, "leave"},
		{"unless one is bound", given{gang("ub"), b(pool(4)), after(timeout)}, ""},
		{"it does not leave to see whether a refusal still holds", given{gang("uu"), b(pool(4)), refused("b", reason.Refused, 1), after(time.Minute)}, ""},
	})
}

func TestRoomIsSavedUpForAGang(t *testing.T) {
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
		decision := slices.Concat(given{gang("uu")}, row.given).situation().decide()
		if got := ptr.Deref(decision.History.Reservation, Reservation{}).Node; got != row.want {
			t.Errorf("%s: got %q, want %q", row.name, got, row.want)
		}
	}
}

func TestAGangGivesTheReasonOfMostOfItsPods(t *testing.T) {
	s := given{gang("uuu"), onlyA}.situation()
	s.Members[0].Claim.Answer.Message = "the odd one out"
	if got := s.decide().Explanation.Answers[0].Words; got != full.Message {
		t.Errorf("got %q", got)
	}
}
