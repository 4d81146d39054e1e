package dispatch

import (
	"fmt"
	"time"

	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/protocol"
)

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
	v := d.State.View(name, time.Now())
	claim := protocol.ClaimOf(v.Pod)
	if claim == nil || v.Pod.Spec.NodeName == "" {
		return Delegate{}, fmt.Errorf("pod %s has no delegate", name)
	}
	l := d.lane(claim.Node)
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
	if l := d.lane(node); l != nil {
		return l.session
	}
	return nil
}
