package reason

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/text"
)

// maxMessage bounds a pod's message, in bytes.
const maxMessage = 16 << 10

// Message returns the text of the pod's PodScheduled condition.
func (e *Explanation) Message() string {
	var message strings.Builder
	message.WriteString(e.Summary())
	for _, answer := range e.Answers {
		places := make([]string, len(answer.Places))
		for i, place := range answer.Places {
			places[i] = place.String()
		}
		fmt.Fprintf(&message, " [%s: %s]", strings.Join(places, ", "), answer.Reason)
	}
	return text.Truncate(message.String(), maxMessage)
}

// Summary returns the message without the targets' answers.
func (e *Explanation) Summary() string {
	var summary strings.Builder
	if e.Group != nil {
		summary.WriteString(e.Group.String() + ": ")
	}
	summary.WriteString(e.headline())
	if e.Group != nil && e.Group.RunsIn != "" {
		summary.WriteString(e.Group.outlook())
	}
	if label := e.NotOnNodes; label.Key != "" {
		fmt.Fprintf(&summary, " The pod selects %s, which is a label of the target %s and not of its nodes: add it to that target's spec.clusterLabels.", label.Key, label.Target)
	}
	for _, tier := range e.EmptyTiers {
		fmt.Fprintf(&summary, " Tier %s of PlacementPolicy %s matches no target.", tier, e.Policy)
	}
	return summary.String()
}

func (g *Group) String() string {
	return cmp.Or(g.Kind, "PodGroup") + " " + g.Name
}

var sparings = map[Sparing]string{
	HasMinimum:   "it can do without this one",
	NotRecreated: "nobody would create them again",
	WouldFail:    "their job would fail if they were ended",
	PlacedAlone:  "they were placed before they counted as a group",
	HeldByPolicy: "it is a policy that holds this one back",
	OwnerUnread:  "their job has yet to be read",
}

func (g *Group) outlook() string {
	if g.Spared != "" {
		return fmt.Sprintf(" Its other pods stay in %s, as %s.", g.RunsIn, sparings[g.Spared])
	}
	return fmt.Sprintf(" Its other pods run in %s, and are ended at %s unless this one starts.", g.RunsIn, g.EndsAt.UTC().Format(time.RFC3339))
}

func (e *Explanation) headline() string {
	until := e.Until.UTC().Format(time.RFC3339)
	switch e.Awaits {
	case AnyTarget:
		return "No target serves this namespace: add one with `kubectl outrigger join`."
	case Unplaceable:
		return "No target can take the pod: " + e.Words + "."
	case Capped:
		return "Waiting behind " + e.capper() + "."
	case Cheaper:
		return fmt.Sprintf("Waiting for a cheaper place, until %s.", until)
	case InLine:
		return "Waiting in line, behind earlier pods that need the same kind of node."
	case Offered:
		return fmt.Sprintf("Offered to %s.", e.Place)
	case ScaleUp:
		return fmt.Sprintf("Waiting for %s to add a node, until %s.", e.Place, until)
	case InTarget:
		return fmt.Sprintf("Waiting for %s, until %s.", e.Place, until)
	case Exhausted:
		return fmt.Sprintf("Still waiting for %s, as no other target is left to try for now.", e.Place)
	case Moving:
		return fmt.Sprintf("Leaving %s for another target.", e.Place)
	case Leaving:
		return fmt.Sprintf("Leaving %s, where the pod may no longer go.", e.Place)
	case UnreachableTarget:
		return fmt.Sprintf("Waiting for %s, which may have started the pod, so no other target is tried.", e.Place)
	case Predecessor:
		if e.Place.Target == "" {
			return "Waiting for its earlier pods to end."
		}
		return fmt.Sprintf("Waiting for an earlier pod of this name to end in %s.", e.Place)
	case Survivors:
		return "It was not whole in time, so its running pods are being ended."
	case Members:
		group := ptr.Deref(e.Group, Group{})
		return fmt.Sprintf("Waiting for more pods: it has %d, and needs %d.", group.Has, group.Needs)
	default:
		return "No target can take the pod now."
	}
}

// capper says whose cap holds the pod.
func (e *Explanation) capper() string {
	for _, answer := range e.Answers {
		switch {
		case answer.Code == CapReached, answer.Code == ShareReached:
			return "a cap of PlacementPolicy " + answer.Name
		case answer.IsCap():
			return "a cap of ClusterPlacementPolicy " + answer.Name
		}
	}
	return "a cap"
}

