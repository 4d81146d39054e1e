package placement

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// prospect is how a target might come to have room, the most promising first.
type prospect int

const (
	// byPreemption: a node that would do runs pods of lower priority.
	byPreemption prospect = iota
	// byEmptyPool: a declared or remembered pool would do, so it can be grown.
	byEmptyPool
	// byFullPool: a pool would do, but nothing shows that it can grow.
	byFullPool
	// byUnknownPool: the target may have a pool that was never seen.
	byUnknownPool
	// byUndeclaredPool: the target lists its pools, and none would do.
	byUndeclaredPool
)

// estimate is a guess, from the summary, at what a target's scheduler would say.
type estimate struct {
	// slots is how many such pods the reported room would hold, and spare how
	// many after those that are on their way.
	slots, spare int64
	// full says that those on their way leave too little of some resource in the whole target.
	full bool
	// byShare says that the room is not free, and the unit's namespace can take it back from borrowers.
	byShare bool
	// nodes is how many nodes would do if they were empty.
	nodes    int32
	prospect prospect
	// victims is the lowest priority on those nodes, for byPreemption.
	victims int32
	// shortfall says why there is no spare slot.
	shortfall reason.Reason

	// The rest is for a group. scarce are the kinds of member that do not all have room, and scarceNodes would do for one.
	scarce      []*Demand
	scarceNodes int32
	// inPart says that some of its pods would be bound, and the rest not.
	inPart bool
}

// estimateOf counts a namespace's share as room, where too little is free.
func estimateOf(d *Demand, t *Target) estimate {
	e := estimateOfFree(d, t)
	if e.spare > 0 && !e.full {
		return e
	}
	if slots := d.copiesInShare(t); slots > 0 {
		return estimate{slots: slots, spare: slots, byShare: true, nodes: e.nodes, prospect: e.prospect, victims: e.victims}
	}
	return e
}

// estimateOfFree counts a group as one, and goes by the kind of member that is worst off.
func estimateOfFree(d *Demand, t *Target) estimate {
	if d.members == nil {
		return estimateOfKind(d, t)
	}
	worst := estimate{slots: math.MaxInt32, spare: math.MaxInt32, victims: math.MinInt32}
	var short estimate
	for _, kind := range d.members {
		e := estimateOfKind(kind, t)
		if e.spare < kind.count {
			// Pods that are created only when others run cannot go first.
			short.scarce, short.scarceNodes, short.inPart = append(short.scarce, kind), short.scarceNodes+e.nodes, short.inPart || e.spare > 0 || kind.absent && len(d.members) > 1
		}
		if e.spare > 0 && e.spare < kind.count {
			e.shortfall = reason.Reason{Code: reason.TooFewFit, Fit: e.spare, Total: kind.count}
		}
		worst = estimate{
			slots: min(worst.slots, e.slots/kind.count), spare: min(worst.spare, e.spare/kind.count), nodes: worst.nodes + e.nodes,
			prospect: max(worst.prospect, e.prospect), victims: max(worst.victims, e.victims), shortfall: cmp.Or(worst.shortfall, e.shortfall),
		}
	}
	worst.scarce, worst.scarceNodes, worst.inPart = short.scarce, short.scarceNodes, short.inPart
	// Each kind may have room by itself, and all have counted the same.
	if len(d.members) > 1 && worst.slots > 0 {
		if fit, total := d.pack(t, freeRoom); fit < total {
			worst.slots, worst.spare, worst.shortfall = 0, 0, reason.Reason{Code: reason.TooFewFit, Fit: fit, Total: total}
			worst.scarce, worst.scarceNodes, worst.inPart = d.members, worst.nodes, true
		}
	}
	return worst
}

