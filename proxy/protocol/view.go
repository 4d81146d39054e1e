// Package protocol is the source's half of the hold, claim, release protocol, as
// pure functions from what is seen to what is written next: NextForPod writes in
// the source, and NextInTarget in a target.
package protocol

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/translate"
)

// View is what the source sees under one pod name. Any of it may be stale.
type View struct {
	// Pod is nil when there is none.
	Pod *corev1.Pod
	// Chaperons are those seen in all targets, also for earlier pods of this name.
	Chaperons []Chaperon
	// Offer is the scheduler's latest choice, or nil. It lives in memory only:
	// until it is claimed, forgetting it costs nothing.
	Offer *Offer
	// Explanation is why the pod waits, or nil.
	Explanation *reason.Explanation
	// Cleared and Recalled name the chaperon of a claim that the scheduler lets go
	// ahead, or wants back.
	Cleared, Recalled string
	// Expelled says that the pod is to be ended for the sake of its group.
	Expelled bool
	// ResizeDeferred is why the delegate does not get the pod's new resources, or "".
	ResizeDeferred string
	// Vanished is a claimed pod whose chaperon a live read did not find.
	Vanished types.UID
	// Mirrored says that the API server has the delegate's status, but for fields that it drops.
	Mirrored bool
	// Home is the target of the pod's claim.
	Home Home
	Now  time.Time
}

// Chaperon is a PodChaperon, and the virtual node behind which it was seen.
type Chaperon struct {
	Node string
	*v1alpha1.PodChaperon
}

// Offer is the wish for one chaperon.
type Offer struct {
	placement.Place
	// Policy and ClusterPolicy go into the claim.
	Policy, ClusterPolicy string
	Chaperon              string
	WhenFull              v1alpha1.WhenFull
	// Adaptation is what the pod gets in that place, and Gang its PodGroup, if any.
	Adaptation   translate.Adaptation
	Gang         *v1alpha1.Gang
	Provisioning *v1alpha1.Provisioning
	// Grouped says that the pod is offered as a member of its group.
	Grouped bool
	// Provisional keeps the pod held, once claimed, until the scheduler clears it.
	Provisional bool
	// Timeout is how long the pod may wait for new nodes, once claimed.
	Timeout time.Duration
	Since   time.Time
	// StandIns are the target's own objects that the pod will use.
	StandIns []string
	// Sent is set once the target has accepted the chaperon.
	Sent bool
}

func (o *Offer) names(chaperon Chaperon) bool {
	return o != nil && o.Node == chaperon.Node && o.Chaperon == chaperon.Name
}

// Home is the condition of the target that holds a pod's claim.
type Home struct {
	// SilentSince is when it was declared silent, or zero.
	SilentSince time.Time
	// Mute is set while no news can come: it is silent, or has no agent.
	Mute bool
	// Draining is set once its Target is deleted, and Hurry when the drain no
	// longer waits for disruption budgets.
	Draining, Hurry bool
	// Cordoned is set while its virtual node would not take the pod.
	Cordoned bool
	// Unroutable is set if the source must not use the delegate's address.
	Unroutable bool
	// Unexposed names an exposed Service of the pod's that has no way there yet, or is "".
	Unexposed string
	// WrittenOff is set when nobody waits for news of this pod any more.
	WrittenOff *Cause
}

// Cause is why a proxy pod is ended.
type Cause struct {
	Reason, Message string
}

// Find returns the chaperon of that name, or nil.
func (v *View) Find(node, name string) *v1alpha1.PodChaperon {
	for _, chaperon := range v.Chaperons {
		if chaperon.Node == node && chaperon.Name == name {
			return chaperon.PodChaperon
		}
	}
	return nil
}

// Claimed returns the chaperon that speaks for the claimed pod, or nil. A
// chaperon that was deleted and made again has the name, but another pod.
func (v *View) Claimed(claim *Claim) *v1alpha1.PodChaperon {
	if chaperon := v.Find(claim.Node, claim.Chaperon); chaperon != nil && chaperon.Status.PodUID == claim.PodUID {
		return chaperon
	}
	return nil
}

// Unclaimed returns the offer, unless the claim has come of it.
func (v *View) Unclaimed(claim *Claim) *Offer {
	if v.Offer == nil || claim != nil && claim.Chaperon == v.Offer.Chaperon {
		return nil
	}
	return v.Offer
}

// PlaceOf returns where a chaperon stands, if it is a pending pod's claim or offer.
func (v *View) PlaceOf(chaperon Chaperon) (placement.Place, bool) {
	switch claim := ClaimOf(v.Pod); {
	case !Pending(v.Pod):
	case claim.names(chaperon):
		return claim.Place, true
	case v.Offer.names(chaperon):
		return v.Offer.Place, true
	}
	return placement.Place{}, false
}

// held returns the offer's chaperon if its pod is ready to be claimed, or nil.
func (v *View) held(offer *Offer) *v1alpha1.PodChaperon {
	if offer == nil {
		return nil
	}
	chaperon := v.Find(offer.Node, offer.Chaperon)
	if chaperon == nil || chaperon.Status.Phase != v1alpha1.ChaperonHeld || chaperon.Spec.Withdraw || chaperon.Spec.Stop != nil {
		return nil
	}
	return chaperon
}

// cleared reports whether a claimed pod may be released. A claim can land late, when
// its share of a cap has gone to another pod or its group has moved. Only one whose
// offer still stands was counted all along.
func (v *View) cleared(claim *Claim, chaperon Chaperon) bool {
	if v.Offer.names(chaperon) && !v.Offer.Provisional {
		return true
	}
	return v.Cleared == chaperon.Name || claim.Tier == "" && claim.ClusterPolicy == "" && !claim.Grouped && chaperon.Spec.Gang == nil
}

// Pending reports whether a pod still wants a target.
func Pending(pod *corev1.Pod) bool {
	return pod != nil && pod.Spec.NodeName == "" && !over(pod)
}

// over reports whether nothing should run for a pod any more.
func over(pod *corev1.Pod) bool {
	return pod == nil || pod.DeletionTimestamp != nil || podstatus.Terminal(&pod.Status)
}

func wasBound(chaperon *v1alpha1.PodChaperon) bool {
	return chaperon.Status.Phase == v1alpha1.ChaperonBound || chaperon.Status.Phase == v1alpha1.ChaperonFinished
}
