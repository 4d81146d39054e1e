package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// maxExplanation bounds a pod's message, in bytes, in a large fleet.
const maxExplanation = 16 << 10

// NoTargets is the explanation when there is nothing to choose from.
const NoTargets = "No target serves this namespace: add one with `kubectl outrigger join`."

// Unanswered is the explanation while a target that should have room is silent.
func Unanswered(target string) string {
	return Offered + target + ". [" + target + ": no answer from its scheduler yet]"
}

// QuietPeriod is how long a pod may be on the move with no word of it.
const QuietPeriod = 2 * time.Second

// WorthExplaining reports false while an answer is expected at any moment. Each
// retry would otherwise rewrite the pod several times, and blot out the cause.
func (m *Memory) WorthExplaining(a *Assessment, choice *Choice) bool {
	j, claim := m.journeyOf(a.pod.UID), a.pod.Standing.Claim
	settling := claim != nil && (claim.Withdrawn || claim.Answer.Phase != v1alpha1.ChaperonWaiting)
	if choice == nil && a.pod.Standing.Offer == nil && !settling {
		j.movingSince = time.Time{}
		return true
	}
	if j.movingSince.IsZero() {
		j.movingSince = a.now
	}
	speakAt := j.movingSince.Add(QuietPeriod)
	a.recheckBy(speakAt)
	return !a.now.Before(speakAt)
}

// Explain says what the pod waits for, and then each target's answer. Excluded
// holds the virtual nodes that the pod's constraints rule out, with the reason.
// The text changes only when the facts do, because each change is a write.
func (a *Assessment) Explain(choice *Choice, excluded map[string]string) string {
	if len(a.targets) == 0 && a.pod.Standing.Claim == nil {
		return NoTargets
	}
	headline, focus := a.headline(choice)

	var verdicts []*verdict
	for i, stage := range a.stages {
		if len(stage) == 0 && a.pod.Stages != nil && a.pod.Stages[i].Tier != "" {
			headline += fmt.Sprintf(" Tier %s of PlacementPolicy %s matches no target.", a.pod.Stages[i].Tier, a.pod.Stages[i].Policy)
		}
		verdicts = append(verdicts, slices.SortedFunc(slices.Values(stage), func(x, y *verdict) int { return cmp.Compare(x.Node, y.Node) })...)
	}
	slices.SortStableFunc(verdicts, func(x, y *verdict) int { return cmp.Compare(oneIf(x.Place != focus), oneIf(y.Place != focus)) })

	var answers []string
	names := map[string][]string{}
	for _, v := range verdicts {
		answer := v.answer
		switch reason, isExcluded := excluded[v.Node]; {
		case isExcluded && v.Place != focus:
			answer = reason
		case answer == "" && len(a.awaited) > 0 && a.awaited[0].stage != v.stage:
			answer = "it may have room, but comes after tier " + a.awaited[0].Tier
		case answer == "":
			answer = "its room is taken"
		}
		if names[answer] == nil {
			answers = append(answers, answer)
		}
		names[answer] = append(names[answer], a.nameOf(v.Place))
	}

	var message strings.Builder
	message.WriteString(headline)
	for _, answer := range answers {
		fmt.Fprintf(&message, " [%s: %s]", strings.Join(names[answer], ", "), strings.TrimSuffix(answer, "."))
	}
	return text.Truncate(message.String(), maxExplanation)
}

// AnswerAt returns the last word of a place that is open.
func (a *Assessment) AnswerAt(place Place) string {
	return a.verdictAt(place).answer
}

// headline returns what the pod waits for, and the place that this is about.
func (a *Assessment) headline(choice *Choice) (headline string, focus Place) {
	standing := a.pod.Standing
	claim := standing.Claim
	switch {
	case claim == nil && choice != nil:
		return Offered + a.nameOf(choice.Place) + ".", choice.Place
	case claim == nil && standing.Offer != nil:
		return Offered + a.nameOf(standing.Offer.Place) + ".", standing.Offer.Place
	case claim == nil && standing.Predecessor != "":
		return "Waiting for an earlier pod of this name to end in " + a.nameOf(Place{Node: standing.Predecessor}) + ".", Place{}
	case claim == nil:
		return "No target can take the pod now.", Place{}
	}

	name, until := a.nameOf(claim.Place), claim.Deadline.UTC().Format(time.RFC3339)
	switch t, v := a.targets[claim.Node], a.verdictAt(claim.Place); {
	case t == nil || t.Unavailable != "":
		headline = "Waiting for " + name + ", which may have started the pod, so no other target is tried."
	case v == nil || v.closed:
		headline = "Leaving " + name + ", where the pod may no longer go."
	case choice != nil || standing.Offer != nil || claim.Withdrawn:
		headline = "Leaving " + name + " for another target."
	case a.Stance == GivenUp:
		headline = "Still waiting for " + name + ", as no other target is left to try for now."
	case claim.Answer.Reason == v1alpha1.ReasonUnschedulable && (v.estimate.slots == 0 || v.demand.claimsDevices || claim.Answer.ScaleUp != nil):
		// Otherwise it has room, and the pod may lack something else, such as a volume.
		headline = "Waiting for " + name + " to add a node, until " + until + "."
	case claim.Answer.Phase == v1alpha1.ChaperonWaiting:
		headline = "Waiting for " + name + ", until " + until + "."
	default:
		headline = Offered + name + "."
	}
	return headline, claim.Place
}

func (a *Assessment) nameOf(place Place) string {
	name := place.Node
	if t := a.targets[place.Node]; t != nil {
		name = t.Name
	}
	if place.Tier != "" {
		name += " (tier " + place.Tier + ")"
	}
	return name
}

// answerOf gives a target's answer to an offer, in its own words.
func answerOf(hold *Hold, scheduler string, now time.Time) string {
	answer := &hold.Answer
	switch {
	case answer.Phase == v1alpha1.ChaperonHeld && answer.Message == "" && hold.Overdue(now):
		return noScheduler(scheduler)
	case answer.Message == "":
		return "no answer yet"
	}
	words := strings.TrimSuffix(answer.Message, ".")
	if answer.NominatedNodeName != "" {
		words += "; making room on " + answer.NominatedNodeName
	}
	if answer.ScaleUp != nil {
		words += "; its autoscaler says: " + answer.ScaleUp.Message
	}
	if answer.Phase == v1alpha1.ChaperonWaiting && !now.Before(hold.Deadline) {
		words += "; scaleUp.timeout ran out"
	}
	return words
}

func noScheduler(name string) string {
	return fmt.Sprintf("no scheduler named %q answered there within %s", cmp.Or(name, corev1.DefaultSchedulerName), AnswerTimeout)
}

// Offered begins the message of a pod whose offer has yet to be answered.
const Offered = "Offered to "
