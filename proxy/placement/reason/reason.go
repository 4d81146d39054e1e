// Package reason says why a pod waits: as typed values, which programs read, and as the one
// message that is made from them. Pods store these types, so their fields must keep their meaning.
package reason

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/text"
)

// Explanation is what a pod waits for, and why it is not in each target.
type Explanation struct {
	Awaits Awaits `json:"awaits"`
	// Place is the one that the pod waits for, or is leaving.
	Place Place `json:"place,omitzero"`
	// Until is when the pod stops waiting there.
	Until metav1.Time `json:"until,omitzero"`
	// Words are the cause, for Unplaceable.
	Words string `json:"words,omitempty"`
	// Group is set for a pod that has one.
	Group *Group `json:"gang,omitempty"`
	// Policy is the PlacementPolicy that chooses the pod, and EmptyTiers those of its tiers that match no target.
	Policy     string   `json:"policy,omitempty"`
	EmptyTiers []string `json:"emptyTiers,omitempty"`
	// ClusterPolicy is a ClusterPlacementPolicy of its namespace: the one that gives the tiers, if any does.
	ClusterPolicy string `json:"clusterPolicy,omitempty"`
	// Line is equal for the pods that need the same kind of node.
	Line    string   `json:"line,omitempty"`
	Answers []Answer `json:"answers,omitempty"`
	// Shortage is set once no place that is open to the pod is expected to have a node for it. Those in line have none.
	Shortage Shortage `json:"shortage,omitempty"`
	// NotOnNodes is a label of a Target that the pod looks for on that target's nodes, which lack it.
	NotOnNodes TargetLabel `json:"notOnNodes,omitzero"`
}

// TargetLabel is the key of one of a Target's own labels.
type TargetLabel struct {
	Target string `json:"target"`
	Key    string `json:"key"`
}

// Awaits is what a pod waits for.
type Awaits string

const (
	// AnyTarget means that no target serves the pod's namespace.
	AnyTarget Awaits = "AnyTarget"
	// Unplaceable means that the pod, or something that it names, has to be corrected.
	Unplaceable Awaits = "Unplaceable"
	// NoTarget means that no target can take the pod now.
	NoTarget Awaits = "NoTarget"
	// Capped means that a policy's cap or share keeps the pod from some target, and no other can take it now.
	Capped Awaits = "Capped"
	// Cheaper means that a policy has the pod wait for a cheaper place than those that could take it now.
	Cheaper Awaits = "Cheaper"
	// InLine means that earlier pods ask for the same kind of node.
	InLine Awaits = "InLine"
	// Offered means that a target has yet to answer.
	Offered Awaits = "Offered"
	// ScaleUp means that the pod's candidate waits for a new node.
	ScaleUp Awaits = "ScaleUp"
	// InTarget means that its candidate waits for something else, such as a preemption or a queue.
	InTarget Awaits = "InTarget"
	// Exhausted means that its candidate has waited in vain, and no other target is better.
	Exhausted Awaits = "Exhausted"
	// Moving means that its candidate is being withdrawn, for another target or an earlier pod.
	Moving Awaits = "Moving"
	// Leaving means that its candidate is where the pod may no longer go.
	Leaving Awaits = "Leaving"
	// UnreachableTarget means that the target which has its candidate does not answer.
	UnreachableTarget Awaits = "UnreachableTarget"
	// Predecessor means that an earlier pod of its name, or of its group, has yet to end.
	Predecessor Awaits = "Predecessor"
	// Survivors means that the running pods of its group are being ended, so that all can start again.
	Survivors Awaits = "Survivors"
	// Members means that its group has too few pods.
	Members Awaits = "Members"
)

// Shortage is why no node is to be expected for a pod.
type Shortage string

const (
	// OutOfStock means that a pool which would suit the pod has failed to grow, and no other can.
	OutOfStock Shortage = "OutOfStock"
	// Full means that the pools which would suit it are as large as they may be.
	Full Shortage = "Full"
	// NoSuchNode means that nothing shows a node, present or to come, that would suit it.
	NoSuchNode Shortage = "NoSuchNode"
)

// Place is a target, by the name that its user gave it, and the tier that it is in.
type Place struct {
	Target string `json:"target"`
	Tier   string `json:"tier,omitempty"`
	// Pool names its nodes there, by their model of GPU and the selector of their price.
	Pool string `json:"pool,omitempty"`
}

