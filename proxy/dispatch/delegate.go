package dispatch

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/protocol"
)

const reasonNotUpdated = "NotUpdatedInTarget"

// Delegate is the way to the pod that runs for a proxy pod.
type Delegate struct {
	Session *fleet.Session
	// Name is its name in the target.
	Name string
}

// NodeOf returns the virtual node that a proxy pod is bound to, or "" for any other pod.
func (d *Dispatcher) NodeOf(name cache.ObjectName) string {
	if pod := d.pod(name); protocol.ClaimOf(pod) != nil {
		return pod.Spec.NodeName
	}
	return ""
}

// DelegateOf finds a proxy pod's delegate. It leads only to a pod that this source
// made for that very pod, whatever the claim says.
func (d *Dispatcher) DelegateOf(name cache.ObjectName) (Delegate, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	v := d.viewLocked(name)
	claim := protocol.ClaimOf(v.Pod)
	if claim == nil || v.Pod.Spec.NodeName == "" {
		return Delegate{}, fmt.Errorf("pod %s has no delegate", name)
	}
	l := d.lanes[claim.Node]
	if l == nil {
		return Delegate{}, fmt.Errorf("the target behind %s is out of reach", claim.Node)
	}
	if chaperon := v.Claimed(claim); chaperon == nil || chaperon.Spec.Source.PodUID != v.Pod.UID {
		return Delegate{}, fmt.Errorf("the delegate of pod %s is gone", name)
	}
	return Delegate{l.session, claim.Chaperon}, nil
}

// Session returns the current session with a target, or nil.
func (d *Dispatcher) Session(node string) *fleet.Session {
	d.mu.Lock()
	defer d.mu.Unlock()
	if l := d.lanes[node]; l != nil {
		return l.session
	}
	return nil
}

// passOnWarnings makes events of what is new in a chaperon.
func (d *Dispatcher) passOnWarnings(l *lane, name cache.ObjectName, before, after *v1alpha1.PodChaperon) {
	pod := d.pod(name)
	if pod == nil || pod.UID != after.Spec.Source.PodUID {
		return
	}
	where := l.session.Member().Name + ": "
	for _, warning := range after.Status.Warnings {
		if !slices.ContainsFunc(before.Status.Warnings, func(w v1alpha1.Warning) bool { return w.Reason == warning.Reason && w.Time.Equal(&warning.Time) }) {
			d.warn(pod, warning.Reason, where+warning.Message)
		}
	}
	if update := after.Status.Update; update != nil && update.Refusal != "" && (before.Status.Update == nil || before.Status.Update.Revision != update.Revision) {
		d.warn(pod, reasonNotUpdated, where+update.Refusal)
	}
}

func (d *Dispatcher) warn(pod *corev1.Pod, reason, note string) {
	d.Recorder.Eventf(pod, nil, corev1.EventTypeWarning, reason, "Running", "%s", text.Truncate(note, text.MaxMessage))
}
