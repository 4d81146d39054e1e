package protocol

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// gist gives a step's action, and what matters most in its write.
func gist(step PodStep) string {
	switch status := step.Status; step.Action {
	case Bind:
		return "Bind " + step.Node
	case TakeClaim:
		return "TakeClaim " + string(ClaimOf(&corev1.Pod{Status: *status}).PodUID)
	case Explain:
		return fmt.Sprintf("Explain %q in %q", podstatus.Condition(status, corev1.PodScheduled).Message, status.NominatedNodeName)
	case Mirror:
		return "Mirror " + string(status.Phase)
	case Fail:
		return fmt.Sprintf("%s %s disrupted=%t", status.Phase, status.Reason, podstatus.IsTrue(status, corev1.DisruptionTarget))
	default:
		return string(step.Action)
	}
}

func TestNextForPod(t *testing.T) {
	explained := func(v *View) { v.Explanation = &reason.Explanation{Awaits: reason.NoTarget} }
	written := func(v *View) { v.Pod.Status = *NextForPod(*v).Status }
	hijacked := func(v *View) { v.Pod.Spec.NodeName = "real-node" }
	started := func(v *View) { v.Pod.Status.StartTime = &metav1.Time{Time: now} }
	delegateStarted := func(v *View) { last(v).Status.PodStatus.StartTime = &metav1.Time{Time: now} }
	disrupted := func(reason string) fact {
		return func(v *View) { podstatus.Disrupt(last(v).Status.PodStatus, reason, "", now) }
	}
	stopping := func(v *View) { last(v).Status.StopsBy = &metav1.Time{Time: now.Add(time.Minute)} }
	exited := func(code int32) fact {
		return func(v *View) {
			status := last(v).Status.PodStatus
			status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}}}
			podstatus.Fail(status, now)
		}
	}
	deletedFor := func(d time.Duration) fact {
		return func(v *View) {
			v.Pod.DeletionTimestamp, v.Pod.DeletionGracePeriodSeconds = &metav1.Time{Time: now.Add(time.Minute - d)}, new(int64(60))
		}
	}
	kept := func(v *View) { v.Pod.Finalizers = []string{"example.com/keep"} }
	ready := func(v *View) {
		podstatus.Set(last(v).Status.PodStatus, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}, now)
		written(v)
	}
	back := func(v *View) { v.Home = Home{} }
	unseen := func(v *View) { v.Chaperons = nil }
	evicted := disrupted("EvictionByEvictionAPI")
	fiveMinutes := tolerates(new(int64(300)))

	for _, tc := range []struct {
		name  string
		given given
		want  string
	}{
		{"no pod needs nothing", given{gone, seen("a", bound)}, ""},
		{"an unanswered offer is not claimed", given{offered("a"), seen("a", "")}, ""},
		{"a held pod is claimed", given{offered("a"), seen("a", held)}, "TakeClaim pod-a"},
		{"but not from an abandoned offer", given{offered("b"), seen("a", held)}, ""},
		{"nor once it is withdrawn", given{offered("a"), seen("a", held), withdrawn}, ""},
		{"nor once it is stopped", given{offered("a"), seen("a", held), stopped(1)}, ""},
		{"nor for a deleted pod", given{offered("a"), seen("a", held), deleted(0)}, ""},
		{"nor over another claim", given{claimed, seen("a", waiting), offered("b"), seen("b", held)}, ""},
		{"a cleared claim makes way for the next", given{cleared, seen("a", declined), offered("b"), seen("b", held)}, "TakeClaim pod-b"},
		{"a forgotten delegate wins over an offer", given{offered("b"), seen("b", held), seen("a", finished)}, "TakeClaim pod-a"},
		{"an earlier pod's delegate is not adopted", given{seen("a", bound), inherited}, ""},

		{"a pod with nowhere to go says why", given{explained}, `Explain "No target can take the pod now." in ""`},
		{"an offer alone is no nomination", given{explained, offered("a")}, `Explain "No target can take the pod now." in ""`},
		{"the claim outranks a later offer", given{explained, claimed, seen("a", waiting), offered("b")}, `Explain "No target can take the pod now." in "a"`},
		{"an explanation is written once", given{explained, offered("a"), written}, ""},

		{"the target's binding binds the proxy pod", given{claimed, seen("a", bound)}, "Bind a"},
		{"even if the delegate has ended", given{claimed, seen("a", finished)}, "Bind a"},
		{"even against a withdrawal and a drain", given{claimed, seen("a", bound), withdrawn, draining, offered("b"), seen("b", held)}, "Bind a"},
		{"but not if the proxy pod is deleted", given{claimed, seen("a", bound), deleted(0)}, ""},
		{"nor if someone else has bound it", given{claimed, seen("a", bound), hijacked}, ""},

		{"Declined clears the claim", given{claimed, seen("a", declined)}, "ClearClaim"},
		{"Declined for another UID does not", given{claimed, seen("a", declined), remade}, ""},
		{"nor does Declined elsewhere", given{claimed, seen("b", declined)}, ""},
		{"nor a withdrawal with no verdict", given{claimed, seen("a", waiting), withdrawn}, ""},
		{"nor a chaperon missing from the cache", given{claimed}, ""},
		{"a chaperon that is really gone fails the pod", given{claimed, vanished}, "Failed DelegateLost disrupted=true"},
		{"so does Lost", given{placed, seen("a", lost)}, "Failed DelegateLost disrupted=true"},
		{"so does Declined once the pod is bound", given{placed, seen("a", declined)}, "Failed DelegateLost disrupted=true"},
		{"a pod that its user deleted is not disrupted", given{placed, deleted(30), vanished}, "Failed DelegateLost disrupted=false"},

		{"the delegate's status is mirrored", given{placed, seen("a", finished), delegate("Succeeded")}, "Mirror Succeeded"},
		{"only when it differs", given{placed, seen("a", bound), delegate("Running")}, ""},
		{"not from before the delegate started", given{placed, started, seen("a", bound), delegate("Pending")}, ""},
		{"but when it runs its init containers again", given{placed, started, seen("a", bound), delegate("Pending"), delegateStarted}, "Mirror Pending"},
		{"a delegate that is stopping disrupts its proxy pod", given{placed, seen("a", bound), delegate("Running"), evicted, stopping}, "Disrupt"},
		{"which is then deleted", given{placed, seen("a", bound), delegate("Running"), evicted, stopping, written}, "Delete"},
		{"also if it has stopped already", given{placed, seen("a", finished), delegate("Failed"), evicted, exited(0), written}, "Delete"},
		{"its owner gets time to see that", given{placed, seen("a", finished), delegate("Failed"), evicted, exited(0), deletedFor(time.Second)}, ""},
		{"before a clean exit shows", given{placed, seen("a", finished), delegate("Failed"), evicted, exited(0), deletedFor(noticePeriod)}, "Mirror Succeeded"},
		{"any other shows at once", given{placed, seen("a", finished), delegate("Failed"), evicted, exited(143), deletedFor(0)}, "Mirror Failed"},
		{"a pod that its kubelet evicts stays", given{placed, seen("a", finished), delegate("Failed"), disrupted("TerminationByKubelet"), exited(0)}, "Mirror Failed"},
		{"never from another pod", given{placed, seen("a", finished), delegate("Failed"), remade}, ""},
		{"a terminal phase never changes", given{placed, succeeded, vanished, writtenOff}, ""},
		{"a deletion waits for the delegate", given{placed, deleted(30), seen("a", bound), delegate("Running")}, ""},
		{"and is completed when it has ended", given{placed, deleted(30), succeeded}, "Remove"},
		{"again, if the API server did only half of that", given{placed, deleted(0), succeeded}, "Remove"},
		{"but not while a finalizer keeps it", given{placed, deleted(0), succeeded, kept}, ""},

		{"a claimed pod waits for a silent target", given{claimed, fiveMinutes, silentFor(299 * time.Second)}, ""},
		{"until its toleration runs out", given{claimed, fiveMinutes, silentFor(300 * time.Second)}, "Failed TargetUnreachable disrupted=true"},
		{"which is at once if it has none", given{claimed, silentFor(0)}, "Failed TargetUnreachable disrupted=true"},
		{"and may be never", given{claimed, tolerates(nil), silentFor(time.Hour)}, ""},
		{"a silent target's pod stops being Ready", given{placed, seen("a", bound), delegate("Running"), ready, unseen, silentFor(0)}, "MarkNotReady"},
		{"whatever its delegate said last", given{placed, seen("a", bound), delegate("Running"), ready, silentFor(0), written}, ""},
		{"until the target is back", given{placed, seen("a", bound), delegate("Running"), ready, silentFor(0), written, back}, "Mirror Running"},
		{"a result that came before the silence still shows", given{placed, seen("a", finished), delegate("Succeeded"), silentFor(0)}, "Mirror Succeeded"},
		{"an evicted pod stays while its target is silent", given{placed, deleted(30), silentFor(time.Hour)}, ""},
		{"until it is written off", given{placed, deleted(30), writtenOff}, "Failed TargetDeleted disrupted=false"},
		{"a known result outranks a write-off", given{placed, writtenOff, seen("a", finished), delegate("Succeeded")}, "Mirror Succeeded"},

		{"a drain evicts", given{placed, seen("a", bound), draining}, "Evict"},
		{"once", given{placed, seen("a", bound), draining, deleted(30)}, ""},
		{"a hurried drain marks the pod as disrupted", given{placed, seen("a", bound), hurried}, "Disrupt"},
		{"and then deletes it", given{placed, seen("a", bound), hurried, written}, "Delete"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			v := tc.given.view()
			before := v.Pod.DeepCopy()
			if got := gist(NextForPod(v)); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
			if diff := cmp.Diff(before, v.Pod); diff != "" {
				t.Errorf("the cached pod was edited:\n%s", diff)
			}
		})
	}
}
