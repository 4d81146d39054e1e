package dispatch

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"outrigger.dev/outrigger/proxy/protocol"
)

// errUnchanged means that the API server dropped all that was new in a status. No event will follow.
var errUnchanged = errors.New("the status is unchanged")

// syncPod takes one step on a proxy pod. The watch event for it brings the next.
func (d *Dispatcher) syncPod(ctx context.Context, name cache.ObjectName) error {
	v := d.view(name)
	if v.Pod == nil || d.echo.Awaited(v.Pod) {
		return nil
	}
	if at := protocol.RecheckAt(v); !at.IsZero() {
		d.queue.AddAfter(name, at.Sub(v.Now))
	}

	step := protocol.NextForPod(v)
	err := d.write(ctx, v, step)
	if errors.Is(err, errUnchanged) && step.Action == protocol.Mirror {
		v.Mirrored = true
		step = protocol.NextForPod(v)
		err = d.write(ctx, v, step)
	}
	if step.Action != "" {
		klog.FromContext(ctx).V(2).Info("Step in the source", "pod", name, "action", step.Action, "err", err)
	}
	switch {
	case errors.Is(err, errUnchanged):
		return nil
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return nil // The pod has changed, so an event is on its way.
	case step.Action == protocol.Evict && apierrors.IsTooManyRequests(err):
		return nil // A disruption budget says not yet.
	case err != nil:
		return fmt.Errorf("%s: %w", step.Action, err)
	}
	d.record(v.Pod, step)
	stepTaken(v, step)
	return nil
}

func (d *Dispatcher) write(ctx context.Context, v protocol.View, step protocol.PodStep) error {
	pod := v.Pod
	switch step.Action {
	case "":
		return nil
	case protocol.Bind:
		err := d.writer.Bind(ctx, pod, step.Node)
		if err == nil {
			d.echo.Changed(pod)
		}
		return err
	case protocol.Evict:
		return d.Evict(ctx, pod)
	case protocol.Delete:
		return d.writer.Delete(ctx, pod, step.GracePeriodSeconds)
	case protocol.Remove:
		return d.writer.Remove(ctx, pod)
	default:
		err := d.updateStatus(ctx, pod, step.Status)
		if step.Action == protocol.Mirror && apierrors.IsInvalid(err) {
			// The target allows its containers a change of state that the source does
			// not. The phase and conditions matter more.
			status := step.Status.DeepCopy()
			status.InitContainerStatuses, status.ContainerStatuses = pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses
			status.EphemeralContainerStatuses = pod.Status.EphemeralContainerStatuses
			if equality.Semantic.DeepEqual(status, &pod.Status) {
				return errUnchanged
			}
			return d.updateStatus(ctx, pod, status)
		}
		return err
	}
}

func (d *Dispatcher) updateStatus(ctx context.Context, pod *corev1.Pod, status *corev1.PodStatus) error {
	updated, err := d.writer.SetStatus(ctx, pod, status)
	if err != nil {
		return err
	}
	if updated.ResourceVersion == pod.ResourceVersion {
		return errUnchanged
	}
	d.echo.Changed(pod)
	return nil
}
