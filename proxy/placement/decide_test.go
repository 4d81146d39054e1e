package placement

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

func slow(t *Target) { t.Unavailable, t.SlowSince = "it is not answering offers", start }

func TestRules(t *testing.T) {
	ruledOut := func(t *Target) { t.RuledOut.Code = reason.RuledOut }
	cordoned := func(t *Target) { t.Barred.Code = reason.Cordoned }
	lastIsT4 := func(t *Target) { t.Summary.Pools[len(t.Summary.Pools)-1].Labels["model"] = "t4" }
	capped := in("a", false, 0)
	capped.Closed.Code = reason.CapReached
	silent := func(s *situation) { s.silent = map[string]time.Time{"a": start.Add(time.Minute)} }
	reserved := func(name corev1.ResourceName) fact {
		return func(s *situation) {
			s.reservations = map[string][]Reservation{"a": {{Group: demand("nodeSelector: {model: h100}"), Resources: []corev1.ResourceName{name}}}}
		}
	}
	check(t, []row{
		{"with no objection, a pod takes room", given{a(pool(8))}, "room in a"},
		{"matchesConstraints", given{a(pool(8), ruledOut)}, "wait in b"},
		{"matchesConstraints leaves a candidate be", given{a(ruledOut), claimed("a", full)}, ""},
		{"targetIsPermitted", given{a(pool(8), cordoned)}, "wait in b"},
		{"targetIsPermitted evicts a candidate", given{a(cordoned), claimed("a", full)}, "recall 0"},
		{"tierIsOpen", given{a(pool(8)), tiers(capped, in("b", false, 1))}, "wait in b"},
		{"tierIsOpen evicts a candidate", given{tiers(capped), claimed("a", full)}, "recall 0"},
		{"selectorsAgree", given{a(pool(8)), spec("nodeSelector: {model: t4}"), tiers(Tier{NodeSelector: "model=h100"})}, ""},
		{"roomIsNotReserved", given{a(pool(8)), reserved(gpu)}, "wait in b"},
		{"roomIsNotReserved, for another resource", given{a(pool(8)), reserved(corev1.ResourceCPU)}, "room in a"},
		{"roomIsNotReserved evicts a candidate", given{a(pool(0)), reserved(gpu), claimed("a", full)}, "recall 0"},
		{"roomIsNotReserved, for a running group's replacement", given{a(pool(8)), reserved(gpu), func(s *situation) { s.Joins = &Started{Node: "a", Spared: reason.NotRecreated} }}, "room in a"},
		{"roomIsNotReserved, on nodes that the group cannot use", given{a(pool(1), pool(8), lastIsT4), reserved(gpu), spec("nodeSelector: {model: t4}")}, "room in a"},
		{"roomIsNotReserved, but not one whose node is coming", given{a(pool(0)), reserved(gpu), claimed("a", scaling)}, ""},
		{"targetIsAvailable", given{a(pool(8), down), b(down)}, ""},
		{"schedulerAnswers", given{a(pool(8)), silent}, "wait in b"},
		{"schedulerAnswers, later", given{a(pool(8)), silent, after(time.Minute)}, "room in a"},
		{"admissionAllows", given{a(pool(8)), refused("a", reason.Refused, 4)}, "wait in b"},
		{"admissionAllows, after a pause", given{a(pool(8)), refused("a", reason.Refused, 4), claimed("b", full), after(time.Second)}, "room in a"},
	})
}

