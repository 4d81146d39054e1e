package dispatch

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/proxy/protocol"
)

// troubleInterval is how often a pod is looked at while its fate hangs on a
// timeout of a silent or draining target.
const troubleInterval = time.Second

// syncPod takes one step on a proxy pod. The watch event for it brings the next.
func (d *Dispatcher) syncPod(ctx context.Context, name cache.ObjectName) error {
	v := d.view(name)
	if v.Pod == nil || d.echo.Awaited(v.Pod) {
		return nil
	}
	undecided := v.Pod.Spec.NodeName == "" || v.Pod.DeletionTimestamp != nil
	if !podstatus.Terminal(&v.Pod.Status) && (v.Home.Draining || !v.Home.SilentSince.IsZero() && undecided) {
		d.queue.AddAfter(name, troubleInterval)
	}

	step := protocol.NextForPod(v)
	err := d.write(ctx, v, step)
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return nil // The pod has changed, so an event is on its way.
	case step.Action == protocol.Evict && apierrors.IsTooManyRequests(err):
		return nil // A disruption budget says not yet.
	case err != nil:
		return fmt.Errorf("%s: %w", step.Action, err)
	}
	d.record(v.Pod, step)
	return nil
}

func (d *Dispatcher) write(ctx context.Context, v protocol.View, step protocol.PodStep) error {
	pod := v.Pod
	pods := d.Client.CoreV1().Pods(pod.Namespace)
	identity := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
	deletion := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}

	switch step.Action {
	case "":
		return nil
	case protocol.Bind:
		err := pods.Bind(ctx, &corev1.Binding{ObjectMeta: identity, Target: corev1.ObjectReference{Kind: "Node", Name: step.Node}}, metav1.CreateOptions{})
		if err == nil {
			d.echo.Changed(pod)
		}
		return err
	case protocol.Evict:
		// The client would otherwise sit out a budget's Retry-After, ten times over.
		return d.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
			Body(&policyv1.Eviction{ObjectMeta: identity, DeleteOptions: &deletion}).MaxRetries(0).Do(ctx).Error()
	case protocol.Delete:
		return pods.Delete(ctx, pod.Name, deletion)
	case protocol.Remove:
		deletion.GracePeriodSeconds = new(int64(0))
		return pods.Delete(ctx, pod.Name, deletion)
	default:
		err := d.updateStatus(ctx, pod, step.Status)
		if step.Action == protocol.Mirror && apierrors.IsInvalid(err) {
			// The target allows its containers a change of state that the source does
			// not. The phase and conditions matter more.
			status := step.Status.DeepCopy()
			status.InitContainerStatuses, status.ContainerStatuses = pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses
			if equality.Semantic.DeepEqual(status, &pod.Status) {
				return nil
			}
			return d.updateStatus(ctx, pod, status)
		}
		return err
	}
}

func (d *Dispatcher) updateStatus(ctx context.Context, pod *corev1.Pod, status *corev1.PodStatus) error {
	next := *pod
	next.Status = *status
	updated, err := d.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, &next, metav1.UpdateOptions{})
	if err == nil {
		d.echo.Wrote(pod, updated.ResourceVersion)
	}
	return err
}

// record gives a step that was taken the event that a user would look for.
func (d *Dispatcher) record(pod *corev1.Pod, step protocol.PodStep) {
	event := func(kind, reason, action, note string) {
		d.Recorder.Eventf(pod, nil, kind, reason, action, "%s", text.Truncate(note, text.MaxMessage))
	}
	switch step.Action {
	case protocol.Bind:
		event(corev1.EventTypeNormal, "Scheduled", "Binding", fmt.Sprintf("Successfully assigned %s/%s to %s", pod.Namespace, pod.Name, step.Node))
	case protocol.Explain:
		before, after := podstatus.Condition(&pod.Status, corev1.PodScheduled), podstatus.Condition(step.Status, corev1.PodScheduled)
		if before == nil || before.Message != after.Message {
			event(corev1.EventTypeWarning, "FailedScheduling", "Scheduling", after.Message)
		}
	case protocol.Fail:
		event(corev1.EventTypeWarning, step.Status.Reason, "Failing", step.Status.Message)
	default:
	}
}
