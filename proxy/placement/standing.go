package placement

import (
	"time"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// AnswerTimeout is how long a target has to hold a pod, and then how long its
// scheduler has to say anything about it.
const AnswerTimeout = 30 * time.Second

// Standing is how far a pod has come in the protocol.
type Standing struct {
	// Claim is the pod's claim, and Offer a later offer that is not claimed yet.
	// Either may be nil.
	Claim, Offer *Hold
	// Predecessor is a virtual node behind which an earlier pod of the same name
	// has yet to end, or "".
	Predecessor string
}

// Hold is one offer, and the target's answer so far.
type Hold struct {
	Place
	// Chaperon is the offer's name.
	Chaperon string
	// Since is when it was offered or claimed, and Deadline when a claim's wait
	// for new nodes is over.
	Since, Deadline time.Time
	// Released is set once the pod may be scheduled, and Withdrawn once it is to go.
	Released, Withdrawn bool
	Answer              v1alpha1.PodChaperonStatus
}

// Overdue reports whether the target has kept quiet for too long.
func (h *Hold) Overdue(now time.Time) bool {
	return !now.Before(h.Since.Add(AnswerTimeout))
}

// Stance says whether a pod may be offered somewhere new.
type Stance int

const (
	// Free pods are offered nowhere.
	Free Stance = iota
	// Committed pods stay where they are: an answer is due, or moving is unsafe.
	Committed
	// Waiting pods wait for new nodes, and leave only for room that is new.
	Waiting
	// GivenUp pods have waited in vain, and leave for any target that is left.
	GivenUp
)

// stanceOf returns a pod's stance, and when time alone will change it.
func stanceOf(s Standing, available func(node string) bool, now time.Time) (Stance, time.Time) {
	claim := s.Claim
	switch {
	case s.Offer != nil && available(s.Offer.Node):
		return Committed, time.Time{}
	case claim == nil && s.Predecessor == "":
		return Free, time.Time{}
	case claim == nil, claim.Withdrawn, !available(claim.Node):
		return Committed, time.Time{}
	}

	switch answer := &claim.Answer; {
	case answer.Phase == v1alpha1.ChaperonHeld && claim.Overdue(now):
		return GivenUp, time.Time{}
	case answer.Phase == v1alpha1.ChaperonHeld:
		return Committed, claim.Since.Add(AnswerTimeout)
	case answer.Phase != v1alpha1.ChaperonWaiting:
		return Committed, time.Time{}
	case !now.Before(claim.Deadline):
		return GivenUp, time.Time{}
	case answer.Reason != v1alpha1.ReasonUnschedulable:
		// Victims are being evicted for it, or it has a place in a queue.
		return Committed, claim.Deadline
	case answer.ScaleUp != nil && answer.ScaleUp.Outlook == v1alpha1.ScaleUpCannot:
		return GivenUp, claim.Deadline
	default:
		return Waiting, claim.Deadline
	}
}

// AnswerDue reports whether the pod is on its way into a target, and has not
// been told to wait there.
func (s Standing) AnswerDue(node string, now time.Time) bool {
	if s.Offer != nil {
		return s.Offer.Node == node && !s.Offer.Overdue(now)
	}
	if s.Claim == nil || s.Claim.Node != node {
		return false
	}
	switch s.Claim.Answer.Phase {
	case v1alpha1.ChaperonHeld:
		return !s.Claim.Overdue(now)
	case v1alpha1.ChaperonBound, v1alpha1.ChaperonFinished:
		return true
	default:
		return false
	}
}
