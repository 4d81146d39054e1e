package chaperon

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestVerdictOf(t *testing.T) {
	const autoscaler = "cluster-autoscaler"
	type events = []*corev1.Event
	event := func(source, reason string, second int64, version string) *corev1.Event {
		return &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{ResourceVersion: version},
			Source:     corev1.EventSource{Component: source}, Reason: reason, Message: reason, LastTimestamp: metav1.Unix(second, 0),
		}
	}
	series := &corev1.Event{ReportingController: "karpenter", Reason: "Nominated", Message: "again", Series: &corev1.EventSeries{LastObservedTime: metav1.NewMicroTime(now)}}

	for _, tc := range []struct {
		name   string
		events events
		want   string
	}{
		{"no events say nothing", nil, ""},
		{"nor does the scheduler's", events{event("default-scheduler", "FailedScheduling", 1, "1")}, ""},
		{"Karpenter's, with the same reason, does", events{event("karpenter", "FailedScheduling", 1, "1")}, "Cannot: FailedScheduling"},
		{"a failed scale-up outdates its start", events{event(autoscaler, "TriggeredScaleUp", 1, "2"), event(autoscaler, "FailedScaleUp", 2, "1")}, "Cannot: FailedScaleUp"},
		{"an unknown reason outdates nothing", events{event(autoscaler, "NotTriggerScaleUp", 1, "1"), event(autoscaler, "ScaleDown", 2, "2")}, "Cannot: NotTriggerScaleUp"},
		{"a tie goes to the one stored last", events{event(autoscaler, "NotTriggerScaleUp", 1, "9"), event(autoscaler, "TriggeredScaleUp", 1, "10")}, "Scaling: TriggeredScaleUp"},
		{"a series counts from its last repeat", events{series, event("karpenter", "FailedScheduling", 1, "1")}, "Scaling: again"},
	} {
		got := ""
		if verdict := verdictOf(tc.events); verdict != nil {
			got = string(verdict.Outlook) + ": " + verdict.Message
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}
