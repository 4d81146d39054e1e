package placement

import (
	"testing"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

func TestExplain(t *testing.T) {
	moving := func(s *situation) { s.History.MovingSince = start.Add(-QuietPeriod) }
	ruledOut := func(t *Target) { t.RuledOut = reason.Reason{Code: reason.RuledOut, Words: "node(s) had taints"} }
	behind := given{onlyA, outOfStock("a", 0), line("a", Line{Ahead: own})}
	told := func(code reason.Code) fact {
		return func(s *situation) {
			s.Explained = &reason.Explanation{Awaits: reason.InLine}
			s.Explained.Add(reason.Place{Target: "a"}, reason.Reason{Code: code})
		}
	}
	const inLine = "Waiting in line, behind earlier pods that need the same kind of node. [a: none left]"
	for _, row := range []row{
		{"no targets", given{func(s *situation) { s.targets = nil }}, "No target serves this namespace: add one with `kubectl outrigger join`."},
		{"a problem", given{func(s *situation) { s.Problem = "it is wrong" }}, "No target can take the pod: it is wrong."},
		{"none is usable", given{a(down), b(ruledOut)}, "No target can take the pod now. [a: it is down] [b: virtual node(s) had taints]"},
		{"the pod's target comes first, and like answers are joined", given{func(s *situation) { s.targets = append(s.targets, target("c")) }, claimed("b", full)},
			"Waiting for b to add a node, until 2026-01-01T12:15:00Z. [b: 0/1 nodes] [a, c: it has no nodes]"},
		{"a new offer is not worth a write", given{onlyA}, ""},
		{"one of a series is", given{onlyA, moving}, "Offered to a. [a: it has no nodes]"},
		{"preemption", given{onlyA, claimed("a", preempting)}, "Waiting for a, until 2026-01-01T12:15:00Z. [a: 0/1 nodes; making room on n1]"},
		{"a stock-out", given{claimed("a", cannot), moving}, "Leaving a for another target. [a: 0/1 nodes; its autoscaler says: no stock] [b: it has no nodes]"},
		{"a deadline", given{onlyA, claimed("a", full), after(timeout)},
			"Still waiting for a, as no other target is left to try for now. [a: 0/1 nodes; scaleUp.timeout ran out]"},
		{"no scheduler", given{onlyA, claimed("a", held), moving, after(AnswerTimeout)},
			`Still waiting for a, as no other target is left to try for now. [a: no scheduler named "default-scheduler" answered there within 30s]`},
		{"a claim in a silent target", given{a(down), onlyA, claimed("a", full)},
			"Waiting for a, which may have started the pod, so no other target is tried. [a: it is down]"},
		{"one that is slow for a moment is no news", given{a(slow), claimed("a", full), told(reason.NoNodes)}, ""},
		{"a tier with no target", given{onlyA, tiers(in("own", false, 0), Tier{Closed: reason.Reason{Code: reason.InNoTier, Name: "cheap"}})},
			"No target can take the pod now. Tier own of PlacementPolicy cheap matches no target. [a: in no tier of PlacementPolicy cheap]"},
		{"a predecessor", given{onlyA, func(s *situation) { s.Members[0].Predecessor = "a" }}, "Waiting for an earlier pod of this name to end in a. [a: it has no nodes]"},
		{"a pod in line", behind, inLine},
		{"is told once", append(behind, told(reason.NoNodes)), ""},
		{"and again when an obstacle has gone", append(behind, told(reason.Unavailable)), inLine},
	} {
		var got string
		if explanation := row.given.situation().decide().Explanation; explanation != nil {
			got = explanation.Message()
		}
		if got != row.want {
			t.Errorf("%s:\n got %s\nwant %s", row.name, got, row.want)
		}
	}
}