func (p Place) String() string {
	switch {
	case p.Tier != "" && p.Pool != "":
		return p.Target + " (tier " + p.Tier + ", " + p.Pool + ")"
	case p.Tier != "":
		return p.Target + " (tier " + p.Tier + ")"
	case p.Pool != "":
		return p.Target + " (" + p.Pool + ")"
	default:
		return p.Target
	}
}

// sentences has the text of each reason that does not come with its own.
var sentences = map[Code]string{
	RuledOut:         "virtual {words}",
	MemberRuledOut:   "ruled out by the target-constraints of pod {name}",
	NoGangScheduler:  "it takes no gangs, as it has no gangSchedulerName",
	NativeGangOnSelf: "its scheduler would take the proxy pods for members of the PodGroup: use that of scheduling.x-k8s.io with a self target",
	GroupElsewhere:   "the pod's group runs in another target",
	SelectorConflict: "the pod's nodeSelector contradicts {words}",
	CapReached:       "the tier would exceed its {words} in PlacementPolicy {name}",
	ShareReached:     "the tier has its share of the pods of PlacementPolicy {name}",
	InNoTier:         "in no tier of PlacementPolicy {name}",
	PoliciesOverlap:  "the PlacementPolicies {name} each choose this pod: narrow their podSelectors so that one does",
	PolicyMalformed:  "PlacementPolicy {name} is malformed: {words}",
	TooManyPolicies:  "the namespace has more than {words} PlacementPolicies: delete some",
	Reserved:         "its room is being saved up for an earlier group",
	ClusterLabels:    "its clusterLabels do not meet the pod's {words}",
	WouldStartInPart: "only a part of the group would start there: {words}",
	GroupGivenUp:     "the group did not become whole there in time",
	NoAnswer:         "no answer yet",
	NoVerdict:        "no answer from its scheduler yet",
	OfferIgnored:     "it did not answer an offer",
	GroupNotHeld:     "it did not hold all the pods in time",
	NoScheduler:      `no scheduler named "{name}" answered there within 30s`,
	Preempting:       "{words}; making room on {name}",
	RejectsPods:      "it is tried last, as a kubelet there rejected a pod: {words}",
	NoStorageClass:   "it is tried last, as it has no StorageClass {name}",
	NoNodes:          "it has no nodes",
	NoNodeMatch:      "no node matches the pod's selector, affinity and tolerations",
	Insufficient:     "no room (Insufficient {name})",
	RoomPromised:     "its room is taken by pods on their way there",
	RoomTaken:        "its room is taken",
	MayHaveRoom:      "it may have room",
	LaterTier:        "it may have room, but comes after tier {name}",

	NoSuchModel:    "it has no {name}, and has {words}",
	Renamed:        "{name} is its own name for {words}: ask for that",
	OverPrice:      "{words} that {name} allows",
	NoPrice:        "it has no price for {words}, which {name} caps",
	CheaperAwaited: "{name} has the pod wait for a cheaper place",
	NoBetter:       "it is no better than where the pod runs",

	ClusterCapReached:      "it would exceed the cap of {words} {scope} in ClusterPlacementPolicy {name}",
	ClusterCapTooSmall:     "by itself it exceeds the cap of {words} {scope} in ClusterPlacementPolicy {name}",
	ClusterShareReached:    "the tier has its share of the pods of ClusterPlacementPolicy {name}",
	InNoClusterTier:        "in no tier of ClusterPlacementPolicy {name}",
	TargetNotAdmitted:      "ClusterPlacementPolicy {name} does not admit a namespace's own Targets",
	ClusterPolicyMalformed: "ClusterPlacementPolicy {name} is malformed: {words}",
	KeptForOthers:          "kept for other namespaces",
}

func (r Reason) String() string {
	if r.Code == TooFewFit {
		return fmt.Sprintf("room for %d of %d pods", r.Fit, r.Total)
	}
	if r.Code == PoolTooSmall {
		return fmt.Sprintf("at their limit, its pools would hold %d of %d pods", r.Fit, r.Total)
	}
	scope := "for the whole fleet"
	if r.Cap.Tier != "" {
		scope = "for tier " + r.Cap.Tier
	}
	sentence := strings.NewReplacer("{words}", strings.TrimSuffix(r.Words, "."), "{name}", r.Name, "{scope}", scope).Replace(cmp.Or(sentences[r.Code], "{words}"))
	if r.Autoscaler != "" {
		sentence += "; its autoscaler says: " + strings.TrimSuffix(r.Autoscaler, ".")
	}
	if r.TimedOut {
		sentence += "; scaleUp.timeout ran out"
	}
	return sentence
}
