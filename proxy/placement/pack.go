package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// roomOf says how much room to count on in a pool.
type roomOf func(*v1alpha1.NodePool) []v1alpha1.NodeRoom

func freeRoom(pool *v1alpha1.NodePool) []v1alpha1.NodeRoom { return pool.Room }

func wholeNodes(pool *v1alpha1.NodePool) []v1alpha1.NodeRoom {
	return []v1alpha1.NodeRoom{{Nodes: pool.Nodes, Free: pool.Allocatable}}
}

func (d *Demand) packs(t *Target, room roomOf) bool {
	fit, total := d.pack(t, room)
	return fit == total
}

// pack places a group's pods on a target's nodes, and returns how many of all its pods fit. The
// kinds with the fewest choices go first.
func (d *Demand) pack(t *Target, room roomOf) (fit, total int64) {
	for _, member := range d.members {
		total += member.count
	}
	type node struct {
		pool *v1alpha1.NodeShape
		free Resources
	}
	var nodes []node
	for i := range t.Summary.Pools {
		for _, alike := range room(&t.Summary.Pools[i]) {
			for range min(int64(alike.Nodes), total) {
				nodes = append(nodes, node{&t.Summary.Pools[i].NodeShape, ResourcesOf(alike.Free)})
			}
		}
	}
	slotsOn := func(member *Demand, n node) int64 {
		if !member.accepts(n.pool, t.Summary.OmittedLabels) {
			return 0
		}
		return member.copies(func(name corev1.ResourceName) int64 { return n.free[name] })
	}
	slots := map[*Demand]int64{}
	for _, member := range d.members {
		for _, n := range nodes {
			slots[member] += slotsOn(member, n)
		}
	}
	for _, member := range slices.SortedStableFunc(slices.Values(d.members), func(a, b *Demand) int { return cmp.Compare(slots[a], slots[b]) }) {
		left := member.count
		for _, n := range nodes {
			placed := min(left, slotsOn(member, n))
			for name, request := range member.requests {
				n.free[name] -= placed * request
			}
			left, fit = left-placed, fit+placed
		}
	}
	return fit, total
}
