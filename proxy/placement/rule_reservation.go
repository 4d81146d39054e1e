package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

const (
	// starvation is how long a gang waits before room is saved up for it.
	starvation = 10 * time.Minute
	// reservationGrace is how long a gang has to take its room, once the summary shows enough.
	reservationGrace = time.Minute
)

// Reservation keeps later pods from taking, piece by piece, the room that a gang needs all at once.
type Reservation struct {
	Node string
	// Resources are those that the gang lacks there.
	Resources []corev1.ResourceName
	// EnoughSince is when the summary first showed room for the gang, or zero.
	EnoughSince time.Time
}

// roomIsNotReserved keeps a unit from a target in which an earlier gang waits for what it would use.
func roomIsNotReserved(d *decider, o *option) objection {
	// A node that is being bought for this unit takes nothing from the gang.
	if o.own != nil && (!o.own.waitsForNode() || o.own.autoscalerSays(v1alpha1.ScaleUpScaling)) {
		return objection{}
	}
	for _, reservation := range d.view.Reservations(o.Node, d.rank) {
		if o.demand.Requests(reservation.Resources) {
			return objection{Reason: reason.Reason{Code: reason.Reserved}, evicts: true}
		}
	}
	return objection{}
}

// reserveRoom saves up room for a gang that has waited long, in a target that will have enough once this
// source's pods there have run to their end. A gang that fits nowhere so blocks nobody.
func (d *decider) reserveRoom() {
	last := d.next.History.Reservation
	d.next.History.Reservation = nil
	if d.before(d.rank.Created.Add(starvation)) || d.claim.autoscalerSays(v1alpha1.ScaleUpScaling) {
		return
	}
	for _, o := range d.options {
		again := last != nil && last.Node == o.Node
		if o.Given() || d.isAfterAwaited(o) || d.next.History.Reservation != nil && !again {
			continue
		}
		if lacking := o.demand.lacksOnly(d.view.Ending(o.Node), o.target); o.estimate.slots == 0 && lacking != nil {
			d.next.History.Reservation = &Reservation{Node: o.Node, Resources: lacking}
		} else if again && o.estimate.slots > 0 {
			if since := cmp.Or(last.EnoughSince, d.now); d.before(since.Add(reservationGrace)) {
				d.next.History.Reservation = &Reservation{Node: o.Node, Resources: last.Resources, EnoughSince: since}
			}
		}
	}
}

// lacksOnly returns the resources of which a gang lacks some in a target, if what is ending there makes up
// for that, and the nodes could hold the gang. Otherwise it returns nil.
func (d *Demand) lacksOnly(ending Resources, t *Target) []corev1.ResourceName {
	if t.Summary == nil || !d.packs(t, func(pool *v1alpha1.NodePool) []v1alpha1.NodeRoom {
		return []v1alpha1.NodeRoom{{Nodes: pool.Nodes, Free: pool.Allocatable}}
	}) {
		return nil
	}
	missing, short := Resources{}, sets.New[corev1.ResourceName]()
	for _, member := range d.members {
		for name, request := range member.requests {
			missing[name] += request * member.count
		}
		short.Insert(member.shortOf(member.roomIn(t))...)
	}
	for i := range t.Summary.Pools {
		pool := &t.Summary.Pools[i]
		if !slices.ContainsFunc(d.members, func(member *Demand) bool { return member.accepts(&pool.NodeShape, t.Summary.OmittedLabels) }) {
			continue
		}
		for _, room := range pool.Room {
			for name := range missing {
				missing[name] -= int64(room.Nodes) * Amount(name, room.Free[name])
			}
		}
	}
	var lacking []corev1.ResourceName
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		switch {
		case missing[name] > ending[name]:
			return nil
		case missing[name] > 0:
			lacking = append(lacking, name)
		}
	}
	if lacking != nil {
		return lacking
	}
	// There is enough in all, but scattered over the nodes.
	for _, name := range sets.List(short) {
		if ending[name] > 0 {
			lacking = append(lacking, name)
		}
	}
	return lacking
}