func TestCriteria(t *testing.T) {
	scoreOfB := func(s *situation) { s.scores = map[string]int64{"b": 100} }
	rejects := func(s *situation) { s.rejections = map[string]Rejection{"a": {Until: start.Add(time.Minute)}} }
	waited := func(s *situation) { s.History.WaitedAt.Behind = "b" }
	lowest := func(priority int32) trait { return func(t *Target) { t.Summary.Pools[0].LowestPriority = &priority } }
	check(t, []row{
		{"a tie goes by name", nil, "wait in a"},
		{"hasStorageClass", given{a(pool(8), func(t *Target) { t.LacksClass = "fast" }), tiers(in("a", true, 0), in("b", false, 1))}, "wait in b"},
		{"startsPods", given{a(pool(8)), rejects}, "wait in b"},
		{"startsPods, before the tier", given{a(pool(8)), b(pool(2)), rejects, tiers(in("a", true, 0), in("b", false, 1))}, "room in b"},
		{"startsPods, when there is no other", given{a(pool(8)), rejects, onlyA}, "room in a"},
		{"startsPods, later", given{a(pool(8)), rejects, after(time.Minute)}, "room in a"},
		{"hasRoom", given{a(pool()), b(pool(2)), hint("a")}, "room in b"},
		{"canMakeRoom", given{a(pool(), fixed)}, "wait in b"},
		{"canMakeRoom, but the scheduler has the last word", given{a(fixed), b(down)}, "try a"},
		{"canMakeRoom, by preemption", given{priority(1), a(pool()), b(pool(0), fixed)}, "try b"},
		{"inStock", given{a(pool()), outOfStock("a", -time.Minute)}, "wait in b"},
		{"inStock, for a new pod ten minutes later", given{a(pool()), outOfStock("a", -StockOutTTL)}, "wait in a"},
		{"inStock, for a pod that has seen it", given{a(pool()), outOfStock("a", time.Second), after(time.Hour)}, "wait in b"},
		{"inStock, once a node has come", given{a(pool(0)), outOfStock("a", 0)}, "wait in a"},
		{"inStock, by the oldest failure", given{outOfStock("a", -time.Second), outOfStock("b", -time.Minute)}, "wait in b"},
		{"inStock, but for a hint", given{outOfStock("a", 0), hint("a")}, "wait in a"},
		{"earlierTier, for room", given{a(pool(8)), b(pool(2)), tiers(in("b", false, 1), in("a", false, 0)), hint("a")}, "room in b"},
		{"earlierTier, for waiting", given{a(pool()), tiers(in("a", false, 1), in("b", false, 0))}, "wait in b"},
		{"hinted", given{a(pool()), hint("b")}, "wait in b"},
		{"hinted, for room", given{a(pool(8)), b(pool(8)), hint("a"), scoreOfB}, "room in a"},
		{"waitedThere", given{a(pool()), waited}, "wait in b"},
		{"likelyToGrow: a declared pool beats a score", given{a(declares(8)), scoreOfB}, "wait in a"},
		{"likelyToGrow: a remembered pool beats a full one", given{a(pool(0)), b(pool())}, "wait in b"},
		{"likelyToGrow: an unknown target beats one with the wrong pools", given{a(declares(1))}, "wait in b"},
		{"leastImportantVictims", given{priority(9), a(pool(0), lowest(5)), b(pool(0), lowest(2))}, "wait in b"},
		{"highestScore", given{scoreOfB}, "wait in b"},
	})
}

func TestEqualTargetsShareThePods(t *testing.T) {
	counts := map[string]int{}
	for i := range 100 {
		s := given{a(pool(8)), b(pool(8))}.situation()
		s.Members[0].Pod.UID = types.UID(fmt.Sprint(i))
		counts[s.decide().String()]++
	}
	if counts["room in a"] < 30 || counts["room in b"] < 30 {
		t.Errorf("got %v", counts)
	}
}

