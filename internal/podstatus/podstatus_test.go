package podstatus

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var earlier, now = metav1.Unix(100, 0), metav1.Unix(200, 0)

func ready(status corev1.ConditionStatus, reason string, since metav1.Time) corev1.PodCondition {
	return corev1.PodCondition{Type: corev1.PodReady, Status: status, Reason: reason, LastTransitionTime: since}
}

func TestSet(t *testing.T) {
	for _, tc := range []struct {
		name      string
		set, want corev1.PodCondition
	}{
		{"the same status keeps its time", ready("True", "New", now), ready("True", "New", earlier)},
		{"a new status brings its own time", ready("False", "", metav1.Unix(150, 0)), ready("False", "", metav1.Unix(150, 0))},
		{"or else takes now, as it will be stored", ready("False", "", metav1.Time{}), ready("False", "", now)},
	} {
		status := &corev1.PodStatus{Conditions: []corev1.PodCondition{ready("True", "Old", earlier)}}
		Set(status, tc.set, now.Add(time.Millisecond))
		if diff := cmp.Diff([]corev1.PodCondition{tc.want}, status.Conditions); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.name, diff)
		}
	}
}

func TestFailEndsWhatRunsAndGivesTheFirstCause(t *testing.T) {
	done := corev1.ContainerStatus{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}}}
	status := &corev1.PodStatus{
		Phase:                 corev1.PodRunning,
		Conditions:            []corev1.PodCondition{ready("True", "", earlier)},
		InitContainerStatuses: []corev1.ContainerStatus{done},
		ContainerStatuses:     []corev1.ContainerStatus{{Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: earlier}}}},
	}
	Disrupt(status, "Preempted", "first", now.Time)
	Disrupt(status, "Deleted", "second", now.Time)
	Fail(status, now.Time)
	Fail(status, now.Add(time.Hour))

	want := &corev1.PodStatus{
		Phase: corev1.PodFailed, Reason: "Preempted", Message: "first",
		Conditions: []corev1.PodCondition{
			ready("False", "PodFailed", now),
			{Type: corev1.DisruptionTarget, Status: "True", Reason: "Preempted", Message: "first", LastTransitionTime: now},
		},
		InitContainerStatuses: []corev1.ContainerStatus{done},
		ContainerStatuses: []corev1.ContainerStatus{{Started: new(false), State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: 137, Reason: "ContainerStatusUnknown", Message: "The pod ended before the container's exit was reported", StartedAt: earlier, FinishedAt: now,
		}}}},
	}
	if diff := cmp.Diff(want, status); diff != "" {
		t.Errorf("status (-want +got):\n%s", diff)
	}
}

func TestFailLeavesContainersWhoseTurnNeverCame(t *testing.T) {
	waiting := corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "PodInitializing"}}}
	running := corev1.ContainerStatus{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	status := &corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{running, waiting}, ContainerStatuses: []corev1.ContainerStatus{waiting}}
	Fail(status, time.Unix(1, 0))
	if status.InitContainerStatuses[0].State.Terminated == nil || status.InitContainerStatuses[1].State.Waiting == nil || status.ContainerStatuses[0].State.Waiting == nil {
		t.Errorf("got %+v", status)
	}
}