// Group is the pods that run in one cluster.
type Group struct {
	// Kind is "" for a PodGroup.
	Kind string `json:"kind,omitempty"`
	Name string `json:"name"`
	// Has and Needs count its pods, if those are too few.
	Has   int `json:"has,omitempty"`
	Needs int `json:"needs,omitempty"`
	// Member is the pod whose answer stands for all, while it has yet to start.
	Member string `json:"member,omitempty"`
	// RunsIn is the target in which it has started, or "".
	RunsIn string `json:"runsIn,omitempty"`
	// EndsAt is when its running pods are ended, unless it is whole by then. Spared is why they will not be.
	EndsAt metav1.Time `json:"endsAt,omitzero"`
	Spared Sparing     `json:"spared,omitempty"`
}

// Sparing is why the running pods of a group are not ended for one that waits.
type Sparing string

const (
	// HasMinimum means that the group can do without the pod.
	HasMinimum Sparing = "HasMinimum"
	// NotRecreated means that nobody would create one of them again.
	NotRecreated Sparing = "NotRecreated"
	// WouldFail means that their job would fail.
	WouldFail Sparing = "WouldFail"
	// PlacedAlone means that one of them was placed before it counted as a member.
	PlacedAlone Sparing = "PlacedAlone"
	// HeldByPolicy means that a policy keeps the pod out, and no edit of one ends a running pod.
	HeldByPolicy Sparing = "HeldByPolicy"
	// OwnerUnread means that it is not known yet whether their job would fail.
	OwnerUnread Sparing = "OwnerUnread"
)

// Answer is a reason, and the places for which it holds.
type Answer struct {
	Places []Place `json:"places"`
	Reason
}

// Reason is why a pod is not in one place. The comment on each Code names the fields that go with it.
type Reason struct {
	Code Code `json:"code"`
	// Words are those of the target, or of whatever else gave the reason.
	Words string `json:"words,omitempty"`
	// Name is that of the object which the reason is about.
	Name string `json:"name,omitempty"`
	// Autoscaler is what the target's autoscaler last said, and TimedOut is set once scaleUp.timeout has run out.
	Autoscaler string `json:"autoscaler,omitempty"`
	TimedOut   bool   `json:"timedOut,omitempty"`
	// Cap is the cap of a ClusterPlacementPolicy that is reached.
	Cap Cap `json:"cap,omitzero"`
	// AtLimit is set if that autoscaler says that the pool is as large as it may be, and Ordered once it has tried to buy such a node.
	AtLimit bool `json:"atLimit,omitempty"`
	Ordered bool `json:"ordered,omitempty"`
	// Fit of a group's Total pods have room.
	Fit   int64 `json:"fit,omitempty"`
	Total int64 `json:"total,omitempty"`
}

// Cap names one cap of a policy. Tier is "" for a cap on the whole fleet.
type Cap struct {
	Tier     string `json:"tier,omitempty"`
	Resource string `json:"resource"`
}

// Code is a kind of Reason.
type Code string

// The pod may not go there.
const (
	RuledOut         Code = "RuledOut"       // Words are a filter's.
	MemberRuledOut   Code = "MemberRuledOut" // Name is another pod of the group.
	Cordoned         Code = "Cordoned"       // Words
	Volume           Code = "Volume"         // Words
	Topology         Code = "Topology"       // Words
	NoGangScheduler  Code = "NoGangScheduler"
	NativeGangOnSelf Code = "NativeGangOnSelf"
	GroupElsewhere   Code = "GangElsewhere"
	SelectorConflict Code = "SelectorConflict" // Words are the labels that the place adds.
	CapReached       Code = "CapReached"       // Name is the policy, and Words the cap.
	ShareReached     Code = "ShareReached"     // Name is the policy.
	InNoTier         Code = "InNoTier"         // Name is the policy.
	PoliciesOverlap  Code = "PoliciesOverlap"  // Name lists the policies.
	PolicyMalformed  Code = "PolicyMalformed"  // Name is the policy, and Words the fault.
	TooManyPolicies  Code = "TooManyPolicies"  // Words are the limit.
	Reserved         Code = "Reserved"
	ClusterLabels    Code = "ClusterLabels"    // Words are the requirement that is not met.
	PoolTooSmall     Code = "PoolTooSmall"     // Fit and Total
	WouldStartInPart Code = "WouldStartInPart" // Words are why it has no room for the rest.
)

// The place has the wrong GPU, or the wrong price. Where Name is a policy, it has that one's kind too.
const (
	NoSuchModel    Code = "NoSuchModel"    // Name lists those that will do, and Words those that the target has.
	Renamed        Code = "Renamed"        // Name is the target's name for the resource that Words is the source's for.
	OverPrice      Code = "OverPrice"      // Name is the policy, and Words the two prices.
	NoPrice        Code = "NoPrice"        // Name is the policy, and Words the resource.
	CheaperAwaited Code = "CheaperAwaited" // Name is the policy.
	NoBetter       Code = "NoBetter"
)