func TestWhenAPodMoves(t *testing.T) {
	withdrawn := func(s *situation) { s.Members[0].Claim.Withdrawn = true }
	unreleased := func(s *situation) { s.Members[0].Claim.Released, s.Members[0].Claim.Chaperon = false, "offer" }
	turnedAway := func(s *situation) { s.TurnedAway = []Nodes{{Behind: "a"}} }
	beganToPreempt := func(s *situation) { s.History.PreemptsUntil = start.Add(timeout) }
	check(t, []row{
		{"not before its predecessor has ended", given{func(s *situation) { s.Members[0].Predecessor = "a" }}, ""},
		{"an offer is waited for", given{b(pool(8)), offered("a")}, ""},
		{"unless its target is down", given{a(down), b(pool(8)), offered("a")}, "room in b"},
		{"or ignores it", given{offered("a"), after(AnswerTimeout)}, "retract 0"},
		{"a claim in a target that is down holds for ever", given{a(down), b(pool(8)), claimed("a", cannot), after(time.Hour)}, ""},
		{"a scheduler has 30 s to answer", given{b(pool(8)), claimed("a", held), after(AnswerTimeout - 1)}, ""},
		{"and no more", given{claimed("a", held), after(AnswerTimeout)}, "wait in b"},
		{"counted from the release", given{claimed("a", held), unreleased, after(time.Hour)}, "release 0"},
		{"a candidate waits for nodes", given{claimed("a", full), after(timeout - 1)}, ""},
		{"until its deadline", given{claimed("a", scaling), after(timeout)}, "wait in b"},
		{"which begins anew if the autoscaler tries again", given{claimed("a", scaling), func(s *situation) { s.History.ToldCannot = start.Add(timeout) }, after(time.Hour)}, ""},
		{"or until the autoscaler cannot", given{claimed("a", cannot)}, "wait in b"},
		{"which a new leader takes in first", given{claimed("a", cannot), func(s *situation) { s.History = History{} }}, ""},
		{"or until there is room", given{b(pool(2)), claimed("a", scaling)}, "room in b"},
		{"the only candidate is kept", given{onlyA, claimed("a", cannot), after(time.Hour)}, ""},
		{"a pod stays with its victims", given{b(pool(8)), claimed("a", preempting), after(timeout)}, ""},
		{"for five minutes at least", given{claimed("a", preempting), beganToPreempt, after(timeout)}, "wait in b"},
		{"a pod keeps its place in a queue", given{b(pool(8)), claimed("a", gated)}, ""},
		{"past its deadline too", given{claimed("a", gated), after(timeout)}, ""},
		{"but for room", given{b(pool(8)), claimed("a", gated), after(timeout)}, "room in b"},
		{"or a pool that can grow", given{b(pool()), claimed("a", gated), after(timeout)}, "wait in b"},
		{"which one that is out of stock cannot", given{b(pool()), outOfStock("b", 1), claimed("a", gated), after(timeout)}, ""},
		{"a withdrawal awaits its verdict", given{claimed("a", cannot), withdrawn, after(time.Hour)}, ""},
		{"a binding is final", given{claimed("a", answer{Phase: v1alpha1.ChaperonBound}), after(time.Hour)}, ""},

		{"a scheduler's no outweighs the summary", given{a(pool(8)), b(pool(2)), refused("a", reason.Unschedulable, 4)}, "room in b"},
		{"and leads to growth", given{a(pool(8)), refused("a", reason.Unschedulable, 4), onlyA}, "wait in a"},
		{"a new pod asks again soon", given{a(pool(8)), refused("a", reason.Unschedulable, 4), after(warningTTL)}, "room in a"},
		{"but not the pod that was declined", given{a(pool(8)), refused("a", reason.Unschedulable, 4), turnedAway, onlyA, after(time.Hour)}, "wait in a"},
		{"nor one with a candidate", given{a(pool(8)), refused("a", reason.Unschedulable, 4), claimed("b", full), after(time.Minute)}, ""},
		{"until there is more room", given{a(pool(8)), refused("a", reason.Unschedulable, 3), claimed("b", full), after(time.Second)}, "room in a"},

		{"a stock-out is tried again after a pause", given{outOfStock("b", 0), claimed("a", cannot), after(firstStockPause)}, "wait in b"},
		{"and not before", given{outOfStock("b", 0), claimed("a", cannot), after(firstStockPause - 1)}, ""},
		{"a target that cannot grow is tried at the deadline", given{b(fixed), claimed("a", cannot), after(timeout)}, "try b"},
		{"and not before", given{b(fixed), claimed("a", cannot), after(timeout - 1)}, ""},
		{"its no then stands for an hour", given{b(fixed), longShotFailed("b"), claimed("a", cannot), after(longShotPause - 1)}, ""},
		{"or for a moment, to a pod with no candidate", given{a(fixed), onlyA, longShotFailed("a"), after(time.Second)}, "try a"},
		{"but not against room", given{a(pool(2), fixed), onlyA, longShotFailed("a")}, "room in a"},
	})
}

func TestTiers(t *testing.T) {
	waitForB := tiers(in("b", true, 0), in("a", false, 1))
	check(t, []row{
		{"a full one is passed over", given{a(pool(8)), b(pool(0)), tiers(in("b", false, 1), in("a", false, 0))}, "room in a"},
		{"unless it is waited for", given{a(pool(8)), b(pool(0)), waitForB}, "wait in b"},
		{"which one that cannot grow is not", given{a(pool(8)), b(pool(0), fixed), waitForB}, "room in a"},
		{"nor one with the wrong pools", given{a(pool(8)), b(declares(1)), waitForB}, "room in a"},
		{"nor one that is down", given{a(pool(8)), b(down), waitForB}, "room in a"},
		{"nor one that is out of stock", given{a(pool(8)), outOfStock("b", 0), waitForB}, "room in a"},
		{"a candidate there stays for room in a later one", given{a(pool(8)), waitForB, claimed("b", full)}, ""},
		{"until it has failed", given{a(pool(8)), waitForB, claimed("b", cannot)}, "room in a"},
		{"slow is not full", given{a(pool(8)), b(pool(8), slow), tiers(in("b", false, 1), in("a", false, 0)), offered("b"), after(3 * time.Second)}, ""},
		{"for a while", given{a(pool(8)), b(pool(8), slow), waitForB, after(slowPatience)}, "room in a"},
		{"and not among equals", given{a(pool(8)), b(pool(8), slow), offered("b")}, "room in a"},
		{"nor within a tier", given{a(pool(8)), b(pool(8), slow), tiers(Tier{Wait: true})}, "room in a"},
		{"a new leader does not go back to an earlier tier", given{
			func(s *situation) { s.targets = append(s.targets, target("c", pool(8))) }, tiers(in("a", true, 0), in("b", true, 1), in("c", false, 2)), claimed("b", cannot),
		}, "room in c"},
	})
}

