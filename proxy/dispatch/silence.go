package dispatch

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/protocol"
)

// ReasonTargetSilent is that of the event which a silent target, its node and each of its pods get.
const ReasonTargetSilent = "TargetSilent"

// At this rate, 10,000 pods are told well within the five minutes for which most tolerate a silence.
const noticesPerSecond, noticeWorkers = 100, 4

// notices are the events that a silent target's pods have yet to get. They do not go by way of the
// recorder, which would send thousands at once, or drop them and other pods' events too.
type notices struct {
	queue *worker.Queue[cache.ObjectName]
	pace  flowcontrol.RateLimiter
	// queuedFor holds, by virtual node, the start of the silence for which its pods have been queued.
	queuedFor sync.Map
}

func newNotices() *notices {
	return &notices{queue: worker.NewQueue[cache.ObjectName]("silence notices"), pace: flowcontrol.NewTokenBucketRateLimiter(noticesPerSecond, 1)}
}

// sendNotices works until ctx ends.
func (d *Dispatcher) sendNotices(ctx context.Context) {
	nodes, _ := d.nodes.List(labels.Everything()) // A lister has no errors.
	for _, node := range nodes {
		d.noteSilence(node.Name) // The last leader may not have told all.
	}
	d.notices.queue.Run(ctx, noticeWorkers, d.tellOfSilence)
}

// noteSilence queues the pods of a target, if it has gone silent.
func (d *Dispatcher) noteSilence(name string) {
	node, _ := d.nodes.Get(name)
	since := silentSince(d.Fleet.Get(name), node)
	if since.IsZero() || !d.leads() {
		d.notices.queuedFor.Delete(name)
		return
	}
	if last, _ := d.notices.queuedFor.Swap(name, since.Unix()); last == since.Unix() {
		return
	}
	for _, pod := range d.indexed(byClaim, name) {
		d.notices.queue.Add(cache.MetaObjectToName(pod))
	}
}

func (d *Dispatcher) tellOfSilence(ctx context.Context, name cache.ObjectName) error {
	pod := d.pod(name)
	if pod == nil || podstatus.Terminal(&pod.Status) {
		return nil
	}
	since := d.homeOf(pod, time.Now()).SilentSince
	if since.IsZero() {
		return nil
	}
	if err := d.notices.pace.Wait(ctx); err != nil {
		return err
	}
	_, err := d.Client.EventsV1().Events(pod.Namespace).Create(ctx, silenceEvent(pod, since, time.Now()), metav1.CreateOptions{})
	// A namespace that is being deleted takes no events, nor one whose quota of them is used up.
	if apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// silenceEvent has one name for a pod and a silence, so that neither a retry nor a new leader repeats it.
func silenceEvent(pod *corev1.Pod, since, now time.Time) *eventsv1.Event {
	return &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: fmt.Sprintf("%s.silent.%x", pod.UID, since.Unix())},
		Regarding:  corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		EventTime:  metav1.NewMicroTime(now), ReportingController: names.Proxy, ReportingInstance: names.Proxy,
		Type: corev1.EventTypeWarning, Reason: ReasonTargetSilent, Action: "Waiting",
		Note: fmt.Sprintf("The target behind %s is silent, so the pod's status may be out of date. %s", protocol.ClaimOf(pod).Node, outlook(pod, since)),
	}
}

func outlook(pod *corev1.Pod, since time.Time) string {
	at, ever := protocol.GivenUpAt(pod, since)
	switch {
	case pod.DeletionTimestamp != nil:
		return "Its deletion waits until the target is back, or is declared dead."
	case !ever:
		return "It is never given up, as it tolerates " + v1alpha1.UnreachableTaintKey + " for ever."
	default:
		return "It is given up at " + at.UTC().Format(time.RFC3339) + ", unless the target is back by then."
	}
}
