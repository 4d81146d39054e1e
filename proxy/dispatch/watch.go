package dispatch

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/metrics"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
)

// Indexes of the pod cache.
const (
	byClaim   = "claim"
	byPending = "pending"
)

// watch subscribes to changes in the source.
func (d *Dispatcher) watch(nodes cache.SharedIndexInformer) error {
	err := d.Pods.AddIndexers(cache.Indexers{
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
	registration, err := d.Pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    d.podSeen,
		DeleteFunc: d.podSeen,
		UpdateFunc: func(before, after any) {
			d.podSeen(after)
			if pod := after.(*corev1.Pod); protocol.Pending(pod) && redirected(before.(*corev1.Pod), pod) {
				d.listener.Changed(pod)
			}
		},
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

// redirected reports a new claim, or a new hint. Upstream ignores a change of status.
func redirected(before, after *corev1.Pod) bool {
	claim := protocol.ClaimOf(after)
	return !equality.Semantic.DeepEqual(protocol.ClaimOf(before), claim) ||
		claim == nil && before.Status.NominatedNodeName != after.Status.NominatedNodeName
}

func (d *Dispatcher) podSeen(obj any) {
	if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
		d.edit(name, unchanged)
	}
}

func (d *Dispatcher) targetChanged(before, after *fleet.State) {
	switch {
	case after == nil:
		d.revisit(before.Node)
	case before == nil, before.Draining() != after.Draining(), before.Agentless() != after.Agentless(), !before.FailingSince.Equal(after.FailingSince):
		d.revisit(after.Node)
	case before.Unavailable() != after.Unavailable():
		// Running pods are not affected, and there may be thousands.
		for _, name := range d.namesAt(after.Node) {
			if protocol.Pending(d.pod(name)) {
				d.edit(name, unchanged)
			}
		}
	}
}

// revisit looks again at every pod that has to do with a target.
func (d *Dispatcher) revisit(node string) {
	for _, name := range d.namesAt(node) {
		d.edit(name, unchanged)
	}
}

func (d *Dispatcher) namesAt(node string) []cache.ObjectName {
	var found []cache.ObjectName
	for _, pod := range d.indexed(byClaim, node) {
		found = append(found, cache.MetaObjectToName(pod))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, f := range d.files {
		if f.offer != nil && f.offer.Node == node {
			found = append(found, name)
		}
	}
	return found
}

func (d *Dispatcher) indexed(index, value string) []*corev1.Pod {
	// The only error is an index that does not exist.
	objects, _ := d.Pods.GetIndexer().ByIndex(index, value)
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

// HasChaperons reports whether a target is known to have a chaperon of ours that
// will yet be cleared away.
func (d *Dispatcher) HasChaperons(node string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range d.files {
		if slices.ContainsFunc(f.chaperons, func(c protocol.Chaperon) bool { return c.Node == node }) {
			return true
		}
	}
	return false
}

// chaperonSeen files a chaperon that a target has, or no longer has.
func (d *Dispatcher) chaperonSeen(l *lane, before, after *v1alpha1.PodChaperon) {
	node, chaperon := l.session.Node, after
	if after == nil {
		chaperon = before
	}
	name := cache.NewObjectName(chaperon.Namespace, chaperon.Spec.Source.PodName)
	if after != nil && after.Status.Phase != "" {
		l.answered(after.Name)
		if before == nil || before.Status.Phase != after.Status.Phase && before.Status.NodeName == "" {
			d.passOnVerdict(name, node, after)
		}
	}
	if before != nil && after != nil {
		d.passOnEvents(l, name, before, after)
	}
	d.announce(name, func(f *file, _ *corev1.Pod) {
		f.chaperons = slices.DeleteFunc(slices.Clone(f.chaperons), func(c protocol.Chaperon) bool { return c.Node == node && c.Name == chaperon.Name })
		if after != nil {
			f.chaperons = append(f.chaperons, protocol.Chaperon{Node: node, PodChaperon: after})
		}
		if f.offer != nil && f.offer.Chaperon == chaperon.Name && (after == nil || after.Status.Phase.Final()) {
			f.offer = nil
		}
	})
}

func (d *Dispatcher) passOnVerdict(name cache.ObjectName, node string, chaperon *v1alpha1.PodChaperon) {
	d.mu.Lock()
	v := d.viewLocked(name)
	d.mu.Unlock()
	place, wanted := v.PlaceOf(protocol.Chaperon{Node: node, PodChaperon: chaperon})
	switch {
	case !wanted:
	case chaperon.Status.Phase == v1alpha1.ChaperonDeclined:
		offerEnded(v, node, chaperon.Name, chaperon.Status.Reason)
		d.declined(v.Pod, place, chaperon.Name, chaperon.Status.Reason, chaperon.Status.Message)
	case chaperon.Status.NodeName != "":
		offerEnded(v, node, chaperon.Name, metrics.OutcomeBound)
		d.listener.Bound(v.Pod, place)
	}
}

// declined passes on a refusal without the name of the attempt, so that it reads
// the same for each retry, each target and each pod that it holds for.
func (d *Dispatcher) declined(pod *corev1.Pod, place placement.Place, chaperon, reason, message string) {
	message = strings.ReplaceAll(message, `pods "`+chaperon+`"`, "the pod")
	message = strings.ReplaceAll(message, ` "`+chaperon+`"`, "")
	d.listener.Declined(pod, place, reason, text.Truncate(message, text.MaxMessage))
}
