package placement

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// joins makes the pod a member of a group that has run in a since the start.
func joins(spared reason.Sparing) fact {
	return func(s *situation) {
		s.Joins, s.History.JoinedAt = &Started{Kind: "Job", Name: "group", Node: "a", Since: start, Spared: spared}, start
		s.History.NeededSince = start
		s.targets[1].Barred.Code = reason.GroupElsewhere
	}
}

func TestAPodWhoseGroupRuns(t *testing.T) {
	firstLook := func(s *situation) { s.History.JoinedAt = time.Time{} }
	wasSpare := func(s *situation) { s.History.NeededSince = start.Add(timeout + time.Second) }
	recalled := func(revocable bool) fact {
		return func(s *situation) { s.Members[0].Claim.Withdrawn, s.Members[0].Claim.Revocable = true, revocable }
	}
	check(t, []row{
		{"joins it, although another target has room", given{b(pool(8)), joins("")}, "wait in a"},
		{"also where others have asked in vain", given{joins(""), outOfStock("a", 0), line("a", Line{Ahead: several, Candidates: 2})}, "wait in a"},
		{"keeps a candidate whose recall has not been sent", given{joins(""), firstLook, claimed("a", full), recalled(true)}, "keep 0"},
		{"but cannot keep one whose recall has", given{joins(""), firstLook, claimed("a", full), recalled(false)}, ""},
		{"waits for the whole timeout", given{joins(""), claimed("a", cannot), after(timeout - 1)}, ""},
		{"and then gives up", given{joins(""), claimed("a", cannot), after(timeout)}, "give up"},
		{"also if it was never held", given{joins(""), refused("a", reason.Refused, 0), after(timeout)}, "give up"},
		{"unless it has just been bound", given{joins(""), claimed("a", answer{Phase: v1alpha1.ChaperonBound}), after(timeout)}, ""},
		{"or the others must be spared", given{joins(reason.WouldFail), claimed("a", cannot), after(timeout)}, ""},
		{"the time runs from when the group came to need it", given{joins(""), wasSpare, claimed("a", cannot), after(2 * timeout)}, ""},
		{"a new leader gives the target a moment", given{joins(""), firstLook, claimed("a", cannot), after(timeout)}, ""},
	})
}

func TestSurvivorsEndAfterTheCandidatesHaveLeft(t *testing.T) {
	survivor := func(s *situation) {
		s.Group.Survivors = []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "survivor"}}}
	}
	check(t, []row{
		{"a candidate goes first", given{group("u"), unrecorded, survivor}, "recall 0"},
		{"unless its target cannot answer", given{group("u"), unrecorded, survivor, a(down)}, "recall 0, end survivor"},
		{"then the others end", given{group("-"), unrecorded, survivor}, "end survivor"},
	})
}

func TestAGroupSaysWhyItsPodsAreMissing(t *testing.T) {
	s := given{group("-"), unrecorded, func(s *situation) { s.Group.Left = Departure{"a", start} }}.situation()
	if got := s.decide().Explanation.Message(); !strings.HasSuffix(got, "[a: the group did not become whole there in time]") {
		t.Errorf("got %q", got)
	}
}
