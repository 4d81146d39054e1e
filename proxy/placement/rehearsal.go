package placement

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

// Choice is the place that a rehearsed unit would go to.
type Choice struct {
	Place
	Name reason.Place
	// Because is the criterion that told it from the last of its rivals, or "" if it had no worse one.
	Because reason.Criterion
	Cost    Money
	// Room says that the unit would start at once. Otherwise Usual is how long a node takes there, or zero if none has been seen to come.
	Room  bool
	Usual time.Duration
	// Guessed says that no pool is known there that would do.
	Guessed bool
	// Headroom is how many such pods the nodes that can be added would hold, or nil if no limit is known.
	Headroom *int64
}

func (d *decider) choiceOf(o *option, because reason.Criterion) *Choice {
	choice := &Choice{Place: o.Place, Name: d.nameOf(o.Place), Because: because, Cost: o.cost, Room: o.room, Usual: d.outlookAt(o).usual, Guessed: d.isGuessed(o)}
	if !o.target.canGrow() || o.estimate.prospect == byUndeclaredPool {
		choice.Headroom = new(int64(0))
	} else if o.demand.members == nil {
		if limit, each, known := d.limitFor(o.demand, o); known {
			choice.Headroom = new(max(0, int64(limit-o.estimate.nodes)) * each)
		}
	}
	return choice
}

// Occupy takes a unit's pods out of the free room that a target shows, as if they had been bound in a place.
func (t *Target) Occupy(demand *Demand, place Place) {
	there, _ := demand.at(place, t)
	t.Summary = t.Summary.DeepCopy()
	for _, member := range there.asOne().members {
		for range member.count {
			t.occupyOnce(member)
		}
	}
}

func (t *Target) occupyOnce(pod *Demand) {
	for i := range t.Summary.Pools {
		pool := &t.Summary.Pools[i]
		for j, room := range pool.Room {
			if room.Nodes == 0 || pod.copiesIn(room.Free) == 0 || !pod.accepts(&pool.NodeShape, t.Summary.OmittedLabels) {
				continue
			}
			pool.Room[j].Nodes--
			room.Nodes, room.Free = 1, pod.takenFrom(room.Free)
			pool.Room, t.Summary.Free = slices.Insert(pool.Room, 0, room), pod.takenFrom(t.Summary.Free)
			return
		}
	}
}

func (d *Demand) takenFrom(free corev1.ResourceList) corev1.ResourceList {
	left := free.DeepCopy()
	for name, quantity := range left {
		if rest := max(0, Amount(name, quantity)-d.requests[name]); name == corev1.ResourceCPU {
			quantity.SetMilli(rest)
		} else {
			quantity.Set(rest)
		}
		left[name] = quantity
	}
	return left
}
