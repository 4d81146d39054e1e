package history

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/names"
)

// Breach is a way to break a guarantee.
type Breach string

// What must not happen at any revision.
const (
	BoundTwice    Breach = "bound twice"
	TwoCandidates Breach = "two candidates"
	WrongNode     Breach = "bound where its delegate is not"
	PhaseChanged  Breach = "a terminal phase changed"
	FalseSuccess  Breach = "succeeded before its delegate"
	Failed        Breach = "failed"
	// NameReused is the test's fault: pods in targets are told apart by the proxy pod's name.
	NameReused Breach = "name reused"
)

// What must not be so at the end.
const (
	NeverSucceeded Breach = "never succeeded"
	LeftBehind     Breach = "left behind"
)

// Violation is the first evidence of one breach for one proxy pod.
type Violation struct {
	Pod      string
	Breach   Breach
	Evidence []Event
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s: %v", v.Pod, v.Breach, v.Evidence) }

// Report is the verdict on a history.
type Report struct {
	Violations []Violation
	// Pods counts proxy pods, and Succeeded those that did.
	Pods, Succeeded int
	// MovedOffers counts a proxy pod's chaperons after its first, and MovedCandidates its
	// candidates after the first. They show how much of the protocol a run has exercised.
	MovedOffers, MovedCandidates int
}

// Check judges a whole history, in the order of its revisions. Every proxy pod should have
// succeeded, except for the interrupted ones, which the test deleted without waiting for that.
func Check(events []Event, interrupted sets.Set[string]) Report {
	byPod := map[string][]Event{}
	for _, e := range events {
		byPod[e.Pod] = append(byPod[e.Pod], e)
	}
	var report Report
	for _, pod := range slices.Sorted(maps.Keys(byPod)) {
		s := &story{pod: pod, last: map[types.UID]Event{}, candidates: sets.New[types.UID]()}
		for _, e := range byPod[pod] {
			s.follow(e)
		}
		succeeded := s.last[s.proxy].Phase == corev1.PodSucceeded
		if !succeeded && !interrupted.Has(pod) {
			s.flag(NeverSucceeded, byPod[pod][len(byPod[pod])-1])
		}
		if left := Remaining(byPod[pod]); len(left) > 0 {
			s.flag(LeftBehind, left...)
		}

		report.Violations = append(report.Violations, s.violations...)
		report.Pods++
		if succeeded {
			report.Succeeded++
		}
		report.MovedOffers += max(0, s.chaperons-1)
		report.MovedCandidates += max(0, len(s.candidates)-1)
	}
	return report
}

// story is what has happened to one proxy pod so far.
type story struct {
	pod  string
	last map[types.UID]Event
	// proxy and delegate are empty until there is one. The delegate is the first pod that was bound.
	proxy, delegate types.UID
	// candidates and chaperons count all that there have ever been.
	candidates sets.Set[types.UID]
	chaperons  int

	violations []Violation
}

func (s *story) follow(e Event) {
	before, known := s.last[e.UID]
	s.last[e.UID] = e
	if before.Ended() && e.Phase != before.Phase {
		s.flag(PhaseChanged, before, e)
	}
	switch e.Kind {
	case Proxy:
		s.followProxy(e, before)
	case Copy:
		s.followCopy(e)
	case Chaperon:
		if !known {
			s.chaperons++
		}
	}
}

func (s *story) followProxy(e, before Event) {
	if s.proxy != "" && s.proxy != e.UID {
		s.flag(NameReused, s.last[s.proxy], e)
	}
	s.proxy = e.UID

	delegate, bound := s.last[s.delegate]
	if e.Node != "" && (!bound || e.Node != names.VirtualNode("", delegate.Cluster)) {
		s.flag(WrongNode, e)
	}
	switch {
	case before.Ended():
	case e.Phase == corev1.PodSucceeded && delegate.Phase != corev1.PodSucceeded:
		s.flag(FalseSuccess, e)
	case (e.Phase == corev1.PodFailed || e.Disrupted && !before.Disrupted) && !e.Deleting:
		s.flag(Failed, e)
	}
}

func (s *story) followCopy(e Event) {
	switch {
	case e.candidate():
		s.candidates.Insert(e.UID)
		for _, uid := range sets.List(s.candidates) {
			if other := s.last[uid]; uid != e.UID && other.candidate() {
				s.flag(TwoCandidates, other, e)
			}
		}
	case e.Node == "":
	case s.delegate == "":
		s.delegate = e.UID
	case s.delegate != e.UID:
		s.flag(BoundTwice, s.last[s.delegate], e)
	}
}

func (s *story) flag(breach Breach, evidence ...Event) {
	if !slices.ContainsFunc(s.violations, func(v Violation) bool { return v.Breach == breach }) {
		s.violations = append(s.violations, Violation{Pod: s.pod, Breach: breach, Evidence: evidence})
	}
}
