package dispatch

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/sizes"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/translate"
)

// resizeRetry is how often a resize that a cap holds back is looked at again.
const resizeRetry = 5 * time.Second

// passOnChanges tells the target what has changed in a claimed pod since its offer.
func (d *Dispatcher) passOnChanges(ctx context.Context, l *lane, v protocol.View) error {
	claim := protocol.ClaimOf(v.Pod)
	if claim == nil || claim.Node != l.session.Node {
		return nil
	}
	chaperon := v.Claimed(claim)
	if chaperon == nil || chaperon.Status.Phase.Final() || d.echo.Awaited(chaperon) {
		return nil
	}
	pod, revision, deferral := v.Pod, translate.Revision(v.Pod), ""
	if revision != chaperon.Spec.Revision {
		// Until the state counts this version, another pod could be resized into the same part of a cap.
		if !d.State.HasSeen(pod) {
			return nil
		}
		var err error
		if pod, deferral, err = d.withinCaps(ctx, l, pod, claim); err != nil {
			return client.IgnoreNotFound(err)
		}
		revision = translate.Revision(pod)
	}
	if deferral != "" {
		l.queue.AddAfter(cache.MetaObjectToName(pod), resizeRetry)
	}
	if deferral != v.ResizeDeferred {
		// A resize goes ahead at the next look, when others have had to count it.
		if d.State.ResizeDeferred(pod, deferral); deferral == "" {
			return nil
		}
	}
	if revision != chaperon.Spec.Revision {
		return d.sendUpdate(ctx, l, pod, chaperon, revision)
	}
	return nil
}

// withinCaps returns a pod as its delegate may have it. That is with the old resources, and the reason, if
// the new would exceed a cap.
func (d *Dispatcher) withinCaps(ctx context.Context, l *lane, pod *corev1.Pod, claim *protocol.Claim) (*corev1.Pod, string, error) {
	// The cache keeps no templates, so the old resources cost a request. Most pods would fit if they had none.
	if !d.Forbids(pod, &corev1.Pod{}, claim.Place).Given() {
		return pod, "", nil
	}
	chaperon, err := l.session.Client().Chaperon(ctx, pod.Namespace, claim.Chaperon)
	if err != nil {
		return nil, "", err
	}
	asRunning := translate.WithResourcesOf(pod, chaperon)
	if limit := d.Forbids(pod, asRunning, claim.Place); limit.Given() {
		return asRunning, limit.String(), nil
	}
	return pod, "", nil
}

func (d *Dispatcher) sendUpdate(ctx context.Context, l *lane, pod *corev1.Pod, chaperon *v1alpha1.PodChaperon, revision string) error {
	update, err := translate.Update(pod, chaperon.Spec.PodPatch)
	if err != nil {
		d.warn(pod, reasonNotUpdated, err.Error())
		return nil
	}
	// A merge patch could not remove a label. Strings and API types always encode.
	encoded, _ := json.Marshal(update)
	if len(encoded) > sizes.Update {
		d.warn(pod, reasonNotUpdated, fmt.Sprintf("the pod's labels, annotations and other changeable parts take %d bytes as JSON, and the limit is %d: shorten them", len(encoded), sizes.Update))
		return nil
	}
	patch := fmt.Appendf(nil, `[{"op":"add","path":"/spec/revision","value":%q},{"op":"add","path":"/spec/update","value":%s}]`, revision, encoded)
	version, err := l.session.Client().Patch(ctx, chaperon, types.JSONPatchType, patch)
	switch {
	case err == nil:
		d.echo.Wrote(chaperon, version)
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsRequestEntityTooLargeError(err):
		// Its namespace was closed, for one. That may change with no event.
		d.warn(pod, reasonNotUpdated, l.session.Member().Name+": "+err.Error())
		l.queue.AddAfter(cache.MetaObjectToName(pod), time.Minute)
		return nil
	}
	return client.IgnoreNotFound(err)
}
