package dispatch

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
)

const reasonNotUpdated = "NotUpdatedInTarget"

// record gives a step that was taken the event that a user would look for.
func (d *Dispatcher) record(pod *corev1.Pod, step protocol.PodStep) {
	switch step.Action {
	case protocol.Bind:
		d.event(pod, corev1.EventTypeNormal, "Scheduled", "Binding", fmt.Sprintf("Successfully assigned %s/%s to %s", pod.Namespace, pod.Name, step.Node))
	case protocol.Explain:
		before, after := podstatus.Condition(&pod.Status, corev1.PodScheduled), podstatus.Condition(step.Status, corev1.PodScheduled)
		switch {
		case before != nil && before.Message == after.Message:
		case protocol.Awaits(step.Status) == reason.Offered:
			d.event(pod, corev1.EventTypeNormal, "Offered", "Scheduling", after.Message) // Nothing has failed yet.
		default:
			d.event(pod, corev1.EventTypeWarning, "FailedScheduling", "Scheduling", after.Message)
		}
	case protocol.Evict:
		d.event(pod, corev1.EventTypeWarning, protocol.ReasonTargetDeleted, "Evicting", "The target behind "+pod.Spec.NodeName+" was deleted")
	case protocol.Disrupt:
		disruption := podstatus.Condition(step.Status, corev1.DisruptionTarget)
		d.event(pod, corev1.EventTypeWarning, disruption.Reason, "Evicting", disruption.Message)
	case protocol.Fail:
		d.event(pod, corev1.EventTypeWarning, step.Status.Reason, "Failing", step.Status.Message)
	default:
	}
}

// passOnEvents makes events of what is new in a chaperon.
func (d *Dispatcher) passOnEvents(l *lane, name cache.ObjectName, before, after *v1alpha1.PodChaperon) {
	pod := d.pod(name)
	if pod == nil || pod.UID != after.Spec.Source.PodUID {
		return
	}
	where := l.session.Member().Name + ": "
	for _, event := range after.Status.Events {
		if !slices.ContainsFunc(before.Status.Events, func(old v1alpha1.Event) bool { return equality.Semantic.DeepEqual(old, event) }) {
			// Without its container, one container's event would count as a repeat of another's.
			about := &corev1.ObjectReference{
				APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion, FieldPath: event.FieldPath,
			}
			d.KubeletRecorder.Eventf(about, nil, corev1.EventTypeNormal, event.Reason, "Running", "%s", where+event.Message)
		}
	}
	for _, warning := range after.Status.Warnings {
		if !slices.ContainsFunc(before.Status.Warnings, func(w v1alpha1.Warning) bool { return w.Reason == warning.Reason && w.Time.Equal(&warning.Time) }) {
			d.warn(pod, warning.Reason, where+warning.Message)
		}
	}
	if update := after.Status.Update; update != nil && update.Refusal != "" && (before.Status.Update == nil || before.Status.Update.Revision != update.Revision) {
		d.warn(pod, reasonNotUpdated, where+update.Refusal)
	}
}

func (d *Dispatcher) warn(pod *corev1.Pod, why, note string) {
	d.event(pod, corev1.EventTypeWarning, why, "Running", note)
}

func (d *Dispatcher) event(pod *corev1.Pod, kind, why, action, note string) {
	d.Recorder.Eventf(pod, nil, kind, why, action, "%s", text.Truncate(note, text.MaxMessage))
}
