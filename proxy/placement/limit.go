package placement

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// A pool also counts as being at its limit while it has orders that will fail. So a Ceiling that no node group's limit bears
// out stands only for unshownLimitTTL, and one under which no node has come only for emptyLimitTTL.
const unshownLimitTTL, emptyLimitTTL = time.Hour, 5 * time.Minute

// limitFor returns the most nodes that a place can have for a kind of pod, and the most such pods that
// one of them holds. It reports false if nothing bounds them.
func (d *decider) limitFor(kind *Demand, o *option) (nodes int32, each int64, known bool) {
	pools := kind.poolsIn(o.target)
	for _, pool := range pools {
		each = max(each, pool.holds)
	}
	nodes, known = shownLimit(pools, o.target)
	if ceiling := d.ceilingFor(kind, o); !ceiling.At.IsZero() && each > 0 && (!known || ceiling.Nodes < nodes) {
		return ceiling.Nodes, each, true
	}
	return nodes, each, known
}

// knownPool is a declared pool, or one of the summary.
type knownPool struct {
	// names are those that its node group may have.
	names    []string
	labels   labels.Set
	maxNodes *int32
	declared bool
	nodes    int32
	// holds is how many pods of some kind fit on one of its nodes.
	holds int64
}

func (d *Demand) poolsIn(t *Target) (pools []knownPool) {
	for _, declared := range t.ScaleUp.Pools {
		pool := knownPool{names: []string{declared.Name}, labels: declared.Labels, maxNodes: declared.MaxNodes, declared: true}
		if d.accepts(&declared.NodeShape, undeclaredLabels(&declared.NodeShape)) {
			pool.holds = d.copiesInDeclared(declared.Allocatable)
		}
		pools = append(pools, pool)
	}
	for _, seen := range ptr.Deref(t.Summary, v1alpha1.ClusterSummaryStatus{}).Pools {
		pool := knownPool{names: slices.Collect(maps.Values(seen.Labels)), labels: seen.Labels, nodes: seen.Nodes}
		if d.accepts(&seen.NodeShape, t.Summary.OmittedLabels) {
			pool.holds = d.copiesIn(seen.Allocatable)
		}
		pools = append(pools, pool)
	}
	return pools
}

// shownLimit adds up the limits of the pools that would do: as the Target declares them, or else as the autoscaler's status shows them.
func shownLimit(pools []knownPool, t *Target) (nodes int32, known bool) {
	suitable := slices.DeleteFunc(slices.Clone(pools), func(p knownPool) bool { return !p.declared || p.holds == 0 })
	if len(suitable) > 0 && !slices.ContainsFunc(suitable, func(p knownPool) bool { return p.maxNodes == nil }) {
		for _, pool := range suitable {
			nodes += min(*pool.maxNodes, math.MaxInt16)
		}
		return nodes + nodesBeside(pools, func(seen knownPool) bool { return slices.ContainsFunc(suitable, seen.isPartOf) }), true
	}
	managed := func(pool knownPool) bool {
		return slices.ContainsFunc(nodeGroupsOf(t), func(g v1alpha1.NodeGroup) bool { return slices.Contains(pool.names, g.Name) })
	}
	if slices.ContainsFunc(suitable, func(pool knownPool) bool { return !managed(pool) }) {
		return 0, false // Another autoscaler may grow it.
	}
	for _, group := range nodeGroupsOf(t) {
		its := slices.DeleteFunc(slices.Clone(pools), func(p knownPool) bool { return !slices.Contains(p.names, group.Name) })
		if len(its) == 0 && group.MaxNodes > 0 {
			return 0, false // Its nodes may be of any size.
		}
		if slices.ContainsFunc(its, func(p knownPool) bool { return p.holds > 0 }) {
			nodes, known = nodes+min(group.MaxNodes, math.MaxInt16), true
		}
	}
	return nodes + nodesBeside(pools, managed), known
}

// nodesBeside counts the suitable nodes that are under no limit.
func nodesBeside(pools []knownPool, limited func(knownPool) bool) (nodes int32) {
	for _, pool := range pools {
		if pool.holds > 0 && !limited(pool) {
			nodes += pool.nodes
		}
	}
	return nodes
}

func (p knownPool) isPartOf(declared knownPool) bool {
	return slices.Contains(p.names, declared.names[0]) || len(declared.labels) > 0 && declared.labels.AsSelectorPreValidated().Matches(p.labels)
}

func nodeGroupsOf(t *Target) []v1alpha1.NodeGroup {
	if t.Summary == nil {
		return nil
	}
	return t.Summary.NodeGroups
}

func limitsOf(t *Target) Shape {
	return shapeOf(nodeGroupsOf(t), t.ScaleUp.Pools)
}

// ceilingFor returns the zero value unless an autoscaler's word still holds.
func (d *decider) ceilingFor(kind *Demand, o *option) Ceiling {
	ceiling := d.view.Ceiling(o.Nodes(), kind.size)
	if ceiling.At.IsZero() || ceiling.Limits != limitsOf(o.target) {
		return Ceiling{}
	}
	nodes, ttl := max(ceiling.Nodes, estimateOfKind(kind, o.target).nodes), unshownLimitTTL
	if nodes == 0 {
		ttl = emptyLimitTTL
	} else if slices.ContainsFunc(nodeGroupsOf(o.target), func(g v1alpha1.NodeGroup) bool { return g.MaxNodes == nodes }) {
		ttl = CeilingTTL
	}
	if !d.before(ceiling.At.Add(ttl)) {
		return Ceiling{}
	}
	// Nodes that were on their way may have come and gone while nobody looked.
	young := ceiling.SeenAt.Before(ceiling.At.Add(StockOutTTL))
	if young && d.now.Sub(ceiling.SeenAt) > refreshInterval+time.Minute {
		return Ceiling{}
	}
	if young || nodes > ceiling.Nodes {
		ceiling.Nodes, ceiling.SeenAt = nodes, d.now
		d.learn(Lesson{Kind: AtLimit, Nodes: o.Nodes(), Size: kind.size, Ceiling: ceiling})
	}
	return ceiling
}

// learnLimit notes that the autoscaler has said of a candidate that its pool is at its limit.
func (d *decider) learnLimit(o *option) {
	if !d.claim.autoscalerSays(v1alpha1.ScaleUpCannot) || !d.claim.Answer.ScaleUp.AtLimit || d.speaker == nil {
		return
	}
	kind, _ := cmp.Or(d.speaker.Demand, d.unit.Demand).at(o.Place, o.target)
	for _, kind := range append(slices.DeleteFunc(o.demand.rivals(), func(all *Demand) bool { return !all.viesWith(kind) }), kind) {
		if known := d.ceilingFor(kind, o); known.At.IsZero() && kind.members == nil {
			ceiling := Ceiling{At: d.now, SeenAt: d.now, Nodes: estimateOfKind(kind, o.target).nodes, Limits: limitsOf(o.target)}
			d.learn(Lesson{Kind: AtLimit, Nodes: o.Nodes(), Size: kind.size, Ceiling: ceiling})
		}
	}
}
