package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
)

// member returns a pending proxy pod. Its group may be "".
func member(name, group string, traits ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Unix(int64(name[0]), 0),
			Labels: map[string]string{v1alpha1.GroupLabel: group}, Annotations: map[string]string{election.RecordAnnotation: "{}"},
		},
		Status: corev1.PodStatus{Phase: corev1.PodPending},
	}
	for _, apply := range traits {
		apply(pod)
	}
	return pod
}

func claimedIn(node string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type: protocol.ClaimCondition, Status: corev1.ConditionTrue, Message: fmt.Sprintf(`{"node":%q,"chaperon":"c"}`, node),
		})
	}
}

func runsIn(node string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		claimedIn(node)(pod)
		pod.Spec.NodeName, pod.Status.Phase = node, corev1.PodRunning
	}
}

func awaiting(awaits reason.Awaits, group reason.Group) func(*corev1.Pod) {
	encoded, _ := json.Marshal(reason.Explanation{Awaits: awaits, Group: &group})
	return func(pod *corev1.Pod) {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodScheduled}, corev1.PodCondition{Type: protocol.WaitingCondition, Message: string(encoded)})
	}
}

func TestAccount(t *testing.T) {
	v := viewer{may: platform, targets: map[string]seenTarget{"outrigger-east": {name: "east"}, "outrigger-south": {"south", new(metav1.Unix(1000, 0))}}}
	east, inLine := runsIn("outrigger-east"), awaiting(reason.InLine, reason.Group{})
	forB, spare := awaiting(reason.Exhausted, reason.Group{Member: "b"}), awaiting(reason.InLine, reason.Group{Spared: reason.HasMinimum})
	gated := func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "kueue"}} }
	deleted := func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Unix(1000, 0)) }
	failed := func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }
	local := func(pod *corev1.Pod) {
		pod.Annotations, pod.Spec.NodeName, pod.Status.Phase = nil, "node", corev1.PodRunning
	}

	for _, tc := range []struct {
		name string
		pods []*corev1.Pod
		want []string
	}{
		{"no pods", nil, nil},
		{"a group that runs", []*corev1.Pod{member("a", "g", east), member("b", "g", east)}, []string{"Group g: 2 Running east"}},
		{"a silent target", []*corev1.Pod{member("a", "g", runsIn("outrigger-south"))}, []string{"Group g: 1 Unknown south"}},
		{"a node that cannot be read", []*corev1.Pod{member("a", "g", runsIn("outrigger-west"))}, []string{"Group g: 1 Running outrigger-west"}},
		{
			"each group by itself, after the pods that are in none", []*corev1.Pod{member("a", "h", inLine), member("b", "g", east), member("c", "", east), member("d", "g", local)},
			[]string{": 1 Running east, 1 Running (this cluster)", "Group g: 1 Running east", "Group h: 1 Waiting, for team/a"},
		},
		{
			"pods that are over hold up nobody", []*corev1.Pod{member("a", "g", east, failed), member("b", "g", east, deleted), member("c", "g", deleted)},
			[]string{"Group g: 1 Failed east, 1 Terminating east, 1 Terminating"},
		},
		{"the first in line", []*corev1.Pod{member("b", "g", inLine), member("a", "g", inLine)}, []string{"Group g: 2 Waiting, for team/a"}},
		{
			"the member whose answer stands for all", []*corev1.Pod{member("a", "g", claimedIn("outrigger-east"), forB), member("b", "g", claimedIn("outrigger-east"), forB)},
			[]string{"Group g: 2 Waiting east, for team/b"},
		},
		{"one behind a gate", []*corev1.Pod{member("a", "g", awaiting(reason.Members, reason.Group{})), member("b", "g", gated)}, []string{"Group g: 2 Waiting, for team/b"}},
		{"one that can go nowhere", []*corev1.Pod{member("a", "g", inLine), member("b", "g", awaiting(reason.Unplaceable, reason.Group{}))}, []string{"Group g: 2 Waiting, for team/b"}},
		{
			"not one that is spare, or has heard nothing", []*corev1.Pod{member("a", "g"), member("b", "g", spare), member("c", "g", inLine), member("d", "g", east)},
			[]string{"Group g: 3 Waiting, 1 Running east, for team/c"},
		},
	} {
		var got []string
		for _, part := range accountOf("Job team/train", tc.pods, v).Parts {
			var words []string
			for _, tally := range part.Pods {
				words = append(words, strings.TrimSpace(fmt.Sprint(tally.Count, " ", tally.State, " ", tally.Target)))
			}
			if part.HeldUpBy != nil {
				words = append(words, "for "+part.HeldUpBy.Pod)
			}
			got = append(got, part.Group+": "+strings.Join(words, ", "))
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.name, diff)
		}
	}
}

func TestAnAccountGivesEachCauseOnce(t *testing.T) {
	inLine := awaiting(reason.InLine, reason.Group{})
	pods := []*corev1.Pod{member("a", "g", inLine), member("b", "h", inLine), member("c", "i", awaiting(reason.Members, reason.Group{Has: 1, Needs: 4}))}
	for _, tc := range []struct {
		pods         []*corev1.Pod
		format, says string
		causes       int
	}{
		{nil, "", "It has no pods.", 0},
		{pods, "", "it has 1, and needs 4", 2},
		{pods, "wide", "Group h is held up by:", 3},
	} {
		var out strings.Builder
		accountOf("Job team/train", tc.pods, viewer{may: platform}).Print(&Terminal{Out: &out, Err: &out, Format: tc.format})
		if !strings.Contains(out.String(), tc.says) || strings.Count(out.String(), "is held up by:") != tc.causes {
			t.Errorf("want %q and %d causes in:\n%s", tc.says, tc.causes, &out)
		}
	}
}
