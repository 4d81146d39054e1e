package fleet

import (
	"testing"
	"time"
)

func TestState(t *testing.T) {
	first, later := time.Unix(1, 0), time.Unix(2, 0)
	cut := State{Stalled: true}.failed(&Problem{ReasonUnreachable, "port 1"}, first)
	for _, tc := range []struct {
		name         string
		state        State
		notReady     string
		unavailable  bool
		failingSince time.Time
	}{
		{"a stalled target is Ready, but gets no offers", State{Stalled: true}, "", true, time.Time{}},
		{"a dead agent does not make a target silent", State{AgentDown: true}, ReasonAgentDown, true, time.Time{}},
		{"nor does a missing one", cut.failed(&Problem{ReasonAgentMissing, "404"}, later), ReasonAgentMissing, true, time.Time{}},
		{"a new cause keeps the start of the failure", cut.failed(&Problem{ReasonUnauthorized, "401"}, later), ReasonUnauthorized, true, first},
		{"draining outranks the rest", State{Member: Member{DrainingSince: first}, Problem: connecting}, ReasonDraining, true, time.Time{}},
		{"connecting clears a failure and a stall", cut.connected(), "", false, time.Time{}},
	} {
		notReady := ""
		if problem := tc.state.NotReady(); problem != nil {
			notReady = problem.Reason
		}
		if notReady != tc.notReady || (tc.state.Unavailable() != "") != tc.unavailable || !tc.state.FailingSince.Equal(tc.failingSince) {
			t.Errorf("%s: got %q, %q and %v", tc.name, notReady, tc.state.Unavailable(), tc.state.FailingSince)
		}
	}
	if again := cut.failed(&Problem{ReasonUnreachable, "port 2"}, later); again.Unavailable() != "port 1" {
		t.Errorf("a retry changed the message to %q, which costs a write for each waiting pod", again.Unavailable())
	}
}

func TestATargetServesItsOwnNamespaceOnly(t *testing.T) {
	if target, clusterTarget := (&Member{Namespace: "a"}), (&Member{}); !target.Serves("a") || target.Serves("b") || !clusterTarget.Serves("b") {
		t.Error("a Target must serve its own namespace, and a ClusterTarget any")
	}
}
