package placement

import (
	"testing"
	"time"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// scenario takes a pod through scheduling cycles, by a clock of its own.
type scenario struct {
	*testing.T
	memory  *Memory
	now     time.Time
	targets []Target
	scores  map[string]int64
	pod     Pod
}

func newScenario(t *testing.T, targets ...Target) *scenario {
	return &scenario{T: t, memory: NewMemory(), now: start, targets: targets, pod: Pod{UID: "first", Demand: demand()}}
}

func (s *scenario) pass(d time.Duration)          { s.now = s.now.Add(d) }
func (s *scenario) claimed(node string, a answer) { s.pod.Standing = claim(node, a, s.now) }
func (s *scenario) nextPod(spec ...string) {
	s.pod = Pod{UID: s.pod.UID + "+", Demand: demand(spec...)}
}

func (s *scenario) declined(node, reason string) {
	s.pod.Standing = Standing{}
	s.memory.Declined(s.pod.UID, s.pod.Demand, Place{Node: node}, reason, "its own words", s.now)
}

// expect runs a cycle, which must end in "room in a", "Wait in a", "Decline in a" or "stay".
func (s *scenario) expect(want string) *Assessment {
	s.Helper()
	a := s.memory.Assess(s.pod, s.targets, s.now)
	if got := s.decide(a); got != want {
		s.Fatalf("after %s: got %q, want %q", s.now.Sub(start), got, want)
	}
	return a
}

func (s *scenario) decide(a *Assessment) string {
	scores := map[string]int64{}
	for _, t := range s.targets {
		if choice := a.Room(t.Node); choice != nil {
			return "room in " + a.nameOf(choice.Place)
		}
		scores[t.Node] = s.scores[t.Node]
	}
	if choice := s.memory.Choose(a, scores); choice != nil {
		return string(choice.WhenFull) + " in " + a.nameOf(choice.Place)
	}
	return "stay"
}

// pauses checks that the pod stays for so long, and asks to be woken then.
func (s *scenario) pauses(want time.Duration) {
	s.Helper()
	if got := s.expect("stay").RecheckAt.Sub(s.now); got != want {
		s.Fatalf("after %s: the next look is in %s, want %s", s.now.Sub(start), got, want)
	}
	s.pass(want - 1)
	s.expect("stay")
	s.pass(1)
}

func TestRanking(t *testing.T) {
	for _, tc := range []struct {
		name, spec, nominated string
		a, b                  []trait
		scoreOfB              int64
		want                  string
	}{
		{name: "a tie goes by name", want: "Wait in a"},
		{name: "unless the scores differ", scoreOfB: 1, want: "Wait in b"},
		{name: "a declared pool beats a score", a: []trait{declares(8)}, scoreOfB: 100, want: "Wait in a"},
		{name: "a remembered pool beats a full one", a: []trait{pool(0)}, b: []trait{pool()}, want: "Wait in b"},
		{name: "an unknown target beats one with the wrong pools", a: []trait{declares(1)}, want: "Wait in b"},
		{name: "preemption beats growth", spec: "priority: 1", a: []trait{pool()}, b: []trait{pool(0), fixed}, want: "Decline in b"},
		{name: "a pod goes back to where it waited", nominated: "b", a: []trait{pool()}, want: "Wait in b"},
		{name: "a target that cannot grow comes last", a: []trait{pool(), fixed}, want: "Wait in b"},
		{name: "but its scheduler has the last word", a: []trait{fixed}, b: []trait{down}, want: "Decline in a"},
		{name: "a target that is down gets nothing", a: []trait{pool(8), down}, b: []trait{down}, want: "stay"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newScenario(t, target("a", tc.a...), target("b", tc.b...))
			s.pod.Demand, s.pod.Nominated, s.scores = demand(tc.spec), tc.nominated, map[string]int64{"b": tc.scoreOfB}
			s.expect(tc.want)
		})
	}
}

func TestAWrongSummaryLeadsToTheNextTargetAndThenToGrowth(t *testing.T) {
	s := newScenario(t, target("a", pool(2)), target("b", pool(2)))
	s.expect("room in a")
	s.declined("a", v1alpha1.ReasonUnschedulable)
	s.expect("room in b")
	s.declined("b", v1alpha1.ReasonUnschedulable)
	s.expect("Wait in a")
	s.claimed("a", full)
	s.pass(10 * time.Minute)
	s.expect("stay") // An expired refusal is not new room.
	s.targets[1] = target("b", pool(2, 8))
	s.expect("room in b")
}