func estimateOfKind(d *Demand, t *Target) estimate {
	e := estimate{prospect: byUnknownPool}
	if len(t.ScaleUp.Pools) > 0 {
		e.prospect = byUndeclaredPool
	}
	for i := range t.ScaleUp.Pools {
		if pool := &t.ScaleUp.Pools[i].NodeShape; d.accepts(pool, undeclaredLabels(pool)) && d.fitsDeclared(pool.Allocatable) {
			e.prospect = byEmptyPool
		}
	}
	if t.Summary == nil {
		return e
	}

	var room []v1alpha1.NodeRoom
	matched := false
	for i := range t.Summary.Pools {
		pool := &t.Summary.Pools[i]
		if !d.accepts(&pool.NodeShape, t.Summary.OmittedLabels) {
			continue
		}
		matched = matched || pool.Nodes > 0
		room = append(room, pool.Room...)
		if d.copiesIn(pool.Allocatable) == 0 {
			continue
		}
		prospect := d.prospectIn(pool)
		if prospect == byPreemption && (e.prospect != byPreemption || *pool.LowestPriority < e.victims) {
			e.victims = *pool.LowestPriority
		}
		e.nodes, e.prospect = e.nodes+pool.Nodes, min(e.prospect, prospect)
	}
	for _, nodes := range room {
		e.slots += int64(nodes.Nodes) * d.copiesIn(nodes.Free)
	}
	e.spare = e.slots - d.copies(func(name corev1.ResourceName) int64 { return t.Unreported[name] })
	e.full = d.copies(func(name corev1.ResourceName) int64 { return Amount(name, t.Summary.Free[name]) - t.Unreported[name] }) == 0

	switch {
	case e.spare > 0:
	case t.Summary.Nodes == 0:
		e.shortfall.Code = reason.NoNodes
	case !matched:
		e.shortfall.Code = reason.NoNodeMatch
	case e.slots > 0:
		e.shortfall.Code = reason.RoomPromised
	default:
		var short []string
		for _, name := range d.shortOf(room) {
			short = append(short, string(name))
		}
		e.shortfall = reason.Reason{Code: reason.Insufficient, Name: strings.Join(short, ", ")}
	}
	return e
}

// roomIn returns the free room on the nodes that a pod may use.
func (d *Demand) roomIn(t *Target) (room []v1alpha1.NodeRoom) {
	for i := range t.Summary.Pools {
		if pool := &t.Summary.Pools[i]; d.accepts(&pool.NodeShape, t.Summary.OmittedLabels) {
			room = append(room, pool.Room...)
		}
	}
	return room
}

func (d *Demand) accepts(pool *v1alpha1.NodeShape, unknownLabels []string) bool {
	_, untolerated := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), pool.Taints, d.tolerations, func(taint *corev1.Taint) bool {
		// The admission plugin ExtendedResourceToleration, which GKE runs, adds this toleration.
		admitted := taint.Effect == corev1.TaintEffectNoSchedule && d.requests[corev1.ResourceName(taint.Key)] > 0
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !admitted
	}, true)
	return !untolerated && d.nodes.mayMatch(pool.Labels, unknownLabels)
}

func (d *Demand) prospectIn(pool *v1alpha1.NodePool) prospect {
	switch {
	case pool.Nodes == 0:
		return byEmptyPool
	case d.preempts != nil && pool.LowestPriority != nil && *pool.LowestPriority < *d.preempts:
		return byPreemption
	default:
		return byFullPool
	}
}

// undeclaredLabels returns the labels that every node has and the operator left out.
func undeclaredLabels(pool *v1alpha1.NodeShape) []string {
	return slices.DeleteFunc([]string{corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable}, func(key string) bool {
		_, stated := pool.Labels[key]
		return stated
	})
}

// fitsDeclared takes as plentiful what the operator left out, if every node has it or it is a class of device.
func (d *Demand) fitsDeclared(allocatable corev1.ResourceList) bool {
	return d.copiesInDeclared(allocatable) > 0
}

func (d *Demand) copiesInDeclared(allocatable corev1.ResourceList) int64 {
	universal := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, corev1.ResourcePods}
	return d.copies(func(name corev1.ResourceName) int64 {
		if _, stated := allocatable[name]; !stated && (slices.Contains(universal, name) || isDeviceClass(name)) {
			return math.MaxInt64
		}
		return Amount(name, allocatable[name])
	})
}

func (d *Demand) copiesIn(free corev1.ResourceList) int64 {
	return d.copies(func(name corev1.ResourceName) int64 { return Amount(name, free[name]) })
}

// copies returns how many such pods the given amounts would hold.
func (d *Demand) copies(amount func(corev1.ResourceName) int64) int64 {
	copies := int64(math.MaxInt32)
	for name, request := range d.requests {
		copies = min(copies, amount(name)/request)
	}
	return max(copies, 0)
}

// shortOf names the resources that every node lacks, or else that some node does.
func (d *Demand) shortOf(room []v1alpha1.NodeRoom) []corev1.ResourceName {
	everywhere, somewhere := sets.New[corev1.ResourceName](), sets.New[corev1.ResourceName]()
	for name := range d.requests {
		short := 0
		for _, nodes := range room {
			if Amount(name, nodes.Free[name]) < d.requests[name] {
				short++
				somewhere.Insert(name)
			}
		}
		if short == len(room) {
			everywhere.Insert(name)
		}
	}
	if len(everywhere) > 0 {
		return sets.List(everywhere)
	}
	return sets.List(somewhere)
}