func TestTheLine(t *testing.T) {
	out := outOfStock("a", 0)
	served := func(s *situation) { s.stockOuts["b"] = StockOut{At: start, ServedAt: start} }
	check(t, []row{
		{"room goes to earlier pods", given{a(pool(4)), onlyA, line("a", Line{ForRoom: 2})}, ""},
		{"and what they leave to this one", given{a(pool(4)), onlyA, line("a", Line{ForRoom: 1})}, "room in a"},
		{"no candidate races an earlier pod for its room", given{line("a", Line{Arriving: 1})}, ""},
		{"a new node is for the candidates there", given{a(pool(2)), claimed("b", full), line("a", Line{Candidates: 1})}, ""},
		{"also just after they have taken it", given{a(pool(2)), claimed("b", full), func(s *situation) { s.justBound = 1 }}, ""},
		{"many ask a place that may deliver", given{line("a", Line{Ahead: own, Unanswered: maxUnanswered - 1})}, "wait in a"},
		{"up to a limit", given{line("a", Line{Ahead: own, Unanswered: maxUnanswered})}, ""},
		{"beyond which a candidate makes way", given{claimed("a", full), line("a", Line{Ahead: own, Unanswered: maxUnanswered})}, "recall 0"},
		{"unless its node is coming", given{claimed("a", scaling), line("a", Line{Ahead: own, Unanswered: maxUnanswered})}, ""},
		{"none races an earlier pod for new room", given{a(pool(2)), onlyA, line("a", Line{Candidates: 1, Entering: 1})}, ""},
		{"nor for what a candidate has left, before its binding is known", given{a(pool(2)), onlyA, line("a", Line{Candidates: 1, ForRoom: 1})}, ""},
		{"smaller pods are on their way to the room", given{a(pool(2), func(t *Target) { t.Unreported = Resources{gpu: 1} }), onlyA}, "wait in a"},
		{"another namespace's backlog keeps none from asking", given{onlyA, line("a", Line{Ahead: other, Unanswered: maxUnanswered})}, "wait in a"},
		{"nor for room that the next summary may show", given{onlyA, func(s *situation) { s.justBound = 1 }}, ""},
		{"only the first asks one that is out of stock", given{onlyA, out, line("a", Line{Ahead: own})}, ""},
		{"and the first of a second namespace", given{onlyA, out, line("a", Line{Ahead: other})}, "wait in a"},
		{"but not of a third", given{onlyA, out, line("a", Line{Ahead: several})}, ""},
		{"also if a later pod is there", given{onlyA, out, line("a", Line{Asking: own})}, "wait in a"},
		{"which then makes way", given{onlyA, claimed("a", cannot), line("a", Line{Ahead: own})}, "recall 0"},
		{"a pod leaves the chance to one of higher priority", given{onlyA, out, line("a", Line{Outranking: own})}, ""},
		{"two candidates do not swap places", given{outOfStock("b", 1), claimed("a", cannot), line("b", Line{Asking: own}), after(time.Hour)}, ""},
		{"unless only the other place frees room", given{out, served, claimed("a", cannot), line("b", Line{Asking: own})}, "wait in b"},
		{"only the first asks one that cannot grow", given{a(fixed), onlyA, line("a", Line{Ahead: own})}, ""},
	})
}

func TestWhatATargetAddsToAPod(t *testing.T) {
	s := given{a(pool(0), func(t *Target) { t.IgnoredResources, t.Scheduler = []corev1.ResourceName{gpu}, "vgpu" })}.situation()
	for spec, want := range map[string]string{"": "vgpu", "schedulerName: own": "own"} {
		s.Demand = demand(spec)
		if offer := s.decide().Offers[0]; !offer.ExpectRoom || offer.SchedulerName != want {
			t.Errorf("got %+v, want room under the scheduler %s", offer, want)
		}
	}
}

func TestACandidateThatPassesUpRoomLeavesItToOthers(t *testing.T) {
	s := given{a(pool(8)), claimed("a", full)}.situation()
	first := s.decide()
	s.History, s.now = first.History, first.RecheckAt
	if later := s.decide(); !first.Position.TakesRoom || later.Position.TakesRoom || s.now.Sub(start) != warningTTL {
		t.Errorf("its position is %+v, and %+v after %s", first.Position, later.Position, s.now.Sub(start))
	}
}