// The platform does not let the pod go there. Name is the ClusterPlacementPolicy, if the reason is one's.
const (
	ClusterCapReached      Code = "ClusterCapReached"  // Name and Cap. Words are its size.
	ClusterCapTooSmall     Code = "ClusterCapTooSmall" // The same, for a unit that exceeds the cap by itself.
	ClusterShareReached    Code = "ClusterShareReached"
	InNoClusterTier        Code = "InNoClusterTier"
	TargetNotAdmitted      Code = "TargetNotAdmitted"
	ClusterPolicyMalformed Code = "ClusterPolicyMalformed" // Name, and Words are the fault.
	KeptForOthers          Code = "KeptForOthers"
)

// The target has answered, or has failed to.
const (
	Unavailable   Code = "Unavailable" // Words
	NoAnswer      Code = "NoAnswer"
	NoVerdict     Code = "NoVerdict"
	OfferIgnored  Code = "OfferIgnored"
	GroupNotHeld  Code = "GangNotHeld"
	NoScheduler   Code = "NoScheduler"   // Name is the scheduler.
	Refused       Code = "Refused"       // Words
	Unschedulable Code = "Unschedulable" // Words, Autoscaler, TimedOut, AtLimit and Ordered
	Preempting    Code = "Preempting"    // Words and TimedOut. Name is the node.
	Queued        Code = "Queued"        // Words and TimedOut
	GroupGivenUp  Code = "GroupGivenUp"
	RejectsPods   Code = "RejectsPods" // Words are a kubelet's.
)

// The target's summary suggests this.
const (
	NoNodes        Code = "NoNodes"
	NoNodeMatch    Code = "NoNodeMatch"
	Insufficient   Code = "Insufficient" // Name lists the resources.
	TooFewFit      Code = "TooFewFit"    // Fit and Total
	RoomPromised   Code = "RoomPromised"
	RoomTaken      Code = "RoomTaken"
	NoStorageClass Code = "NoStorageClass" // Name
	MayHaveRoom    Code = "MayHaveRoom"
	LaterTier      Code = "LaterTier" // Name is the tier that comes first.
)

// Given reports whether there is a reason. The zero value is none.
func (r Reason) Given() bool {
	return r.Code != ""
}

// IsCap reports whether the reason is a policy's cap or share.
func (r Reason) IsCap() bool {
	return slices.Contains([]Code{CapReached, ShareReached, ClusterCapReached, ClusterCapTooSmall, ClusterShareReached}, r.Code)
}

// transient are the reasons that come and go with other pods.
var transient = []Code{
	NoAnswer, NoVerdict, Unschedulable, Preempting, Queued, NoNodes, NoNodeMatch, Insufficient, TooFewFit, RoomPromised, RoomTaken, MayHaveRoom, LaterTier, Reserved,
	PoolTooSmall, WouldStartInPart,
}

// At returns the reason for a place, or the zero value.
func (e *Explanation) At(place Place) Reason {
	for _, answer := range e.Answers {
		if slices.Contains(answer.Places, place) {
			return answer.Reason
		}
	}
	return Reason{}
}

// OutdatedBy reports whether an explanation names an obstacle that a later one shows to be gone.
func (e *Explanation) OutdatedBy(later *Explanation) bool {
	for _, old := range e.Answers {
		for _, place := range old.Places {
			remains := func(a Answer) bool { return a.Code == old.Code && slices.Contains(a.Places, place) }
			if !slices.Contains(transient, old.Code) && !slices.ContainsFunc(later.Answers, remains) {
				return true
			}
		}
	}
	return false
}

// maxWords bounds the text of all answers together, in bytes, in a large fleet.
const maxWords = 12 << 10

// Add gives a place its reason. Places with the same reason share one answer.
func (e *Explanation) Add(place Place, r Reason) {
	size := len(r.Words) + len(r.Autoscaler)
	for i, a := range e.Answers {
		if a.Reason == r {
			if !slices.Contains(a.Places, place) {
				e.Answers[i].Places = append(e.Answers[i].Places, place)
			}
			return
		}
		size += len(a.Words) + len(a.Autoscaler)
	}
	if size > maxWords {
		r.Words, r.Autoscaler = text.Truncate(r.Words, 80), ""
	}
	e.Answers = append(e.Answers, Answer{[]Place{place}, r})
}
