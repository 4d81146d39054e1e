package state

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	resourcehelper "k8s.io/component-helpers/resource"

	"outrigger.dev/outrigger/internal/exclusive"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/protocol"
)

// Entry is a proxy pod that has not ended. It is never modified. Entries never count too few: an offer is
// entered before it is sent, and stays until its claim is.
type Entry struct {
	Pod *corev1.Pod
	// Claim and Offer are zero if it has none. A pod that is moving has both.
	Claim, Offer placement.Place
	// Bound says that its target has bound it, which its proxy pod may not show yet. Expelled says that it is being ended for its group.
	Bound, Expelled bool
	// Takes is what it counts for against a cap, or nil if it has no place. A resize that a cap holds back does not count.
	Takes          corev1.ResourceList
	resizeDeferred bool
}

func (e *Entry) equal(other *Entry) bool {
	return e.Pod == other.Pod && e.Claim == other.Claim && e.Offer == other.Offer && e.Bound == other.Bound && e.Expelled == other.Expelled &&
		e.resizeDeferred == other.resizeDeferred
}

// Runs reports whether a pod has a node in its target, and is staying.
func (e *Entry) Runs() bool {
	return e.Bound && !e.Expelled && e.Pod.DeletionTimestamp == nil
}

// entryOf returns nil for a pod that neither has a place nor wants one.
func entryOf(pod *corev1.Pod, claim *protocol.Claim, r *record) *Entry {
	if claim == nil && !protocol.Pending(pod) || podstatus.Terminal(&pod.Status) {
		return nil
	}
	entry := &Entry{Pod: pod, Expelled: r.expelled || protocol.IsExpelled(pod)}
	if claim != nil {
		chaperon := (&protocol.View{Chaperons: r.chaperons}).Claimed(claim)
		entry.Claim, entry.Bound = claim.Place, pod.Spec.NodeName != "" || chaperon != nil && chaperon.Status.NodeName != ""
	}
	if r.offer != nil {
		entry.Offer = r.offer.Place
	}
	if entry.resizeDeferred = r.resizeDeferred != "" && claim != nil && entry.Offer.Node == ""; entry.resizeDeferred {
		entry.Takes = r.granted
	} else if last := r.entry; entry.placed() && last != nil && last.Pod == pod && last.placed() && !last.resizeDeferred {
		entry.Takes = last.Takes
	} else if entry.placed() {
		entry.Takes = Takes(pod)
	}
	return entry
}

// Places returns each place that the pod may end up in. The entry may be nil.
func (e *Entry) Places() []placement.Place {
	if e == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Compact([]placement.Place{e.Claim, e.Offer}), func(p placement.Place) bool { return p.Node == "" })
}

func (e *Entry) placed() bool {
	return e.Claim.Node != "" || e.Offer.Node != ""
}

// entries are indexed so that no question about a few pods takes time for each of a backlog.
type entries struct {
	// placed has only those with an offer or a claim.
	byNamespace, placed index[string]
	byGroup             index[group.Key]
	// exclusive has the pods with an exclusive topology, by the virtual node that they are offered to or claimed at.
	exclusive index[string]
	// awaited has the pending pods, by the virtual node that they are offered to or claimed at.
	awaited index[string]
	// ending is what the bound pods that run to an end request, by virtual node.
	ending map[string]placement.Resources
	// tallies are by namespace.
	tallies map[string]tallies
	pledges pledges
}

func newEntries() entries {
	return entries{
		byNamespace: index[string]{}, placed: index[string]{}, byGroup: index[group.Key]{}, exclusive: index[string]{}, awaited: index[string]{},
		ending: map[string]placement.Resources{}, tallies: map[string]tallies{}, pledges: pledges{map[group.Key]*pledge{}, map[group.Key]*pledge{}},
	}
}

// replace takes nil for no entry.
func (e *entries) replace(name cache.ObjectName, before, after *Entry) {
	e.file(name, before, nil)
	e.file(name, after, after)
	e.tally(before, -1)
	e.tally(after, 1)
	if before == nil || after == nil || before.Pod.UID != after.Pod.UID || before.Pod.Spec.NodeName != after.Pod.Spec.NodeName ||
		before.Pod.Generation != after.Pod.Generation {
		e.countEnding(before, -1)
		e.countEnding(after, 1)
	}
}

// file puts a value, or nil, wherever an entry belongs.
func (e *entries) file(name cache.ObjectName, entry, value *Entry) {
	if entry == nil {
		return
	}
	e.byNamespace.set(name.Namespace, name, value)
	if key, member := group.Of(entry.Pod); member {
		e.byGroup.set(key, name, value)
	}
	if exclusive.Of(entry.Pod).Key != "" {
		for _, place := range entry.Places() {
			e.exclusive.set(place.Node, name, value)
		}
	}
	if entry.placed() {
		e.placed.set(name.Namespace, name, value)
	}
	if protocol.Pending(entry.Pod) {
		for _, place := range entry.Places() {
			e.awaited.set(place.Node, name, value)
		}
	}
}

func (e *entries) countEnding(entry *Entry, sign int64) {
	if entry == nil || entry.Pod.Spec.NodeName == "" || entry.Pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		return
	}
	node := entry.Pod.Spec.NodeName
	if e.ending[node] == nil {
		e.ending[node] = placement.Resources{}
	}
	for name, quantity := range resourcehelper.PodRequests(entry.Pod, resourcehelper.PodResourcesOptions{}) {
		e.ending[node][name] += sign * placement.Amount(name, quantity)
	}
	if e.ending[node][corev1.ResourcePods] += sign; e.ending[node][corev1.ResourcePods] == 0 {
		delete(e.ending, node)
	}
}

type index[K comparable] map[K]map[cache.ObjectName]*Entry

// set removes the entry for nil.
func (x index[K]) set(key K, name cache.ObjectName, entry *Entry) {
	switch {
	case entry == nil:
		if delete(x[key], name); len(x[key]) == 0 {
			delete(x, key)
		}
	case x[key] == nil:
		x[key] = map[cache.ObjectName]*Entry{name: entry}
	default:
		x[key][name] = entry
	}
}

func list[K comparable](s *State, x index[K], key K) []*Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(x[key]))
}

// Namespaces returns those that have entries. Like each of the following, it is in no order.
func (s *State) Namespaces() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Keys(s.entries.byNamespace))
}

// In returns the entries of a namespace.
func (s *State) In(namespace string) []*Entry {
	return list(s, s.entries.byNamespace, namespace)
}

// PlacedIn returns those of them that have an offer or a claim.
func (s *State) PlacedIn(namespace string) []*Entry {
	return list(s, s.entries.placed, namespace)
}

// TopologyKeys returns the keys of the exclusive topologies of the pods in a target.
func (s *State) TopologyKeys(node string) []string {
	keys := sets.New[string]()
	for _, entry := range list(s, s.entries.exclusive, node) {
		keys.Insert(exclusive.Of(entry.Pod).Key)
	}
	return keys.UnsortedList()
}

// AwaitedAt returns the pending pods that are offered to a target, or claimed there.
func (s *State) AwaitedAt(node string) []*Entry {
	return list(s, s.entries.awaited, node)
}
