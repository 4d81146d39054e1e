package cli

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

func platform(right) bool { return true }
func tenant(r right) bool { return r.namespaced || r == right{} }
func nobody(r right) bool { return r == right{} }

func TestAdviceNamesOnlyCommandsThatTheUserMayRun(t *testing.T) {
	var all []*reason.Explanation
	for awaits := range adviceByAwaits {
		all = append(all, &reason.Explanation{Awaits: awaits, EmptyTiers: []string{"a"}, NotOnNodes: reason.TargetLabel{Target: "east", Key: "site"}})
	}
	for _, code := range slices.Concat(slices.Collect(maps.Keys(adviceByCode)), slices.Collect(maps.Keys(adviceByExclusion))) {
		all = append(all, &reason.Explanation{Answers: []reason.Answer{{Reason: reason.Reason{Code: code}}}})
	}
	for _, known := range adviceByWords {
		all = append(all, &reason.Explanation{Awaits: reason.Unplaceable, Words: known.sign})
	}
	command := regexp.MustCompile("kubectl[^`]*")
	for _, user := range []struct {
		may  rights
		runs []string
	}{
		{nobody, nil},
		{tenant, []string{"kubectl outrigger status", "kubectl outrigger status -o wide", "kubectl describe placementpolicies"}},
	} {
		for _, why := range all {
			var e Explanation
			if e.tell(why, user.may); len(e.Advice) == 0 {
				t.Errorf("%+v gets no advice", why)
			}
			for _, named := range command.FindAllString(e.Summary+"`"+strings.Join(e.Advice, "`"), -1) {
				if !slices.Contains(user.runs, named) {
					t.Errorf("a user who can run only %q is told to run %q", user.runs, named)
				}
			}
		}
	}
}

func TestAdviceFitsTheCause(t *testing.T) {
	for _, tc := range []struct {
		codes []reason.Code
		may   rights
		says  string
	}{
		{[]reason.Code{reason.Cordoned, reason.InNoTier}, platform, "kubectl uncordon"},
		{[]reason.Code{reason.InNoClusterTier, reason.Cordoned, reason.RuledOut}, tenant, "cordoned"},
		{[]reason.Code{reason.InNoTier}, tenant, "add a tier"},
		{[]reason.Code{reason.CapReached, reason.InNoTier}, tenant, "raise the cap"},
		{[]reason.Code{reason.ClusterCapReached, reason.KeptForOthers}, tenant, "Only your platform team can raise it"},
		{[]reason.Code{reason.TooManyPolicies}, tenant, "delete or merge"},
		{[]reason.Code{reason.ClusterCapTooSmall}, tenant, "waiting will not help"},
		{[]reason.Code{reason.TargetNotAdmitted}, platform, "admitNamespacedTargets"},
	} {
		why := &reason.Explanation{Awaits: reason.NoTarget}
		for _, code := range tc.codes {
			why.Add(reason.Place{Target: string(code)}, reason.Reason{Code: code})
		}
		if advice := adviceFor(why, tc.may); len(advice) != 1 || !strings.Contains(advice[0], tc.says) {
			t.Errorf("%v: got %q, want only one with %q", tc.codes, advice, tc.says)
		}
	}
}

func TestSilence(t *testing.T) {
	since := metav1.NewTime(time.Date(2030, 1, 1, 10, 0, 0, 0, time.UTC))
	tolerates := func(seconds *int64) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			pod.Spec.Tolerations = []corev1.Toleration{{Key: v1alpha1.UnreachableTaintKey, Operator: corev1.TolerationOpExists, TolerationSeconds: seconds}}
		}
	}
	runs, fiveMinutes := runsIn("east"), tolerates(new(int64(300)))
	for _, tc := range []struct {
		pod  *corev1.Pod
		says string
	}{
		{member("a", "", runs, fiveMinutes), "given up at 2030-01-01T10:05:00Z, which is in 4m: it is evicted"},
		{member("a", "", claimedIn("east"), fiveMinutes), "which is in 4m: it is marked as failed"},
		{member("a", "", runs, tolerates(new(int64(30)))), "ran out at 2030-01-01T10:00:30Z"},
		{member("a", "", runs), "ran out at 2030-01-01T10:00:00Z"},
		{member("a", "", runs, tolerates(nil)), "never be given up"},
	} {
		var e Explanation
		if e.tellSilence(tc.pod, since, nobody, since.Add(time.Minute)); !strings.Contains(e.Summary, tc.says) || strings.Contains(strings.Join(e.Advice, ""), "--force") {
			t.Errorf("got %q and %q, want %q, and no advice to delete it", e.Summary, e.Advice, tc.says)
		}
	}
}
