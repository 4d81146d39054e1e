package chaperon

import (
	"fmt"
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
