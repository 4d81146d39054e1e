package chaperon

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// The tests describe a view as a list of facts, applied in order to a new chaperon.
type fact func(*View)

type given []fact

var now = time.Unix(1000, 0)

func (facts given) view() View {
	v := View{Chaperon: &v1alpha1.PodChaperon{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "train", UID: "chaperon"}}, Now: now}
	v.Chaperon.Spec.WhenFull, v.Chaperon.Spec.Template.Raw = v1alpha1.WhenFullWait, []byte("{}")
	for _, apply := range facts {
		apply(&v)
	}
	return v
}

func created(v *View)    { v.Pod, _ = HeldPod(v.Chaperon); v.Pod.UID = "pod" }
func reported(v *View)   { v.Chaperon.Status = Next(*v).Status }
func held(v *View)       { created(v); reported(v) }
func released(v *View)   { v.Chaperon.Spec.Release = "pod" }
func ungated(v *View)    { v.Pod.Spec.SchedulingGates = nil }
func candidate(v *View)  { held(v); released(v); ungated(v) }
func running(v *View)    { candidate(v); v.Pod.Spec.NodeName, v.Pod.Status.Phase = "node", "Running" }
func succeeded(v *View)  { v.Pod.Status.Phase = corev1.PodSucceeded }
func failed(v *View)     { v.Pod.Status.Phase = corev1.PodFailed }
func impatient(v *View)  { v.Chaperon.Spec.WhenFull = v1alpha1.WhenFullDecline }
func withdrawn(v *View)  { v.Chaperon.Spec.Withdraw = true }
func closed(v *View)     { v.Closed = true }
func noPod(v *View)      { v.Pod = nil }
func noChaperon(v *View) { v.Chaperon = nil }

func stopped(grace int64) fact {
	return func(v *View) { v.Chaperon.Spec.Stop = &v1alpha1.Stop{GracePeriodSeconds: &grace} }
}

func deleted(grace int64) fact {
	return func(v *View) {
		v.Pod.DeletionTimestamp, v.Pod.DeletionGracePeriodSeconds = new(metav1.Unix(now.Unix()+grace, 0)), &grace
	}
}

func scheduler(reason string) fact {
	return func(v *View) {
		podstatus.Set(&v.Pod.Status, corev1.PodCondition{Type: corev1.PodScheduled, Status: "False", Reason: reason, Message: "its own words"}, now)
	}
}

