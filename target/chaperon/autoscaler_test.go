package chaperon

import (
	"strings"
	"testing"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/text"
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

func FuzzVerdictOf(f *testing.F) {
	f.Add("karpenter", "Nominated", "Pod should schedule on: nodeclaim/a", "7", 1)
	f.Add("cluster-autoscaler", "NotTriggerScaleUp", "é", "-1", 5000)
	f.Add("default-scheduler", "FailedScheduling", "", "", 0)
	f.Fuzz(func(t *testing.T, source, reason, message, version string, repeats int) {
		event := &corev1.Event{
			ObjectMeta:          metav1.ObjectMeta{ResourceVersion: version},
			ReportingController: source, Reason: reason, Message: strings.Repeat(message, min(max(repeats, 0), 5000)),
		}
		verdict := verdictOf([]*corev1.Event{event, event})
		switch {
		case verdict == nil:
		case source != "karpenter" && source != "cluster-autoscaler":
			t.Errorf("%q was taken for an autoscaler", source)
		case len(verdict.Message) > text.MaxMessage, utf8.ValidString(message) && !utf8.ValidString(verdict.Message):
			t.Errorf("a status cannot hold %q", verdict.Message)
		}
	})
}
