package summary

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"outrigger.dev/outrigger/internal/podranges"
)

// Inventory is all that follows from a cluster's real nodes alone. It is most of the work of
// a summary, and nodes change far less often than pods. It is not safe for concurrent use.
type Inventory struct {
	machines, usable      []*machine
	capacity, allocatable amounts
	keys                  census
	// features are those that any usable node declares.
	features []string
	// podRanges are those that were given to the nodes.
	podRanges podranges.Ranges
	// public says that a node has an external address.
	public bool
	// claimed are the devices of DRA that are in use.
	claimed deviceCounts
	// always are the label keys that pools leave out, and others are given up in order.
	always, others []string
	// groupings are by how many of the others are left out.
	groupings map[int][][]*machine
}

// machine is a real node, and the load on it in the latest summary.
type machine struct {
	*corev1.Node
	taints            []corev1.Taint
	allocatable, used amounts
	lowestPriority    *int32
}

// NewInventory changes none of the nodes, and their order does not matter.
func NewInventory(nodes []*corev1.Node) *Inventory {
	inv := &Inventory{capacity: amounts{}, allocatable: amounts{}, groupings: map[int][][]*machine{}}
	features := sets.New[string]()
	for _, node := range nodes {
		if isVirtual(node) {
			continue
		}
		m := &machine{Node: node, taints: lastingTaints(node), allocatable: amountsOf(node.Status.Allocatable)}
		inv.machines = append(inv.machines, m)
		inv.capacity.addList(node.Status.Capacity)
		inv.podRanges, inv.public = inv.podRanges.With(podranges.Parse(node.Spec.PodCIDRs)...), inv.public || slices.ContainsFunc(node.Status.Addresses, isExternal)
		if takesPods(node) {
			inv.usable = append(inv.usable, m)
			inv.allocatable.add(m.allocatable)
			features.Insert(node.Status.DeclaredFeatures...)
		}
	}
	inv.features = slices.Sorted(maps.Keys(features))[:min(len(features), maxFeatures)]
	inv.keys = censusOf(inv.usable)
	inv.always, inv.others = inv.keys.omissionOrder()
	return inv
}

// cloud keeps the last answer while the nodes do not rule it out, as load balancers depend on it.
func (inv *Inventory) cloud(last string) string {
	const unknown = "unknown"
	schemes := sets.New[string]()
	for _, m := range inv.machines {
		if scheme, _, found := strings.Cut(m.Spec.ProviderID, "://"); found && len(scheme) <= validation.LabelValueMaxLength {
			schemes.Insert(scheme)
		}
	}
	switch {
	case len(schemes) == 0, schemes.Has(last):
		return cmp.Or(last, unknown)
	case len(schemes) == 1:
		return schemes.UnsortedList()[0]
	default:
		return unknown
	}
}

// weigh puts the load on the machines, and returns what is free and what each source requests.
func (inv *Inventory) weigh(load *Load) (free amounts, sources map[origin]amounts) {
	free, sources = amounts{}, map[origin]amounts{}
	for _, m := range inv.machines {
		m.used, m.lowestPriority = nil, nil
		if on := load.nodes[m.Name]; on != nil {
			m.used = amounts{}
			on.addTo(m, sources)
		}
		if devices := inv.claimed.on(m.Name); devices != nil {
			maps.DeleteFunc(m.used, func(name corev1.ResourceName, _ int64) bool { return devices[name] > 0 }) // A pod that asks for a class by name gets a claim too.
			devices.add(m.used)
			m.used = devices
		}
	}
	for _, m := range inv.usable {
		free.add(m.free())
	}
	return free, sources
}

// free returns amounts that must not be changed.
func (m *machine) free() amounts {
	if m.used == nil {
		return m.allocatable
	}
	return m.allocatable.less(m.used)
}

func (inv *Inventory) omitting(n int) sets.Set[string] {
	return sets.New(inv.always...).Insert(inv.others[:n]...)
}

func (inv *Inventory) grouping(n int) [][]*machine {
	if _, known := inv.groupings[n]; !known {
		inv.groupings[n] = group(inv.usable, inv.omitting(n))
	}
	return inv.groupings[n]
}
