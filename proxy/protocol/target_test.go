package protocol

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestNextInTarget(t *testing.T) {
	for _, tc := range []struct {
		name  string
		given given
		// want is the requests to "a". A question mark asks for a live read first.
		want string
	}{
		{"an offer is created", given{offered("a")}, "Create"},
		{"only in its own target", given{offered("b")}, ""},
		{"not again while the cache lags", given{offered("a"), sent}, ""},
		{"not again once it is seen", given{offered("a"), seen("a", "")}, ""},
		{"not for a deleted pod", given{offered("a"), deleted(0)}, ""},
		{"and never again once it is claimed", given{offered("a"), claimed, vanished}, ""},

		{"a held pod is not released without a claim", given{offered("a"), seen("a", held)}, ""},
		{"the claimed UID is released", given{claimed, seen("a", held)}, "Release pod-a"},
		{"once", given{claimed, seen("a", held), released}, ""},
		{"a claim in a tier is released while its offer stands", given{offered("a"), tiered, seen("a", held)}, "Release pod-a"},
		{"one that has outlived it waits for the scheduler", given{tiered, seen("a", held)}, ""},
		{"as does one for a gang", given{offered("a"), provisional, claimed, seen("a", held), ganged}, ""},
		{"which may clear it", given{tiered, seen("a", held), func(v *View) { v.Cleared = "chaperon-a" }}, "Release pod-a"},
		{"or recall it", given{tiered, seen("a", held), func(v *View) { v.Cleared, v.Recalled = "chaperon-a", "chaperon-a" }}, "Withdraw"},
		{"a ruling on an earlier claim counts for nothing", given{tiered, seen("a", held), func(v *View) { v.Cleared, v.Recalled = "old", "old" }}, ""},
		{"not after a withdrawal", given{claimed, seen("a", held), withdrawn}, ""},
		{"another pod under the claimed name is not", given{claimed, seen("a", held), remade}, "Stop?, Verify pod-a"},

		{"a candidate stays while the next offer is unanswered", given{claimed, seen("a", waiting), released, offered("b"), seen("b", "")}, ""},
		{"it is withdrawn once the next target holds the pod", given{claimed, seen("a", waiting), released, offered("b"), seen("b", held)}, "Withdraw"},
		{"or when its target is drained", given{claimed, seen("a", waiting), released, draining}, "Withdraw"},
		{"or cordoned", given{claimed, seen("a", waiting), released, func(v *View) { v.Home.Cordoned = true }}, "Withdraw"},
		{"a delegate is never withdrawn", given{claimed, seen("a", bound), draining, offered("b"), seen("b", held)}, ""},

		{"a verdict is kept until the proxy pod has it", given{claimed, seen("a", declined)}, ""},
		{"and is then discarded", given{cleared, seen("a", declined)}, "Discard"},
		{"a lost pod's chaperon goes when the proxy pod has failed", given{placed, failed, seen("a", lost)}, "Discard"},
		{"a finished delegate stays for its logs", given{placed, succeeded, seen("a", finished)}, ""},
		{"unless its target is drained", given{placed, succeeded, seen("a", finished), draining}, "Discard"},
		{"or its proxy pod is gone", given{gone, seen("a", finished)}, "Discard?"},

		{"a claimed chaperon that is not cached is read live", given{placed}, "Verify pod-a"},
		{"not once it is known to be gone", given{placed, vanished}, ""},
		{"nor for a pod that has ended", given{placed, succeeded}, ""},

		{"a deletion is passed on with its grace", given{placed, deleted(30), seen("a", bound)}, "Stop 30"},
		{"once", given{placed, deleted(30), seen("a", bound), stopped(30)}, ""},
		{"again when the grace is shortened", given{placed, deleted(0), seen("a", bound), stopped(30)}, "Stop 0"},
		{"a pod that was given up is stopped on reconnect", given{placed, failed, seen("a", bound)}, "Stop"},
		{"a declined offer is not kept for ever for a late claim", given{seen("a", declined), func(v *View) { last(v).CreationTimestamp.Time = now.Add(-time.Hour) }}, "Discard?"},
		{"a force-deleted pod's delegate is swept", given{gone, seen("a", bound)}, "Stop 0?"},
		{"so is that of an earlier pod of the name", given{seen("a", bound), inherited}, "Stop 0?"},

		{"an abandoned offer with no pod is discarded", given{seen("a", "")}, "Discard"},
		{"one that a late claim could name is withdrawn", given{seen("a", held)}, "Withdraw?"},
		{"once", given{seen("a", held), withdrawn}, ""},
		{"and its verdict is kept for that claim", given{seen("a", declined)}, ""},
		{"also while the pod waits elsewhere, as another leader may move it", given{claimedIn("b"), seen("a", declined)}, ""},
		{"a forgotten delegate is left to be claimed", given{seen("a", bound)}, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var requests []string
			for _, step := range NextInTarget(tc.given.view(), "a") {
				request := strings.TrimSpace(fmt.Sprint(step.Action, " ", step.PodUID))
				if step.Stop != nil && step.Stop.GracePeriodSeconds != nil {
					request += fmt.Sprint(" ", *step.Stop.GracePeriodSeconds)
				}
				if step.Confirm {
					request += "?"
				}
				if step.Name != "chaperon-a" {
					t.Errorf("%s is for %q", request, step.Name)
				}
				requests = append(requests, request)
			}
			if got := strings.Join(requests, ", "); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
