package dispatch

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/metrics"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/state"
)

// Indexes of the pod cache.
const (
	byClaim   = "claim"
	byPending = "pending"
)

// watch subscribes to changes in the source.
func (d *Dispatcher) watch(nodes cache.SharedIndexInformer) error {
	err := d.Pods.Proxies.AddIndexers(cache.Indexers{
		byClaim: func(obj any) ([]string, error) {
			if claim := protocol.ClaimOf(obj.(*corev1.Pod)); claim != nil {
				return []string{claim.Node}, nil
			}
			return nil, nil
		},
		byPending: func(obj any) ([]string, error) {
			if protocol.Pending(obj.(*corev1.Pod)) {
				return []string{""}, nil
			}
			return nil, nil
		},
	})
	if err != nil {
		return err
	}
	registration, err := d.Pods.Proxies.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    d.podSeen,
		DeleteFunc: d.podSeen,
		UpdateFunc: func(_, after any) { d.podSeen(after) },
	})
	if err != nil {
		return err
	}
	d.podsSeen = registration.HasSyncedChecker()
	_, err = nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
		if node := after.(*corev1.Node); !equality.Semantic.DeepEqual(before.(*corev1.Node).Spec, node.Spec) {
			d.revisit(node.Name)
		}
	}})
	return err
}

func (d *Dispatcher) podSeen(obj any) {
	if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
		d.State.PodSeen(name)
	}
}

func (d *Dispatcher) targetChanged(before, after *fleet.State) {
	switch {
	case after == nil:
		d.revisit(before.Node)
	case before == nil, before.Draining() != after.Draining(), before.Agentless() != after.Agentless(), !before.FailingSince.Equal(after.FailingSince),
		before.Separate() != after.Separate(), before.NeedsEntries() != after.NeedsEntries():
		d.revisit(after.Node)
	case before.Unavailable() != after.Unavailable():
		// Running pods are not affected, and there may be thousands.
		for _, name := range d.namesAt(after.Node) {
			if protocol.Pending(d.pod(name)) {
				d.State.PodSeen(name)
			}
		}
	}
}

// revisit looks again at every pod that has to do with a target.
func (d *Dispatcher) revisit(node string) {
	d.noteSilence(node)
	for _, name := range d.namesAt(node) {
		d.State.PodSeen(name)
	}
}

func (d *Dispatcher) namesAt(node string) []cache.ObjectName {
	found := d.State.OfferedTo(node)
	for _, pod := range d.indexed(byClaim, node) {
		found = append(found, cache.MetaObjectToName(pod))
	}
	return found
}

func (d *Dispatcher) indexed(index, value string) []*corev1.Pod {
	// The only error is an index that does not exist.
	objects, _ := d.Pods.Proxies.GetIndexer().ByIndex(index, value)
	pods := make([]*corev1.Pod, len(objects))
	for i, obj := range objects {
		pods[i] = obj.(*corev1.Pod)
	}
	return pods
}

// HasPods reports whether a pod that has not ended is offered to a target, or
// claimed there.
func (d *Dispatcher) HasPods(node string) bool {
	return slices.ContainsFunc(d.namesAt(node), func(name cache.ObjectName) bool {
		pod := d.pod(name)
		return pod != nil && !podstatus.Terminal(&pod.Status)
	})
}

// chaperonSeen takes nil for a chaperon that is new, or gone.
func (d *Dispatcher) chaperonSeen(l *lane, before, after *v1alpha1.PodChaperon) {
	node, now := l.session.Node, time.Now()
	if d.leads() {
		d.report(l, before, after, now)
	}
	d.State.ChaperonSeen(node, before, after, now)
}

// report passes a chaperon's news on to the pace, the metrics and the pod's events.
func (d *Dispatcher) report(l *lane, before, after *v1alpha1.PodChaperon, now time.Time) {
	node := l.session.Node
	if after != nil && after.Status.Phase != "" {
		l.answered(after.Name)
	}
	if state.HasVerdict(before, after) {
		v, outcome := d.State.View(state.PodOf(after), now), metrics.OutcomeBound
		if after.Status.Phase == v1alpha1.ChaperonDeclined {
			outcome = after.Status.Reason
		}
		l.volumes.Answered(after)
		if _, wanted := v.PlaceOf(protocol.Chaperon{Node: node, PodChaperon: after}); wanted {
			offerEnded(v, node, after.Name, outcome)
		}
	}
	if before != nil && after != nil {
		d.passOnEvents(l, state.PodOf(after), before, after)
	}
}
