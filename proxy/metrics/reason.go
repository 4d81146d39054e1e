package metrics

import (
	"slices"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

// Reason says in one word why a pod waits. Alerts tell by it whose turn it is to act.
type Reason string

// Nobody has to act.
const (
	Answer      Reason = "Answer"
	ScaleUp     Reason = "ScaleUp"
	Preemption  Reason = "Preemption"
	Queue       Reason = "Queue"
	Line        Reason = "Line"
	Full        Reason = "Full"
	Predecessor Reason = "Predecessor"
)

// The pod's team has to.
const (
	Capped      Reason = "Capped"
	Unplaceable Reason = "Unplaceable"
	Refused     Reason = "Refused"
	Members     Reason = "Members"
)

// The operator has to.
const (
	OutOfStock        Reason = "OutOfStock"
	UnreachableTarget Reason = "UnreachableTarget"
	NoTarget          Reason = "NoTarget"
)

// Reasons are all that there are.
var Reasons = []Reason{
	Answer, ScaleUp, Preemption, Queue, Line, Full, Predecessor, Capped, Unplaceable, Refused, Members, OutOfStock, UnreachableTarget, NoTarget,
}

// ReasonOf takes nil for a pod that has not had to be told why it waits.
func ReasonOf(e *reason.Explanation) Reason {
	if e == nil {
		return Answer
	}
	switch e.Awaits {
	case reason.AnyTarget:
		return NoTarget
	case reason.Unplaceable:
		return Unplaceable
	case reason.Members:
		return Members
	case reason.Predecessor, reason.Survivors:
		return Predecessor
	case reason.UnreachableTarget:
		return UnreachableTarget
	case reason.InLine:
		return Line
	case reason.Cheaper:
		return Full
	case reason.NoTarget, reason.Capped:
		return withoutCandidate(e)
	default:
		return withCandidate(e)
	}
}

var shortages = map[reason.Shortage]Reason{reason.OutOfStock: OutOfStock, reason.Full: Full, reason.NoSuchNode: Unplaceable}

// withCandidate is for a pod that has a candidate, or is on its way to one.
func withCandidate(e *reason.Explanation) Reason {
	switch there := e.At(e.Place).Code; {
	case there == reason.Preempting:
		return Preemption
	case there == reason.Queued:
		return Queue
	case shortages[e.Shortage] != "":
		return shortages[e.Shortage]
	case there == reason.NoScheduler, there == reason.Refused:
		return Refused
	case e.Awaits == reason.ScaleUp, e.Awaits == reason.Exhausted:
		return ScaleUp
	default:
		return Answer
	}
}

// withoutCandidate goes by the place that the pod is nearest to.
func withoutCandidate(e *reason.Explanation) Reason {
	some := func(codes ...reason.Code) bool {
		return slices.ContainsFunc(e.Answers, func(a reason.Answer) bool { return slices.Contains(codes, a.Code) })
	}
	switch {
	case e.Shortage == reason.OutOfStock:
		return OutOfStock
	case e.Awaits == reason.Capped, slices.ContainsFunc(e.Answers, func(a reason.Answer) bool { return a.IsCap() }), some(reason.OverPrice, reason.NoPrice):
		return Capped
	case e.Shortage == reason.Full:
		return Full
	case some(reason.Reserved):
		return Line
	case some(reason.Unavailable, reason.OfferIgnored):
		return UnreachableTarget
	case some(reason.Refused, reason.NoScheduler, reason.GroupNotHeld):
		return Refused
	case some(reason.ClusterPolicyMalformed), !slices.ContainsFunc(e.Answers, isNotThePlatforms):
		return NoTarget
	default:
		return Unplaceable
	}
}

// isNotThePlatforms reports false where the platform has closed a target, whatever the pod asks for.
func isNotThePlatforms(a reason.Answer) bool {
	return !slices.Contains([]reason.Code{reason.Cordoned, reason.InNoClusterTier, reason.KeptForOthers, reason.TargetNotAdmitted}, a.Code)
}
