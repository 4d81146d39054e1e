package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleetsummary"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
)

func waitsIn(line string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceName(line): resource.MustParse("2")}}}}
		pod.Status.Conditions = []corev1.PodCondition{{Type: protocol.WaitingCondition, Message: `{"awaits": "InLine", "line": "` + line + `"}`}}
	}
}

// printed returns a table's rows, with one space between cells, and no age.
func printed(queue *Queue, items []Waiting) (rows []string) {
	age := slices.Index(queue.header(&Terminal{}), cell{text: "AGE"})
	for _, cells := range queue.rows(&Terminal{}, items) {
		var words []string
		for _, c := range slices.Delete(cells, age, age+1) {
			words = append(words, c.text)
		}
		rows = append(rows, strings.Join(words, " "))
	}
	return rows
}

func TestQueue(t *testing.T) {
	gpu, theirs := waitsIn("gpu"), func(pod *corev1.Pod) { pod.Namespace = "other" }
	urgent := func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(5)) }
	gate := func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "kueue"}} }
	own := []*corev1.Pod{
		member("b", "train", gpu), member("c", "train", gpu), member("e", "", gpu), member("f", "", waitsIn("cpu")), member("g", "", gate), member("z", "", gpu, urgent),
		member("h", "", gpu, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }),
	}
	all := append([]*corev1.Pod{member("a", "", gpu, theirs), member("d", "", gpu, theirs)}, own...)
	var waiters []fleetsummary.Waiter
	for _, pod := range all {
		waiters = append(waiters, fleetsummary.Waiter{Line: fleetsummary.LineOf(pod), Rank: placement.RankOf(pod)})
	}
	summary := &v1alpha1.FleetSummary{Status: v1alpha1.FleetSummaryStatus{Lines: fleetsummary.Lines(waiters)["team"]}}

	want := []string{
		"z <none> 1 gpu=2 5 1/6 0 InLine",
		"Group/train <none> 2 gpu=4 0 3/5 1 InLine",
		"e <none> 1 gpu=2 0 6/6 2 InLine",
		"f <none> 1 cpu=2 0 1/1 0 InLine",
		"g <none> 1 <none> 0 - - SchedulingGated",
	}
	for user, b := range map[string]*backlog{"the platform": {pods: all}, "a tenant": {pods: own, namespace: "team", summary: summary}} {
		queue := b.queue("team")
		if diff := cmp.Diff(want, printed(queue, queue.Items)); diff != "" {
			t.Errorf("for %s (-want +got):\n%s", user, diff)
		}
	}
	blind := (&backlog{pods: own, namespace: "team"}).queue("team")
	if got := printed(blind, blind.Items)[2]; got != "e <none> 1 gpu=2 0 4/4 <unknown> InLine" {
		t.Errorf("with no summary it has %q", got)
	}
}

func TestAWatchPrintsWhatChanges(t *testing.T) {
	gpu := waitsIn("gpu")
	a, b, c, d := member("a", "", gpu), member("b", "", gpu), member("c", "", gpu), member("d", "", gpu)
	before, after := (&backlog{pods: []*corev1.Pod{a, b, c}}).queue(""), (&backlog{pods: []*corev1.Pod{a, c, d, member("e", "", gpu)}}).queue("")
	want := []string{
		"team b <none> 0 <none> 0 - - NoLongerWaiting", "team c <none> 1 gpu=2 0 2/4 0 InLine", "team d <none> 1 gpu=2 0 3/4 0 InLine", "team e <none> 1 gpu=2 0 4/4 0 InLine",
	}
	if diff := cmp.Diff(want, printed(after, after.changesSince(before))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
