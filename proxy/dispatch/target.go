package dispatch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/follow/volume"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/state"
)

// claimRetry is when a step is taken again that a PersistentVolumeClaim has held up. No event of its chaperon will bring it.
const claimRetry = 250 * time.Millisecond

// syncTarget makes the next requests to one target for one pod name.
func (d *Dispatcher) syncTarget(ctx context.Context, l *lane, name cache.ObjectName) error {
	if !l.session.Member().Serves(name.Namespace) {
		return nil // Only a forged claim leads here.
	}
	v := d.view(name)
	steps := slices.DeleteFunc(protocol.NextInTarget(v, l.session.Node), func(step protocol.TargetStep) bool {
		return step.Chaperon != nil && d.echo.Awaited(step.Chaperon)
	})
	if slices.ContainsFunc(steps, func(step protocol.TargetStep) bool { return step.Confirm }) {
		if err := d.refreshPod(ctx, &v, name); err != nil {
			return err
		}
		steps = protocol.NextInTarget(v, l.session.Node)
	}

	var errs []error
	for _, step := range steps {
		if step.Action == protocol.Stop && step.Chaperon.Status.Phase == v1alpha1.ChaperonBound && d.delaysStops(l, v.Now) {
			l.queue.AddAfter(name, stopDelayPoll)
			continue
		}
		err := d.request(ctx, l, v, step)
		klog.FromContext(ctx).V(2).Info("Step in a target", "pod", name, "action", step.Action, "node", l.session.Node, "chaperon", step.Name, "err", err)
		// A chaperon that has changed or gone brings an event.
		if err != nil && (step.Action == protocol.Create || !apierrors.IsConflict(err) && !apierrors.IsNotFound(err)) {
			errs = append(errs, fmt.Errorf("%s of chaperon %s: %w", step.Action, step.Name, err))
		}
	}
	if len(steps) == 0 {
		return d.passOnChanges(ctx, l, v)
	}
	return errors.Join(errs...)
}

// refreshPod replaces the view's pod with a live read.
func (d *Dispatcher) refreshPod(ctx context.Context, v *protocol.View, name cache.ObjectName) error {
	pod, err := d.Client.CoreV1().Pods(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		pod = nil
	} else if err != nil {
		return fmt.Errorf("reading the proxy pod: %w", err)
	}
	if pod == nil || v.Pod == nil || pod.UID != v.Pod.UID {
		v.Offer, v.Vanished = nil, ""
	}
	v.Pod, v.Home = pod, d.homeOf(pod, v.Now)
	return nil
}

// specPatch holds the fields of a chaperon's spec that are set after its creation.
type specPatch struct {
	Release  types.UID      `json:"release,omitempty"`
	Withdraw bool           `json:"withdraw,omitempty"`
	Stop     *v1alpha1.Stop `json:"stop,omitempty"`

	EvictionRefusal *v1alpha1.EvictionRefusal `json:"evictionRefusal,omitempty"`
}

func (d *Dispatcher) request(ctx context.Context, l *lane, v protocol.View, step protocol.TargetStep) error {
	switch step.Action {
	case protocol.Create:
		return d.create(ctx, l, v.Pod, v.Offer)
	case protocol.Verify:
		return d.verify(ctx, l, v.Pod, step)
	case protocol.Release:
		return d.release(ctx, l, v.Pod, step)
	case protocol.Withdraw:
		return d.patch(ctx, l, step.Chaperon, specPatch{Withdraw: true})
	case protocol.Stop:
		return d.patch(ctx, l, step.Chaperon, specPatch{Stop: step.Stop})
	case protocol.Permit:
		return d.permit(ctx, l, v.Pod, step.Chaperon)
	case protocol.Discard:
		if err := l.volumes.BeforeDiscard(ctx, step.Chaperon); err != nil {
			l.queue.AddAfter(state.PodOf(step.Chaperon), claimRetry)
			return err
		}
		err := l.session.Client().Delete(ctx, step.Chaperon)
		if err == nil {
			d.echo.Changed(step.Chaperon)
		}
		return err
	default:
		return fmt.Errorf("unknown action %q", step.Action)
	}
}

// release lets a pod be scheduled once its volumes are in the target, or recalls it if they cannot be.
func (d *Dispatcher) release(ctx context.Context, l *lane, pod *corev1.Pod, step protocol.TargetStep) error {
	err := l.volumes.BeforeRelease(ctx, pod, step.Name)
	switch _, refused := errors.AsType[*copies.Refusal](err); {
	case err == nil:
		return d.patch(ctx, l, step.Chaperon, specPatch{Release: step.PodUID})
	case refused:
		d.State.Recall(pod, step.Name)
		return nil
	case errors.Is(err, volume.ErrTiedElsewhere):
		err = nil
	}
	// The longer that has taken, the less it is worth asking often.
	l.queue.AddAfter(cache.MetaObjectToName(pod), max(claimRetry, min(time.Since(step.Chaperon.CreationTimestamp.Time)/8, 10*time.Second)))
	return err
}

func (d *Dispatcher) patch(ctx context.Context, l *lane, chaperon *v1alpha1.PodChaperon, spec specPatch) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     specPatch         `json:"spec"`
	}
	patch.Spec = spec
	// An empty entry clears the list for good, which makes every later write cheaper.
	patch.Metadata.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	if spec.Stop != nil {
		patch.Metadata.ResourceVersion = chaperon.ResourceVersion
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	version, err := l.session.Client().Patch(ctx, chaperon, types.MergePatchType, body)
	if err == nil {
		d.echo.Wrote(chaperon, version)
	}
	return err
}

func (d *Dispatcher) verify(ctx context.Context, l *lane, pod *corev1.Pod, step protocol.TargetStep) error {
	chaperon, err := l.session.Client().Chaperon(ctx, pod.Namespace, step.Name)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	// One that lost its labels is gone too: no news of it will ever come.
	if err == nil && chaperon.Status.PodUID == step.PodUID && l.session.Labels.AsSelector().Matches(labels.Set(chaperon.Labels)) {
		return nil
	}
	d.State.Vanished(pod, step.PodUID)
	return nil
}
