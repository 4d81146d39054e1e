package cli

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
)

// Account is the report of `explain` for an owner of pods.
type Account struct {
	Owner string `json:"owner"`
	// Parts has one for each group, and one for the pods that are in none.
	Parts []Part `json:"parts"`
	// Silent explains one of the pods whose target is silent, if there are any.
	Silent *Explanation `json:"silent,omitempty"`
}

// Part is some pods of one owner.
type Part struct {
	// Group is "" for pods that are placed one by one.
	Group string  `json:"group,omitempty"`
	Pods  []Tally `json:"pods"`
	// HeldUpBy explains the pod that the others wait for, or else the first that waits.
	HeldUpBy *Explanation `json:"heldUpBy,omitempty"`

	holder *corev1.Pod
}

// Tally counts the pods that are in one state and one place.
type Tally struct {
	Count int    `json:"count"`
	State string `json:"state"`
	// Target is "" for pods that are in none.
	Target string `json:"target,omitempty"`
}

func accountOf(owner string, pods []*corev1.Pod, v viewer) *Account {
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return placement.RankOf(a).Compare(placement.RankOf(b)) })
	byGroup := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		name := ""
		if key, member := group.Of(pod); member && election.Elected(pod) {
			name = key.Kind + " " + key.Name
		}
		byGroup[name] = append(byGroup[name], pod)
	}
	account := &Account{Owner: owner, Parts: []Part{}}
	for _, name := range slices.Sorted(maps.Keys(byGroup)) {
		part := Part{Group: name, holder: holderAmong(byGroup[name])}
		for _, pod := range byGroup[name] {
			e := explain(pod, v)
			if part.count(pod, e); pod == part.holder {
				part.HeldUpBy = e
			}
			if e.Silence != nil && (account.Silent == nil || account.Silent.Deleted && !e.Deleted) {
				account.Silent = e
			}
		}
		account.Parts = append(account.Parts, part)
	}
	return account
}

func (p *Part) count(pod *corev1.Pod, e *Explanation) {
	tally := Tally{State: string(e.Phase), Target: e.Target}
	switch {
	case e.Deleted:
		tally.State = "Terminating"
	case e.Silence != nil:
		tally.State = string(corev1.PodUnknown)
	case protocol.Pending(pod):
		tally.State = "Waiting"
	case !election.Elected(pod):
		tally.Target = "(this cluster)"
	}
	i := slices.IndexFunc(p.Pods, func(other Tally) bool { return other.State == tally.State && other.Target == tally.Target })
	if i < 0 {
		i, p.Pods = len(p.Pods), append(p.Pods, tally)
	}
	p.Pods[i].Count++
}

// holderAmong takes pods in the order of the line. It returns nil if none waits.
func holderAmong(pods []*corev1.Pod) *corev1.Pod {
	waiting := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !protocol.Pending(pod) })
	if len(waiting) == 0 {
		return nil
	}
	return slices.MinFunc(waiting, func(a, b *corev1.Pod) int { return cmp.Compare(blameless(a), blameless(b)) })
}

// blameless is least for the pod that is most likely to be the cause.
func blameless(pod *corev1.Pod) int {
	switch why := protocol.ExplanationOf(pod); {
	case why == nil && len(pod.Spec.SchedulingGates) > 0, why != nil && why.Awaits == reason.Unplaceable, why != nil && why.Group != nil && why.Group.Member == pod.Name:
		return 0
	case why == nil:
		return 3
	case why.Group != nil && why.Group.Spared == reason.HasMinimum:
		return 2
	default:
		return 1
	}
}

// Print implements Report.
func (a *Account) Print(t *Terminal) {
	t.line(cell{bold, a.Owner})
	if len(a.Parts) == 0 {
		t.printf("It has no pods. If it should have, see its events, and whether it is suspended or waits in a queue.")
		return
	}
	rows := [][]cell{row("GROUP", "PODS", "STATE", "TARGET")}
	for _, part := range a.Parts {
		for _, tally := range part.Pods {
			rows = append(rows, row(part.Group, strconv.Itoa(tally.Count), tally.State, tally.Target))
		}
	}
	if len(a.Parts) == 1 && a.Parts[0].Group == "" {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	t.line()
	t.table(rows)
	if a.Silent != nil && !slices.ContainsFunc(a.Parts, func(p Part) bool { return p.HeldUpBy == a.Silent }) {
		t.line()
		a.Silent.Print(t)
	}
	// The groups of one owner mostly wait for the same.
	shown := sets.New[reason.Awaits]()
	for _, part := range a.Parts {
		if e := part.HeldUpBy; e != nil && (t.Format == "wide" || !shown.Has(e.Awaits)) {
			shown.Insert(e.Awaits)
			t.line()
			t.printf("%s is held up by:", cmp.Or(part.Group, "It"))
			e.Print(t)
		}
	}
}
