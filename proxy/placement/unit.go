package placement

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// Unit is the pods that are placed together: a group that has yet to start, or else one pod.
type Unit struct {
	// Members are the pods that want a target. The first stands for all in the line.
	Members []Member
	// Group is nil for a unit of one.
	Group *Group
	// Joins is set for a pod whose group runs already.
	Joins *Started
	// Problem is why the unit cannot be placed at all, or "". The rest may then be missing.
	Problem string
	Demand  *Demand
	// Tiers are the places that it may go to, in order. Nil is any target.
	Tiers  []Tier
	Limits Limits
	Budget Budget
	// Origin is set for a placeholder: the place of the pod that is to move. Handover is set for that pod's replacement.
	Origin   *Place
	Handover *Handover
	// Rehearsed asks for the Choice and the Explanation, whatever the decision.
	Rehearsed bool
	// Peers is set if affinity, spreading or a new claim makes its choice depend on where other pods are.
	Peers bool
	// Hint is the virtual node that its status.nominatedNodeName names, or "".
	Hint string
	// Explained is what its pods were last told, or nil.
	Explained *reason.Explanation
	// History is that of the last Decision, and TurnedAway where a scheduler has declined this very unit.
	History    History
	TurnedAway []Nodes
}

// Limits is what the platform's caps on the whole fleet mean for a unit. The zero value is none.
type Limits struct {
	// Policy is a ClusterPlacementPolicy that applies: the one that gives the tiers, if any does.
	Policy string
	// Takes is what the unit counts for, with its pods that have yet to be created.
	Takes corev1.ResourceList
	// Nearest is the cap that the fewest such units would reach, or zero. Headroom is how many fit under it now.
	Nearest  reason.Reason
	Headroom int64
}

func (l *Limits) reached() bool {
	return l.Nearest.Given() && l.Headroom == 0
}

// Member is a pod, and how far it has come in the protocol.
type Member struct {
	Pod *corev1.Pod
	// Claim is the pod's claim, and Offer a later offer that is not claimed yet. Either may be nil.
	Claim, Offer *Attempt
	// Predecessor is a virtual node behind which an earlier pod of the same name has yet to end, or "".
	Predecessor string
	// OwnTiers is set for a pod of a group that is not under the group's policy. It takes the place of the unit's.
	OwnTiers []Tier
	// Demand is its own, for a pod of a group's core.
	Demand *Demand
}

// AnswerTimeout is how long a target has to hold a pod, and then how long its
// scheduler has to say anything about it.
const AnswerTimeout = 30 * time.Second

// Attempt is one offer, and the target's answer so far.
type Attempt struct {
	Place
	// Chaperon is the offer's name.
	Chaperon string
	// Since is when it was offered or claimed, and Deadline when a claim's wait for new nodes is over.
	Since, Deadline time.Time
	// Released is set once the pod may be scheduled, and Withdrawn once it is to go. Revocable says that the target has not been told so yet.
	Released, Withdrawn, Revocable bool
	Answer                         v1alpha1.PodChaperonStatus
}

func (a *Attempt) overdue(now time.Time) bool {
	return !now.Before(a.Since.Add(AnswerTimeout))
}

func (a *Attempt) bound() bool {
	return a.Answer.Phase == v1alpha1.ChaperonBound || a.Answer.Phase == v1alpha1.ChaperonFinished
}

// waitsForNode reports whether the target's scheduler has found no node. The attempt may be nil.
func (a *Attempt) waitsForNode() bool {
	return a != nil && a.Answer.Phase == v1alpha1.ChaperonWaiting && a.Answer.Reason == v1alpha1.ReasonUnschedulable
}

// autoscalerSays reports whether that is the autoscaler's last word. The attempt may be nil.
func (a *Attempt) autoscalerSays(outlook v1alpha1.ScaleUpOutlook) bool {
	return a.waitsForNode() && a.Answer.ScaleUp != nil && a.Answer.ScaleUp.Outlook == outlook
}

// isRequested reports whether the pod waits behind a ProvisioningRequest. The attempt may be nil.
func (a *Attempt) isRequested() bool {
	return a.waitsForNode() && a.Answer.ScaleUp != nil && a.Answer.ScaleUp.Requested
}

// AnswerDue reports whether the pod is on its way into a target, and has not been told to wait there.
func (m *Member) AnswerDue(node string, now time.Time) bool {
	if m.Offer != nil {
		return m.Offer.Node == node && !m.Offer.overdue(now)
	}
	if m.Claim == nil || m.Claim.Node != node {
		return false
	}
	switch m.Claim.Answer.Phase {
	case v1alpha1.ChaperonHeld:
		return !m.Claim.overdue(now)
	case v1alpha1.ChaperonBound, v1alpha1.ChaperonFinished:
		return true
	default:
		return false
	}
}

// History is what one Decision about a unit passes on to the next. A new leader starts without it.
type History struct {
	// FirstLook is when this leader first decided on the unit.
	FirstLook time.Time
	// JoinedAt is when it first did so for a pod whose group had started, or zero. NeededSince is when
	// that group came to need the pod, or zero while it can do without.
	JoinedAt, NeededSince time.Time
	// WaitedAt is where the unit last had a candidate.
	WaitedAt Nodes
	// LeftFor is the place for which a group has dropped its record, until it has the next.
	LeftFor Nodes
	// FailedClaim is the time of the last claim that was given up, so that a failure is learnt from once.
	FailedClaim time.Time
	// ScalingSince is when its autoscaler began to say that a node is coming, or zero.
	ScalingSince time.Time
	// ToldCannot is the deadline of the last claim of which the autoscaler said that no node is coming.
	ToldCannot time.Time
	// RoomSince is when the summary began to show room beside its waiting candidate, or zero.
	RoomSince time.Time
	// MovingSince is when the unit began to go from target to target, or zero while it stays.
	MovingSince time.Time
	// Unreleased is the last chaperon whose claim was seen before its release, at UnreleasedAt.
	Unreleased   string
	UnreleasedAt time.Time
	// PreemptsUntil is the end of the allowance for a preemption under way, or zero.
	PreemptsUntil time.Time
	// Reservation is the room that is being saved up for a group, or nil.
	Reservation *Reservation
}
