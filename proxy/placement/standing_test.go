package placement

import (
	"testing"
	"time"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

type answer = v1alpha1.PodChaperonStatus

const timeout = 15 * time.Minute

var (
	start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

	held       = answer{Phase: v1alpha1.ChaperonHeld}
	preempting = answer{Phase: v1alpha1.ChaperonWaiting, Reason: v1alpha1.ReasonPreempting, Message: "0/1 nodes.", NominatedNodeName: "n1"}
	full       = answer{Phase: v1alpha1.ChaperonWaiting, Reason: v1alpha1.ReasonUnschedulable, Message: "0/1 nodes."}
	outOfStock = answer{Phase: full.Phase, Reason: full.Reason, Message: full.Message, ScaleUp: &v1alpha1.ScaleUpVerdict{Outlook: v1alpha1.ScaleUpCannot, Message: "no stock"}}
)

func claim(node string, a answer, since time.Time) Standing {
	return Standing{Claim: &Hold{Place: Place{Node: node}, Since: since, Deadline: since.Add(timeout), Answer: a}}
}

func TestStance(t *testing.T) {
	withdrawn := claim("a", outOfStock, start)
	withdrawn.Claim.Withdrawn = true
	for _, tc := range []struct {
		name     string
		standing Standing
		after    time.Duration
		want     Stance
	}{
		{"a new pod is free", Standing{}, 0, Free},
		{"unless an earlier pod of its name remains", Standing{Predecessor: "a"}, 0, Committed},
		{"an offer is waited for", Standing{Offer: &Hold{Place: Place{Node: "a"}}}, 0, Committed},
		{"unless its target is down", Standing{Offer: &Hold{Place: Place{Node: "down"}}}, 0, Free},
		{"a claim in a target that is down holds for ever", claim("down", outOfStock, start), time.Hour, Committed},
		{"a scheduler has 30 s to answer", claim("a", held, start), 29 * time.Second, Committed},
		{"and no more", claim("a", held, start), 30 * time.Second, GivenUp},
		{"a candidate waits for nodes", claim("a", full, start), timeout - 1, Waiting},
		{"until its deadline", claim("a", full, start), timeout, GivenUp},
		{"or until the autoscaler cannot", claim("a", outOfStock, start), 0, GivenUp},
		{"a pod stays with its victims", claim("a", preempting, start), time.Minute, Committed},
		{"until its deadline", claim("a", preempting, start), timeout, GivenUp},
		{"a withdrawal awaits its verdict", withdrawn, time.Hour, Committed},
		{"a binding is final", claim("a", answer{Phase: v1alpha1.ChaperonBound}, start), time.Hour, Committed},
	} {
		if got, _ := stanceOf(tc.standing, func(node string) bool { return node != "down" }, start.Add(tc.after)); got != tc.want {
			t.Errorf("%s: got %v, want %v", tc.name, got, tc.want)
		}
	}
}
