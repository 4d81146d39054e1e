package metrics

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

// told is an explanation with one target for each code. The pod waits for the first.
func told(awaits reason.Awaits, shortage reason.Shortage, codes ...reason.Code) *reason.Explanation {
	e := &reason.Explanation{Awaits: awaits, Shortage: shortage, Place: reason.Place{Target: "0"}, Line: "gpu"}
	for i, code := range codes {
		e.Add(reason.Place{Target: fmt.Sprint(i)}, reason.Reason{Code: code})
	}
	return e
}

func TestReasonOf(t *testing.T) {
	unseen := slices.Clone(Reasons)
	for _, row := range []struct {
		name        string
		explanation *reason.Explanation
		want        Reason
	}{
		{"a new pod", nil, Answer},
		{"an offer", told(reason.Offered, "", reason.NoAnswer, reason.Refused), Answer},
		{"a scale-up", told(reason.ScaleUp, "", reason.Unschedulable), ScaleUp},
		{"one beyond a tier's cap", told(reason.ScaleUp, "", reason.Unschedulable, reason.CapReached), ScaleUp},
		{"a preemption", told(reason.InTarget, "", reason.Preempting), Preemption},
		{"one in a stock-out", told(reason.InTarget, reason.OutOfStock, reason.Preempting), Preemption},
		{"a target's queue, past the deadline", told(reason.Exhausted, "", reason.Queued), Queue},
		{"the line", told(reason.InLine, "", reason.Unschedulable), Line},
		{"room that is saved up", told(reason.NoTarget, "", reason.Reserved), Line},
		{"an earlier pod", told(reason.Predecessor, ""), Predecessor},
		{"survivors", told(reason.Survivors, ""), Predecessor},
		{"pools at their limit", told(reason.Exhausted, reason.Full, reason.Unschedulable), Full},
		{"a group for which they are too small", told(reason.NoTarget, reason.Full, reason.PoolTooSmall), Full},

		{"a stock-out", told(reason.Exhausted, reason.OutOfStock, reason.Unschedulable), OutOfStock},
		{"on the way to ask again", told(reason.Moving, reason.OutOfStock, reason.Unschedulable), OutOfStock},
		{"asking again", told(reason.ScaleUp, reason.OutOfStock, reason.Unschedulable), OutOfStock},
		{"a group between two tries", told(reason.Capped, reason.OutOfStock, reason.CapReached, reason.WouldStartInPart), OutOfStock},
		{"a candidate in a silent target", told(reason.UnreachableTarget, "", reason.Unavailable), UnreachableTarget},
		{"its only target is down", told(reason.NoTarget, "", reason.RuledOut, reason.Unavailable), UnreachableTarget},
		{"no target is joined", told(reason.AnyTarget, ""), NoTarget},
		{"the platform has closed them all", told(reason.NoTarget, "", reason.Cordoned, reason.InNoClusterTier, reason.KeptForOthers), NoTarget},
		{"the platform's policy is malformed", told(reason.NoTarget, "", reason.RuledOut, reason.ClusterPolicyMalformed), NoTarget},

		{"a cap", told(reason.Capped, "", reason.ClusterCapReached), Capped},
		{"a cap, and a target that is down", told(reason.Capped, "", reason.CapReached, reason.Unavailable), Capped},
		{"a cap, as an earlier release told it", told(reason.NoTarget, "", reason.CapReached, reason.InNoTier), Capped},
		{"a mistake in the pod", told(reason.Unplaceable, ""), Unplaceable},
		{"constraints that match nothing", told(reason.NoTarget, "", reason.RuledOut, reason.ClusterLabels), Unplaceable},
		{"the same, during a cordon", told(reason.NoTarget, "", reason.RuledOut, reason.Cordoned), Unplaceable},
		{"only a target that the team may not use", told(reason.NoTarget, "", reason.RuledOut, reason.KeptForOthers), Unplaceable},
		{"the team's policy is malformed", told(reason.NoTarget, "", reason.PolicyMalformed), Unplaceable},
		{"its policies overlap", told(reason.NoTarget, "", reason.PoliciesOverlap), Unplaceable},
		{"its tiers match nothing", told(reason.NoTarget, "", reason.InNoTier), Unplaceable},
		{"a node that nobody has", told(reason.Exhausted, reason.NoSuchNode, reason.Unschedulable), Unplaceable},
		{"admission", told(reason.NoTarget, "", reason.Refused), Refused},
		{"a scheduler that is not there", told(reason.Exhausted, "", reason.NoScheduler), Refused},
		{"a group that lacks members", told(reason.Members, ""), Members},
	} {
		if got := ReasonOf(row.explanation); got != row.want || !slices.Contains(Reasons, got) {
			t.Errorf("%s: got %s, want %s", row.name, got, row.want)
		}
		unseen = slices.DeleteFunc(unseen, func(r Reason) bool { return r == row.want })
	}
	if len(unseen) > 0 {
		t.Errorf("no row has %v", unseen)
	}
}

func TestTheManualHasEachReasonAndTheBound(t *testing.T) {
	manual, err := os.ReadFile("../../docs/telemetry.md")
	if err != nil {
		t.Fatal(err)
	}
	series := 3 * len(Reasons) * (maxNamespaces + 1)
	wants := []string{fmt.Sprintf("%d,%03d series", series/1000, series%1000)}
	for _, r := range Reasons {
		wants = append(wants, "| `"+string(r)+"` |")
	}
	for _, want := range wants {
		if !strings.Contains(string(manual), want) {
			t.Errorf("it lacks %s", want)
		}
	}
}