func TestARefusalWarnsLikePodsForAWhile(t *testing.T) {
	s := newScenario(t, target("a", pool(8)), target("b", pool(8)))
	s.declined("a", v1alpha1.ReasonUnschedulable)
	s.nextPod("serviceAccountName: other")
	s.expect("room in a")
	s.nextPod("hostname: other")
	s.expect("room in b")
	s.pass(warningTTL)
	s.expect("room in a")
}

func TestAdmissionIsAskedAgainWithBackoff(t *testing.T) {
	s := newScenario(t, target("a", pool(8)))
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 30, 30} {
		s.declined("a", v1alpha1.ReasonRefused)
		s.declined("a", v1alpha1.ReasonRefused) // A burst counts once.
		s.pauses(seconds * time.Second)
		s.expect("room in a")
	}
	s.memory.Bound(s.pod.UID, s.pod.Demand, Place{Node: "a"})
	s.declined("a", v1alpha1.ReasonWithdrawn)
	s.expect("room in a")
	s.declined("a", v1alpha1.ReasonRefused)
	s.pauses(time.Second)
}

func TestATargetThatCannotGrowIsAskedAgainWithBackoff(t *testing.T) {
	s := newScenario(t, target("a", pool(0), fixed))
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 64, 128, 256, 300} {
		s.expect("Decline in a")
		s.declined("a", v1alpha1.ReasonUnschedulable)
		s.pauses(seconds * time.Second)
	}
}

func TestStockOutsGoRoundWithBackoff(t *testing.T) {
	s := newScenario(t, target("a", pool()), target("b", pool()))
	s.claimed("a", outOfStock)
	s.expect("Wait in b")
	here, there := "b", "a"
	for _, seconds := range []time.Duration{10, 20, 40, 80, 160, 300, 300} {
		s.claimed(here, outOfStock)
		s.pauses(seconds * time.Second)
		s.expect("Wait in " + there)
		here, there = there, here
	}
}

func TestAStockOutIsTriedLastForAWhile(t *testing.T) {
	s := newScenario(t, target("a", pool()), target("b"))
	s.claimed("a", outOfStock)
	s.expect("Wait in b")
	s.nextPod("nodeSelector: {model: h100}")
	s.expect("Wait in a")
	s.nextPod("serviceAccountName: other")
	s.expect("Wait in b")
	s.pass(stockOutTTL)
	s.expect("Wait in a")
}

func TestTheOnlyCandidateIsKept(t *testing.T) {
	s := newScenario(t, target("a"))
	s.claimed("a", outOfStock)
	s.pauses(timeout)
	s.pass(time.Hour)
	s.expect("stay")
}

func TestATargetThatCannotGrowIsTriedAtTheDeadline(t *testing.T) {
	s := newScenario(t, target("a"), target("b", pool(0), fixed))
	s.claimed("a", outOfStock)
	s.pauses(timeout)
	s.expect("Decline in b")

	// Its answer then stands, so that the next candidate is kept.
	s.declined("b", v1alpha1.ReasonUnschedulable)
	s.expect("Wait in a")
	s.claimed("a", outOfStock)
	for range 5 {
		s.pass(10 * time.Minute)
		s.expect("stay")
	}
	s.pass(10 * time.Minute)
	s.expect("Decline in b")
}

func TestAPreemptionIsSeenThroughPastTheDeadline(t *testing.T) {
	s := newScenario(t, target("a"), target("b"))
	s.claimed("a", preempting)
	s.pass(timeout - time.Second)
	s.pauses(preemptionAllowance)
	s.expect("Wait in b")
}

func TestASilentSchedulerIsAvoided(t *testing.T) {
	s := newScenario(t, target("a", pool(8)), target("b"))
	s.claimed("a", held)
	s.pauses(AnswerTimeout)
	s.expect("Wait in b")
	s.nextPod()
	s.expect("Wait in b")
	s.pass(muteTTL)
	s.expect("room in a")
}

func TestANewNodeIsLeftToThePodThatWaitedForIt(t *testing.T) {
	s := newScenario(t, target("a"), target("b"))
	s.claimed("a", full)
	s.expect("stay")
	s.nextPod()
	s.claimed("b", full)
	s.targets[0] = target("a", pool(2))
	s.expect("stay")
	s.memory.Forget("first")
	s.expect("room in a")
}

func TestAClaimThatLayUnreleasedIsNotHeldAgainstItsTarget(t *testing.T) {
	s := newScenario(t, target("a", pool(8)), target("b", pool(8)))
	s.claimed("a", held)
	s.pod.Standing.Claim.Chaperon = "offer"
	s.pass(time.Hour)
	s.expect("stay")
	s.pod.Standing.Claim.Released = true
	s.pauses(AnswerTimeout)
	s.expect("room in b")
}
