package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"outrigger.dev/outrigger/internal/podranges"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Separate reports whether the source's pods cannot reach the target's.
func (s *State) Separate() bool {
	return !s.Spec.Self && (s.Spec.PodNetwork == v1alpha1.PodNetworkSeparate || s.Spec.PodNetwork == "" && s.Overlap != "")
}

// NeedsEntries reports whether an exposed Service is reached through an entry there. Only the operator's word shows that none is needed.
func (m *Member) NeedsEntries() bool {
	return !m.Spec.Self && m.Spec.PodNetwork != v1alpha1.PodNetworkShared
}

func (s *State) podRanges() []string {
	if s.Summary != nil {
		return s.Summary.PodRanges
	}
	return s.StoredPodRanges
}

// SetPodRanges notes the source's own.
func (f *Fleet) SetPodRanges(ranges podranges.Ranges) {
	f.judging.Lock()
	f.podRanges = ranges
	f.judging.Unlock()
	f.findOverlaps()
}

// findOverlaps brings each target's Overlap up to date.
func (f *Fleet) findOverlaps() {
	f.judging.Lock()
	defer f.judging.Unlock()
	f.mu.RLock()
	targets := maps.Clone(f.targets)
	f.mu.RUnlock()
	networks := []network{{State: &State{Member: Member{ClusterID: f.sourceID}}, ranges: f.podRanges}}
	for _, node := range slices.Sorted(maps.Keys(targets)) {
		state := f.stateOf(targets[node])
		networks = append(networks, network{state, podranges.Parse(state.podRanges())})
	}
	for _, n := range networks[1:] {
		if overlap := n.overlapAmong(networks); overlap != n.Overlap {
			f.update(targets[n.Node], func(s State) State { s.Overlap = overlap; return s })
		}
	}
}

// network is a cluster's. That of the source has no name.
type network struct {
	*State
	ranges podranges.Ranges
}

func (n network) cluster() string {
	if n.Summary != nil {
		return string(n.Summary.ClusterID)
	}
	return cmp.Or(string(n.ClusterID), n.Node)
}

// overlapAmong takes the source's network first. A tenant's Target could claim any range, and so counts only for its own namespace.
func (n network) overlapAmong(all []network) string {
	if n.cluster() == all[0].cluster() {
		return ""
	}
	for _, other := range all {
		shared, found := n.ranges.Overlap(other.ranges)
		if found && other.cluster() != n.cluster() && (other.Namespace == "" || other.Namespace == n.Namespace) {
			return fmt.Sprintf("%s has pods in %s too", cmp.Or(other.Name, "the source"), shared)
		}
	}
	return ""
}
