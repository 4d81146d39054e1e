package chaperon

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/podstatus"
)

func TestOutcomeOf(t *testing.T) {
	// Times are in seconds from the pod's deletion.
	at := func(seconds int64) metav1.Time { return metav1.Unix(now.Unix()+seconds, 0) }
	exit := func(code int32, seconds int64) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, FinishedAt: at(seconds)}}}}
	}
	ended := func(seconds int64) fact { return func(v *View) { v.Pod.Status.ContainerStatuses = exit(0, seconds) } }
	initExited := func(code int32, seconds int64) fact {
		return func(v *View) {
			v.Pod.Spec.InitContainers = []corev1.Container{{}}
			v.Pod.Status.InitContainerStatuses, v.Pod.Status.ContainerStatuses = exit(code, seconds), []corev1.ContainerStatus{{}}
		}
	}
	disrupted := func(reason string, seconds int64) fact {
		return func(v *View) { podstatus.Disrupt(&v.Pod.Status, reason, "", at(seconds).Time) }
	}
	job := func(v *View) { running(v); v.Pod.Spec.RestartPolicy = corev1.RestartPolicyNever }
	server := func(v *View) { v.Pod.Spec.RestartPolicy = corev1.RestartPolicyAlways }
	sidecar := func(v *View) { v.Pod.Spec.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways) }

	for _, tc := range []struct {
		name       string
		given      given
		phase      corev1.PodPhase
		disruption string
	}{
		{"a success is passed on", given{succeeded, ended(0)}, "Succeeded", ""},
		{"a deleted pod runs on through its grace", given{deleted(30)}, "Running", "DeletedInTarget"},
		{"a force-deleted pod has failed", given{deleted(0)}, "Failed", "DeletedInTarget"},
		{"a preempted pod keeps that reason", given{disrupted("Preempted", 0), deleted(30), failed, ended(5)}, "Failed", "Preempted"},
		{"a clean exit on being deleted is no success", given{deleted(30), succeeded, ended(5)}, "Failed", "DeletedInTarget"},
		{"nor after the kubelet's own later deletion", given{disrupted("Evicted", -10), succeeded, ended(-5), deleted(0)}, "Failed", "Evicted"},
		{"nor in the same second, if the agent saw the order", given{deleted(30), reported, succeeded, ended(0)}, "Failed", "DeletedInTarget"},
		{"nor ever for a pod that always restarts", given{server, deleted(30), succeeded, ended(0)}, "Failed", "DeletedInTarget"},
		{"otherwise a tie keeps a success", given{deleted(30), succeeded, ended(0)}, "Succeeded", ""},
		{"and excuses a failure", given{deleted(30), failed, ended(0)}, "Failed", "DeletedInTarget"},
		{"a success stays when its node is deleted", given{succeeded, ended(-60), disrupted("DeletionByPodGC", 0), deleted(0)}, "Succeeded", ""},
		{"an earlier failure is the pod's own", given{failed, ended(-60), disrupted("Evicted", 0), deleted(0)}, "Failed", ""},
		{"also that of an init container", given{failed, initExited(1, -60), deleted(0)}, "Failed", ""},
		{"a pod that loses its node while starting is disrupted", given{failed, initExited(0, -60), disrupted("DeletionByPodGC", 0), deleted(0)}, "Failed", "DeletionByPodGC"},
		{"even if a sidecar had crashed", given{failed, initExited(1, -60), sidecar, disrupted("DeletionByPodGC", 0), deleted(0)}, "Failed", "DeletionByPodGC"},
		{"the kubelet's eviction survives a later deletion", given{failed, ended(-60), disrupted("TerminationByKubelet", -59), deleted(0)}, "Failed", "TerminationByKubelet"},
		{"a stop from the source is no disruption", given{stopped(30), deleted(30), succeeded, ended(5)}, "Succeeded", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			v := append(given{job}, tc.given...).view()
			got, disruption := outcomeOf(v.Chaperon, v.Pod, now), ""
			if condition := podstatus.Condition(got, corev1.DisruptionTarget); condition != nil {
				disruption = condition.Reason
			}
			if got.Phase != tc.phase || disruption != tc.disruption {
				t.Errorf("got %s with the disruption %q, want %s with %q", got.Phase, disruption, tc.phase, tc.disruption)
			}
		})
	}
}