func TestNext(t *testing.T) {
	full := scheduler("Unschedulable")
	nominated := func(v *View) { v.Pod.Status.NominatedNodeName = "node" }
	queued := func(v *View) { v.Pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "kueue"}} }
	replaced := func(v *View) { v.Pod.UID = "another" }
	stuck := func(v *View) { v.Chaperon.Status = RefusedRelease(*v, errors.New("denied")).Status }
	letGo := func(v *View) { v.Pod.Finalizers = nil }
	foreign := func(v *View) { v.Pod = &corev1.Pod{} }
	inherited := func(v *View) { created(v); v.Pod.OwnerReferences[0].UID = "earlier" }

	for _, tc := range []struct {
		name  string
		given given
		// A question mark asks for a live read first.
		want string
	}{
		{"an offer gets a pod", nil, "Hold"},
		{"unless it is taken back first", given{withdrawn}, "Report Declined Withdrawn"},
		{"the pod's UID is reported", given{created}, "Report Held pod"},
		{"a pod that cannot be released is withdrawn", given{held, released, stuck}, "Withdraw"},
		{"and declined for that cause", given{held, released, stuck, deleted(0)}, "Report Declined Refused pod"},
		{"the gate stays without a release", given{held}, ""},
		{"or with a release for another UID", given{created, replaced, reported, released}, ""},
		{"the released pod is ungated", given{held, released}, "Ungate"},
		{"unless it is withdrawn too", given{held, released, withdrawn}, "Withdraw"},
		{"a pod that someone else ungated is withdrawn", given{held, ungated}, "Withdraw?"},
		{"and counts as refused", given{held, ungated, deleted(0)}, "Report Declined Refused pod"},

		{"a candidate waits for its scheduler", given{candidate}, ""},
		{"whose error is passed on", given{candidate, scheduler("SchedulerError")}, "Report Held SchedulerError pod"},
		{"Wait leaves it Unschedulable", given{candidate, full}, "Report Waiting Unschedulable pod"},
		{"Decline withdraws it", given{impatient, candidate, full}, "Withdraw"},
		{"unless it is nominated", given{impatient, candidate, full, nominated}, "Report Waiting Preempting pod"},
		{"a pod that a quota holds is withdrawn, also where it would wait for a node", given{candidate, scheduler("QuotaExceeded")}, "Withdraw"},
		{"and declined in the quota's words", given{candidate, scheduler("QuotaExceeded"), deleted(0)}, "Report Declined QuotaExceeded pod"},
		{"Decline leaves a pod that is gated by someone else", given{impatient, candidate, queued}, "Report Waiting SchedulingGated pod"},
		{"a stop withdraws a candidate", given{candidate, stopped(1)}, "Withdraw"},
		{"one that has failed unbound is withdrawn", given{candidate, failed}, "Withdraw"},

		{"a deleted candidate is Declined", given{candidate, deleted(0)}, "Report Declined Deleted pod"},
		{"for lack of room", given{impatient, candidate, full, deleted(0)}, "Report Declined Unschedulable pod"},
		{"even if garbage collection failed it", given{candidate, withdrawn, deleted(0), failed}, "Report Declined Withdrawn pod"},
		{"its finalizer goes after the verdict", given{candidate, deleted(0), reported}, "LetGo"},
		{"and no second pod is made", given{candidate, deleted(0), reported, noPod}, ""},
		{"a pod that is gone with no verdict is Lost", given{candidate, withdrawn, noPod}, "Report Lost Deleted pod?"},

		{"a binding is reported", given{running}, "Report Bound Running pod"},
		{"once", given{running, reported}, ""},
		{"and beats a withdrawal", given{running, withdrawn}, "Report Bound Running pod"},
		{"a stale unbound copy does not undo it", given{running, reported, withdrawn, func(v *View) { v.Pod.Spec.NodeName = "" }}, ""},
		{"a stop deletes the delegate", given{running, stopped(30)}, "Delete 30"},
		{"once", given{running, stopped(30), deleted(30), reported}, ""},
		{"or again with less grace", given{running, stopped(1), deleted(30)}, "Delete 1"},
		{"the last status is recorded first", given{running, succeeded, stopped(1)}, "Report Finished Succeeded pod"},
		{"then the finalizer goes", given{running, succeeded, reported}, "LetGo"},
		{"and the pod stays for its logs", given{running, succeeded, reported, letGo}, ""},
		{"a finished delegate never runs again", given{running, succeeded, reported, noPod}, ""},

		{"a closed namespace refuses an offer", given{closed}, "Report Declined Refused?"},
		{"and a candidate", given{candidate, closed}, "Report Held Refused pod?"},
		{"but ends no delegate", given{running, reported, closed}, ""},

		{"a pod with no chaperon is deleted", given{running, noChaperon}, "Delete?"},
		{"and let go", given{running, noChaperon, deleted(30)}, "LetGo?"},
		{"so is a second pod from a late create", given{held, replaced}, "Delete?"},
		{"also after a verdict that names none", given{withdrawn, reported, created}, "Delete?"},
		{"an earlier chaperon's pod is waited out", given{inherited, deleted(30), letGo}, ""},
		{"someone else's pod is never touched", given{foreign, noChaperon}, ""},
		{"but left for the API server to name", given{foreign}, "Hold"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			v := tc.given.view()
			before := View{Chaperon: v.Chaperon.DeepCopy(), Pod: v.Pod.DeepCopy(), Closed: v.Closed, Now: now}
			step := Next(v)
			got := strings.Join(strings.Fields(fmt.Sprintln(step.Action, step.Status.Phase, step.Status.Reason, step.Status.PodUID)), " ")
			if step.GracePeriodSeconds != nil {
				got += fmt.Sprint(" ", *step.GracePeriodSeconds)
			}
			if step.Confirm {
				got += "?"
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
			if diff := cmp.Diff(before, v); diff != "" {
				t.Errorf("the cached objects were edited:\n%s", diff)
			}
		})
	}
}

func TestAnswersAreInTheClustersOwnWords(t *testing.T) {
	v := given{candidate, scheduler("Unschedulable")}.view()
	v.ScaleUp = &v1alpha1.ScaleUpVerdict{Outlook: v1alpha1.ScaleUpCannot}
	if got := Next(v).Status; got.Message != "its own words" || got.ScaleUp != v.ScaleUp {
		t.Errorf("a waiting pod's status is %+v", got)
	}
	got := Refused(given{}.view(), errors.New(strings.Repeat("exceeded quota ", 100))).Status
	if got.Phase != v1alpha1.ChaperonDeclined || !strings.HasPrefix(got.Message, "exceeded quota") || len(got.Message) > text.MaxMessage {
		t.Errorf("a refused pod's status is %+v", got)
	}
}

func TestOnlyANewBindingWaitsForTheKubelet(t *testing.T) {
	assigned := func(v *View) { v.Pod.Spec.NodeName = "node" }
	started := func(v *View) { v.Pod.Status.StartTime = new(metav1.NewTime(now)) }
	for name, tc := range map[string]struct {
		facts given
		want  bool
	}{
		"just bound":            {given{candidate, assigned}, true},
		"the kubelet spoke":     {given{candidate, assigned, started}, false},
		"the kubelet refused":   {given{candidate, assigned, failed}, false},
		"the source takes back": {given{candidate, assigned, withdrawn}, false},
		"it has waited":         {given{candidate, scheduler(corev1.PodReasonUnschedulable), reported, assigned}, false},
		"only held":             {given{created}, false},
	} {
		v := tc.facts.view()
		if step := Next(v); step.Action != Report || reportsOnlyABinding(v, step) != tc.want {
			t.Errorf("%s: the step is %q, and waiting for the kubelet should be %t", name, step.Action, tc.want)
		}
	}
}
