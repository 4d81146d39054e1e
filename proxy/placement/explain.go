package placement

import (
	"cmp"
	"fmt"
	"maps"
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
	return "Offered to " + target + ". [" + target + ": no answer from its scheduler yet]"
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
	if len(a.verdicts) == 0 && a.pod.Standing.Claim == nil {
		return NoTargets
	}
	headline, focus := a.headline(choice)

	var answers []string
	names := map[string][]string{}
	nodes := slices.SortedFunc(maps.Keys(a.verdicts), func(x, y string) int {
		return cmp.Or(cmp.Compare(oneIf(x != focus), oneIf(y != focus)), cmp.Compare(x, y))
	})
	for _, node := range nodes {
		v := a.verdicts[node]
		answer := cmp.Or(v.answer, "its room is taken")
		if reason, ok := excluded[node]; ok && node != focus {
			answer = reason
		}
		if names[answer] == nil {
			answers = append(answers, answer)
		}
		names[answer] = append(names[answer], v.target.Name)
	}

	var message strings.Builder
	message.WriteString(headline)
	for _, answer := range answers {
		fmt.Fprintf(&message, " [%s: %s]", strings.Join(names[answer], ", "), strings.TrimSuffix(answer, "."))
	}
	return text.Truncate(message.String(), maxExplanation)
}

// headline returns what the pod waits for, and the virtual node that this is about.
func (a *Assessment) headline(choice *Choice) (headline, node string) {
	standing := a.pod.Standing
	claim := standing.Claim
	switch {
	case claim == nil && choice != nil:
		return "Offered to " + a.nameOf(choice.Node) + ".", choice.Node
	case claim == nil && standing.Offer != nil:
		return "Offered to " + a.nameOf(standing.Offer.Node) + ".", standing.Offer.Node
	case claim == nil && standing.Predecessor != "":
		return "Waiting for an earlier pod of this name to end in " + a.nameOf(standing.Predecessor) + ".", ""
	case claim == nil:
		return "No target can take the pod now.", ""
	}

	name, until := a.nameOf(claim.Node), claim.Deadline.UTC().Format(time.RFC3339)
	switch v := a.verdicts[claim.Node]; {
	case v == nil || v.target.Unavailable != "":
		headline = "Waiting for " + name + ", which may have started the pod, so no other target is tried."
	case choice != nil || standing.Offer != nil || claim.Withdrawn:
		headline = "Leaving " + name + " for another target."
	case a.Stance == GivenUp:
		headline = "Still waiting for " + name + ", as no other target is left to try for now."
	case claim.Answer.Reason == v1alpha1.ReasonUnschedulable && (v.estimate.slots == 0 || claim.Answer.ScaleUp != nil):
		// Otherwise it has room, and the pod may lack something else, such as a volume.
		headline = "Waiting for " + name + " to add a node, until " + until + "."
	case claim.Answer.Phase == v1alpha1.ChaperonWaiting:
		headline = "Waiting for " + name + ", until " + until + "."
	default:
		headline = "Offered to " + name + "."
	}
	return headline, claim.Node
}

func (a *Assessment) nameOf(node string) string {
	if v := a.verdicts[node]; v != nil {
		return v.target.Name
	}
	return node
}

// answerOf gives a target's answer to an offer, in its own words.
func answerOf(hold *Hold, d *Demand, now time.Time) string {
	answer := &hold.Answer
	switch {
	case answer.Phase == v1alpha1.ChaperonHeld && answer.Message == "" && hold.Overdue(now):
		return noScheduler(d)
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

func noScheduler(d *Demand) string {
	return fmt.Sprintf("no scheduler named %q answered there within %s", cmp.Or(d.scheduler, corev1.DefaultSchedulerName), AnswerTimeout)
}
