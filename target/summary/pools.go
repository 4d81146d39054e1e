package summary

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/sizes"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// fitPools groups the machines, and omits as few label keys as it must to stay
// within the bounds. The pools that matter most come first.
func (inv *Inventory) fitPools(budget int) ([]v1alpha1.NodePool, sets.Set[string]) {
	all := len(inv.others)
	// Taints and sizes alone can make too many pools. No label is given up in vain.
	limit := max(maxPools, len(inv.grouping(all)))
	try := func(n int) ([]v1alpha1.NodePool, bool) {
		if len(inv.grouping(n)) > limit {
			return nil, false
		}
		pools := describe(inv.grouping(n), inv.omitting(n))
		return pools, len(within(pools, budget)) == len(pools)
	}
	// A key with more values than there may be pools has to go, and often no other.
	n := sort.Search(all, func(i int) bool { return inv.keys.variety(inv.others[i]) <= limit })
	pools, fits := try(n)
	if !fits {
		// Omitting a key only merges and shrinks pools, so the search can bisect.
		n += sort.Search(all-n, func(more int) bool {
			_, fits := try(n + more)
			return fits
		})
		pools, _ = try(n)
	}
	return pools, inv.omitting(n)
}

// within returns the first pools, as many as the schema and the budget allow.
func within(pools []v1alpha1.NodePool, budget int) []v1alpha1.NodePool {
	for i, pool := range pools {
		if budget -= sizes.Of(pool) + 1; budget < 0 || i == maxPools || len(pool.Labels) > maxPoolLabels {
			return pools[:i]
		}
	}
	return pools
}

// group puts machines of one shape together, the largest group first.
func group(machines []*machine, omitted sets.Set[string]) [][]*machine {
	byKey := map[string][]*machine{}
	for _, m := range machines {
		key := shapeKey(m.Labels, omitted, m.taints, m.allocatable)
		byKey[key] = append(byKey[key], m)
	}
	var groups [][]*machine
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		groups = append(groups, byKey[key])
	}
	for _, name := range varying {
		groups = splitBy(name, groups)
	}
	slices.SortStableFunc(groups, func(a, b []*machine) int { return cmp.Compare(len(b), len(a)) })
	return groups
}

// shapeKey spells all of a shape that must match exactly.
func shapeKey(labels map[string]string, omitted sets.Set[string], taints []corev1.Taint, allocatable amounts) string {
	parts := make([]string, 0, len(labels)+len(taints)+len(allocatable))
	for key, value := range labels {
		if !omitted.Has(key) {
			parts = append(parts, "label "+key+"="+value)
		}
	}
	for _, taint := range taints {
		parts = append(parts, "taint "+taint.ToString())
	}
	for name, value := range allocatable {
		if !varies(name) {
			parts = append(parts, "resource "+string(name)+"="+strconv.FormatInt(value, 10))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, ",")
}

// splitBy divides groups so that in each all machines have nearly as much of a
// resource. Rounding would not do: it parts neighbours on either side of a step.
func splitBy(name corev1.ResourceName, groups [][]*machine) [][]*machine {
	var split [][]*machine
	for _, rest := range groups {
		slices.SortFunc(rest, func(a, b *machine) int { return cmp.Compare(a.allocatable[name], b.allocatable[name]) })
		for len(rest) > 0 {
			n := sort.Search(len(rest), func(i int) bool { return !near(rest[0].allocatable[name], rest[i].allocatable[name]) })
			split, rest = append(split, rest[:n]), rest[n:]
		}
	}
	return split
}

// describe makes pools of at most maxPools groups. The largest group with each
// set of resources comes first, so that a lone GPU node is never crowded out.
func describe(groups [][]*machine, omitted sets.Set[string]) []v1alpha1.NodePool {
	var first, others [][]*machine
	kinds := sets.New[string]()
	for _, members := range groups {
		if kind := fmt.Sprint(members[0].allocatable.names()); kinds.Has(kind) {
			others = append(others, members)
		} else {
			kinds.Insert(kind)
			first = append(first, members)
		}
	}
	var pools []v1alpha1.NodePool
	for _, members := range slices.Concat(first, others)[:min(len(groups), maxPools)] {
		pools = append(pools, poolOf(members, omitted))
	}
	return pools
}

func poolOf(members []*machine, omitted sets.Set[string]) v1alpha1.NodePool {
	pool := v1alpha1.NodePool{Nodes: int32(len(members))}
	// The largest of the near sizes, so that a pod that fits any member fits the shape.
	largest := amounts{}
	free := make([]amounts, len(members))
	for i, m := range members {
		for name, value := range m.allocatable {
			largest[name] = max(largest[name], value)
		}
		free[i] = m.free()
		if m.lowestPriority != nil {
			pool.LowestPriority = lower(pool.LowestPriority, *m.lowestPriority)
		}
	}
	pool.NodeShape = v1alpha1.NodeShape{Labels: without(members[0].Labels, omitted), Taints: members[0].taints, Allocatable: largest.list()}
	pool.Room = room(free, largest.names())
	return pool
}

// room counts the nodes with each amount free, the roomiest first by the named
// resources. When there are too many amounts, the last is an average of the rest.
func room(free []amounts, names []corev1.ResourceName) []v1alpha1.NodeRoom {
	slices.SortFunc(free, func(a, b amounts) int {
		for _, name := range names {
			if order := cmp.Compare(b[name], a[name]); order != 0 {
				return order
			}
		}
		return 0
	})
	var entries []v1alpha1.NodeRoom
	for len(free) > 0 {
		n := slices.IndexFunc(free, func(a amounts) bool { return !maps.Equal(a, free[0]) })
		if n < 0 || len(entries) == maxRoom-1 {
			n = len(free)
		}
		entries = append(entries, v1alpha1.NodeRoom{Nodes: int32(n), Free: average(free[:n]).list()})
		free = free[n:]
	}
	return entries
}

func average(all []amounts) amounts {
	mean := amounts{}
	for _, a := range all {
		mean.add(a)
	}
	for name := range mean {
		mean[name] /= int64(len(all))
	}
	return mean
}
