package state

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
)

// View returns one consistent look at a pod name, for the protocol.
func (s *State) View(name cache.ObjectName, now time.Time) protocol.View {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.viewLocked(name, now)
}

func (s *State) viewLocked(name cache.ObjectName, now time.Time) protocol.View {
	v := protocol.View{Pod: s.options.Pod(name), Now: now}
	if r := s.records[name]; r != nil {
		v.Chaperons = r.chaperons
		if v.Pod != nil && v.Pod.UID == r.uid {
			v.Offer, v.Explanation, v.Vanished = r.offer, r.explanation, r.vanished
			v.Cleared, v.Recalled, v.Expelled, v.ResizeDeferred = r.cleared, r.recalled, r.expelled, r.resizeDeferred
		}
	}
	return v
}

// HasSeen reports whether this very version of a pod has an entry.
func (s *State) HasSeen(pod *corev1.Pod) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	r := s.records[cache.MetaObjectToName(pod)]
	return r != nil && r.entry != nil && r.entry.Pod == pod
}

// Member returns how far a pod has come. Its Pod is the latest version, or nil if it is gone.
func (s *State) Member(pod *corev1.Pod) placement.Member {
	return s.memberOf(pod, s.View(cache.MetaObjectToName(pod), time.Time{}))
}

// WatchMember also returns a channel that is closed when there may be news.
func (s *State) WatchMember(pod *corev1.Pod) (placement.Member, <-chan struct{}) {
	name := cache.MetaObjectToName(pod)
	var changed chan struct{}
	s.mu.Lock()
	v := s.viewLocked(name, time.Time{})
	if r := s.records[name]; r != nil {
		if r.changed == nil {
			r.changed = make(chan struct{})
		}
		changed = r.changed
	}
	s.mu.Unlock()
	return s.memberOf(pod, v), changed
}

func (s *State) memberOf(pod *corev1.Pod, v protocol.View) placement.Member {
	if uidOf(v.Pod) != pod.UID {
		return placement.Member{}
	}
	m, claim := placement.Member{Pod: v.Pod}, protocol.ClaimOf(v.Pod)
	if claim != nil {
		m.Claim = attemptOf(claim.Place, claim.Chaperon, claim.Since.Time, v.Claimed(claim))
		m.Claim.Deadline, m.Claim.Revocable = claim.Deadline.Time, !m.Claim.Withdrawn && v.Recalled == claim.Chaperon
		m.Claim.Withdrawn = m.Claim.Withdrawn || m.Claim.Revocable
	}
	if offer := v.Unclaimed(claim); offer != nil {
		m.Offer = attemptOf(offer.Place, offer.Chaperon, offer.Since, v.Find(offer.Node, offer.Chaperon))
	}
	for _, chaperon := range v.Chaperons {
		if claim == nil && s.standsInTheWay(chaperon, pod) {
			m.Predecessor = chaperon.Node
		}
	}
	return m
}

// standsInTheWay reports whether something may still run under an unclaimed pod's name.
func (s *State) standsInTheWay(chaperon protocol.Chaperon, pod *corev1.Pod) bool {
	if chaperon.Spec.Release == "" || chaperon.Status.Phase.Final() {
		return false
	}
	// The source was restored, and forgot this very pod's claim.
	if chaperon.Spec.Source.PodUID == pod.UID {
		return true
	}
	// With no agent its end will never be reported, and its pod was given up by force.
	return s.options.HasAgent(chaperon.Node)
}

func attemptOf(place placement.Place, name string, since time.Time, chaperon *v1alpha1.PodChaperon) *placement.Attempt {
	attempt := &placement.Attempt{Place: place, Chaperon: name, Since: since}
	if chaperon != nil {
		attempt.Released, attempt.Withdrawn, attempt.Answer = chaperon.Spec.Release != "", chaperon.Spec.Withdraw, chaperon.Status
	}
	return attempt
}

// Unit returns those of some pods that are pending as a unit, with its history, or nil if the first is not.
// The caller adds what the unit needs and where it may go.
func (s *State) Unit(pods ...*corev1.Pod) *placement.Unit {
	unit := &placement.Unit{}
	for i, pod := range pods {
		if m := s.Member(pod); protocol.Pending(m.Pod) {
			unit.Members = append(unit.Members, m)
		} else if i == 0 {
			return nil
		}
	}
	first := unit.Members[0].Pod
	unit.Hint = first.Status.NominatedNodeName
	s.mu.RLock()
	if r := s.records[cache.MetaObjectToName(first)]; r != nil && r.uid == first.UID {
		if unit.Explained = r.explanation; r.waiting != nil {
			unit.History, unit.TurnedAway = r.waiting.history, r.waiting.turnedAway
		}
	}
	unit.Handover = s.handoverFor(first)
	s.mu.RUnlock()
	if unit.Explained == nil {
		unit.Explained = protocol.ExplanationOf(first) // An earlier leader may have written it.
	}
	return unit
}

// OfferedTo returns the pods that have an offer to a target.
func (s *State) OfferedTo(node string) (names []cache.ObjectName) {
	for _, entry := range s.AwaitedAt(node) {
		if entry.Offer.Node == node {
			names = append(names, cache.MetaObjectToName(entry.Pod))
		}
	}
	return names
}

// NamespacesWithChaperons returns those in which a target is known to have a chaperon of ours.
func (s *State) NamespacesWithChaperons(node string) []string {
	namespaces := sets.New[string]()
	for _, name := range s.namesWhere(func(r *record) bool {
		return slices.ContainsFunc(r.chaperons, func(c protocol.Chaperon) bool { return c.Node == node })
	}) {
		namespaces.Insert(name.Namespace)
	}
	return namespaces.UnsortedList()
}

// Lingers reports whether a target still runs a delegate in a namespace whose proxy pod has ended or gone.
func (s *State) Lingers(node, namespace string) bool {
	return len(s.namesWhere(func(r *record) bool {
		return slices.ContainsFunc(r.chaperons, func(c protocol.Chaperon) bool {
			runs := c.Status.NodeName != "" && (c.Status.PodStatus == nil || !podstatus.Terminal(c.Status.PodStatus))
			return c.Node == node && c.Namespace == namespace && runs && (r.entry == nil || r.uid != c.Spec.Source.PodUID)
		})
	})) > 0
}

// Orphans returns the pod names that have a chaperon, and no pod that has or wants a place.
func (s *State) Orphans() []cache.ObjectName {
	return s.namesWhere(func(r *record) bool { return r.entry == nil })
}

func (s *State) namesWhere(is func(*record) bool) (names []cache.ObjectName) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for name, r := range s.records {
		if is(r) {
			names = append(names, name)
		}
	}
	return names
}
