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
	if e.Gang != nil {
		summary.WriteString("PodGroup " + e.Gang.Name + ": ")
	}
	summary.WriteString(e.headline())
	for _, tier := range e.EmptyTiers {
		fmt.Fprintf(&summary, " Tier %s of PlacementPolicy %s matches no target.", tier, e.Policy)
	}
	return summary.String()
}

func (e *Explanation) headline() string {
	until := e.Until.UTC().Format(time.RFC3339)
	switch e.Awaits {
	case AnyTarget:
		return "No target serves this namespace: add one with `kubectl outrigger join`."
	case Unplaceable:
		return "No target can take the pod: " + e.Words + "."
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
		if e.Gang != nil {
			return "Waiting for its earlier pods to end."
		}
		return fmt.Sprintf("Waiting for an earlier pod of this name to end in %s.", e.Place)
	case Members:
		gang := ptr.Deref(e.Gang, Gang{})
		return fmt.Sprintf("Waiting for more pods: it has %d, and needs %d.", gang.Has, gang.Needs)
	default:
		return "No target can take the pod now."
	}
}

func (p Place) String() string {
	if p.Tier == "" {
		return p.Target
	}
	return p.Target + " (tier " + p.Tier + ")"
}

// sentences has the text of each reason that does not come with its own.
var sentences = map[Code]string{
	RuledOut:         "virtual {words}",
	MemberRuledOut:   "ruled out by the target-constraints of pod {name}",
	NoGangScheduler:  "it takes no gangs, as it has no gangSchedulerName",
	NativeGangOnSelf: "its scheduler would take the proxy pods for members of the PodGroup: use that of scheduling.x-k8s.io with a self target",
	GangElsewhere:    "the pod's gang runs in another target",
	SelectorConflict: "the pod's nodeSelector contradicts {words}",
	CapReached:       "the tier would exceed its {words} in PlacementPolicy {name}",
	ShareReached:     "the tier has its share of the pods of PlacementPolicy {name}",
	InNoTier:         "in no tier of PlacementPolicy {name}",
	PoliciesOverlap:  "the PlacementPolicies {name} each choose this pod: narrow their podSelectors so that one does",
	PolicyMalformed:  "PlacementPolicy {name} is malformed: {words}",
	Reserved:         "its room is being saved up for an earlier gang",
	NoAnswer:         "no answer yet",
	NoVerdict:        "no answer from its scheduler yet",
	OfferIgnored:     "it did not answer an offer",
	GangNotHeld:      "it did not hold all the pods in time",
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
}

func (r Reason) String() string {
	if r.Code == TooFewFit {
		return fmt.Sprintf("room for %d of %d pods", r.Fit, r.Total)
	}
	sentence := strings.NewReplacer("{words}", strings.TrimSuffix(r.Words, "."), "{name}", r.Name).Replace(cmp.Or(sentences[r.Code], "{words}"))
	if r.Autoscaler != "" {
		sentence += "; its autoscaler says: " + strings.TrimSuffix(r.Autoscaler, ".")
	}
	if r.TimedOut {
		sentence += "; scaleUp.timeout ran out"
	}
	return sentence
}
