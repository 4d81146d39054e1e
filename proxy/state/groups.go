package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/exclusive"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/protocol"
)

// departureRetention outlasts the time for which a group keeps away from where it was given up.
const departureRetention = 2 * time.Hour

// departure is where a group was last given up.
type departure struct {
	placement.Departure
	// lacked is the pod that did not start. It is "" once one of the group's pods has been bound again.
	lacked types.UID
}

// acrossRuns is the same for a group that its owner has started again.
func acrossRuns(key group.Key) group.Key {
	key.Run = ""
	return key
}

// Roll is the members of a group that have not ended.
type Roll struct {
	// Pending want a target, and are in the order of their names. Running have a node there. A pod is both until its proxy pod is bound.
	Pending []*corev1.Pod
	Running []*Entry
	// Leaving are being deleted or ended, and have a claim.
	Leaving []*Entry
	// Gated counts those behind a scheduling gate, which are in no list.
	Gated int
	// Digest changes when a member comes or goes.
	Digest uint64
	// Left is where the group was last given up. GivenUp says that this is where it runs.
	Left    placement.Departure
	GivenUp bool
}

// Roll returns a group's members.
func (s *State) Roll(key group.Key) (roll Roll) {
	for _, entry := range list(s, s.entries.byGroup, key.Whole()) {
		pod := entry.Pod
		if key.Part != "" && !key.Has(pod) {
			continue
		}
		if len(pod.Spec.SchedulingGates) > 0 {
			roll.Gated++
			continue
		}
		roll.Digest += xxhash.Sum64String(string(pod.UID))
		if protocol.Pending(pod) {
			roll.Pending = append(roll.Pending, pod)
		}
		if entry.Runs() {
			roll.Running = append(roll.Running, entry)
		} else if !protocol.Pending(pod) {
			roll.Leaving = append(roll.Leaving, entry)
		}
	}
	slices.SortFunc(roll.Pending, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	s.mu.RLock()
	defer s.mu.RUnlock()
	last := s.departures[acrossRuns(key)]
	waits := slices.ContainsFunc(roll.Pending, func(pod *corev1.Pod) bool { return pod.UID == last.lacked })
	bound := slices.ContainsFunc(roll.Running, func(entry *Entry) bool { return entry.Pod.UID == last.lacked })
	roll.Left, roll.GivenUp = last.Departure, waits && !bound && len(roll.Running) > 0
	return roll
}

// Nodes returns the virtual nodes behind which members run. Only a group from before groups were inferred has several.
func (r *Roll) Nodes() []string {
	nodes := sets.New[string]()
	for _, entry := range r.Running {
		nodes.Insert(entry.Claim.Node)
	}
	return nodes.UnsortedList()
}

func (s *State) giveUp(key group.Key, lacked types.UID, node string, now time.Time) {
	maps.DeleteFunc(s.departures, func(_ group.Key, d departure) bool { return now.Sub(d.At) > departureRetention })
	s.departures[acrossRuns(key)] = departure{placement.Departure{Node: node, At: now}, lacked}
}

// noteBinding calls off the end of a group's pods, when a member that it lacked has been bound after all.
func (s *State) noteBinding(pod *corev1.Pod) {
	key, member := group.Of(pod)
	if !member {
		return
	}
	for _, key.Part = range []string{"", exclusive.PartOf(pod)} {
		if last, known := s.departures[acrossRuns(key)]; known {
			s.departures[acrossRuns(key)] = departure{Departure: last.Departure}
		}
	}
}
