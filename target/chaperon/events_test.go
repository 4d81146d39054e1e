package chaperon

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestWarningsSettle(t *testing.T) {
	var events []*corev1.Event
	var warnings []v1alpha1.Warning
	add := func(kind, reason, message string, after time.Duration) string {
		events = append(events, &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%03d", len(events))}, Type: kind, Reason: reason, Message: message, LastTimestamp: metav1.NewTime(now.Add(after)),
		})
		warnings = withWarnings(warnings, events)
		// Or else the agent would write for ever.
		if again := withWarnings(warnings, events); fmt.Sprint(again) != fmt.Sprint(warnings) {
			t.Fatalf("%v became %v with no new event", warnings, again)
		}
		var messages []string
		for _, warning := range warnings {
			messages = append(messages, warning.Message)
		}
		return fmt.Sprint(messages)
	}
	for i, step := range [][2]string{
		{add("Normal", "Pulling", "pulling", 0), "[]"},
		{add("Warning", "FailedScheduling", "no node", 0), "[]"},
		{add("Warning", "Failed", "no such image", 0), "[no such image]"},
		{add("Warning", "Failed", "ErrImagePull", time.Second), "[no such image]"},
		{add("Warning", "Failed", "still none", repeatAfter), "[still none]"},
	} {
		if step[0] != step[1] {
			t.Errorf("after event %d: got %s, want %s", i, step[0], step[1])
		}
	}
	for i := range 2 * maxWarnings {
		add("Warning", fmt.Sprint("Reason", i), "", time.Duration(i%3)*repeatAfter)
	}
	if len(warnings) != maxWarnings {
		t.Errorf("there are %d warnings", len(warnings))
	}
}

func TestNormalEventsAreBounded(t *testing.T) {
	start := time.Unix(1000, 0)
	event := func(reason string, container int, after time.Duration) *corev1.Event {
		return &corev1.Event{
			Type: corev1.EventTypeNormal, Reason: reason, Source: corev1.EventSource{Component: kubelet},
			InvolvedObject: corev1.ObjectReference{FieldPath: fmt.Sprint(container)}, LastTimestamp: metav1.NewTime(start.Add(after)),
		}
	}
	known, wait := withEvents(nil, []*corev1.Event{event("Pulling", 0, 0), event("Pulled", 0, time.Second)}, start.Add(time.Second))
	if len(known) != 2 || wait != eventDelay-time.Second {
		t.Errorf("new events give %v, and a wait of %s", known, wait)
	}
	for after, repeated := range map[time.Duration]bool{time.Minute: false, repeatAfter: true} {
		if next, _ := withEvents(known, []*corev1.Event{event("Pulling", 0, after)}, start.Add(after)); slices.Equal(next, known) == repeated {
			t.Errorf("a repeat after %s gives %v", after, next)
		}
	}

	var many []*corev1.Event
	for i := range 3 * maxEvents {
		many = append(many, event("Started", i, time.Duration(i/10)*time.Second))
	}
	known, _ = withEvents(nil, many, start)
	if next, _ := withEvents(known, many, start); len(known) != maxEvents || !slices.Equal(next, known) {
		t.Errorf("too many events give %v, and then %v", known, next)
	}
}
