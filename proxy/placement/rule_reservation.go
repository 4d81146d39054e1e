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
	// starvation is how long a group waits before room is saved up for it.
	starvation = 10 * time.Minute
	// reservationGrace is how long a group has to take its room, once the summary shows enough.
	reservationGrace = time.Minute
)

// Reservation keeps later pods from taking, piece by piece, the room that a group needs all at once.
type Reservation struct {
	Node string
	// Group is its demand there, and Resources are those that it lacks.
	Group     *Demand
	Resources []corev1.ResourceName
	// EnoughSince is when the summary first showed room for the group, or zero.
	EnoughSince time.Time
}

// roomIsNotReserved keeps a unit from a target in which an earlier group waits for what it would use.
func roomIsNotReserved(d *decider, o *option) objection {
	// The room may be that of a running group, which cannot end without its replacement.
	if d.unit.Joins != nil {
		return objection{}
	}
	// A node that is being bought for this unit takes nothing from the group.
	if o.own != nil && (!o.own.waitsForNode() || o.own.autoscalerSays(v1alpha1.ScaleUpScaling)) {
		return objection{}
	}
	for _, reservation := range d.view.Reservations(o.Node, d.rank) {
		if o.demand.Requests(reservation.Resources) && o.demand.competesWith(reservation.Group, o.target) {
			return objection{Reason: reason.Reason{Code: reason.Reserved}, evicts: true}
		}
	}
	return objection{}
}

// competesWith reports whether a unit could take room on the nodes that a group may use.
func (d *Demand) competesWith(group *Demand, t *Target) bool {
	return t.Summary == nil || slices.ContainsFunc(t.Summary.Pools, func(pool v1alpha1.NodePool) bool {
		return d.mayUse(&pool, t) && group.mayUse(&pool, t)
	})
}

// mayUse reports whether an empty node of a pool would do for any pod of the unit.
func (d *Demand) mayUse(pool *v1alpha1.NodePool, t *Target) bool {
	if d.members != nil {
		return slices.ContainsFunc(d.members, func(member *Demand) bool { return member.mayUse(pool, t) })
	}
	return d.accepts(&pool.NodeShape, t.Summary.OmittedLabels) && d.copiesIn(pool.Allocatable) > 0
}

// reserveRoom saves up room for a group that has waited long, in a target that will have enough once this
// source's pods there have run to their end. A group that fits nowhere so blocks nobody.
func (d *decider) reserveRoom() {
	last := d.next.History.Reservation
	d.next.History.Reservation = nil
	if d.before(d.rank.Created.Add(starvation)) || d.claim.autoscalerSays(v1alpha1.ScaleUpScaling) {
		return
	}
	for _, o := range d.options {
		again := last != nil && last.Node == o.Node
		if o.Given() && !o.lacksOnlyRoom() || d.isAfterAwaited(o) || d.next.History.Reservation != nil && !again {
			continue
		}
		if lacking := o.demand.lacksOnly(d.view.Ending(o.Node), o.target); o.estimate.slots == 0 && lacking != nil {
			d.next.History.Reservation = &Reservation{Node: o.Node, Group: o.demand, Resources: lacking}
		} else if again && o.estimate.slots > 0 {
			if since := cmp.Or(last.EnoughSince, d.now); d.before(since.Add(reservationGrace)) {
				d.next.History.Reservation = &Reservation{Node: o.Node, Group: o.demand, Resources: last.Resources, EnoughSince: since}
			}
		}
	}
}

// lacksOnly returns the resources of which a group lacks some in a target, if what is ending there makes up
// for that, and the nodes could hold the group. Otherwise it returns nil.
func (d *Demand) lacksOnly(ending Resources, t *Target) []corev1.ResourceName {
	if t.Summary == nil || !d.packs(t, wholeNodes) {
		return nil
	}
	missing, short := d.asOne().requests, sets.New[corev1.ResourceName]()
	for _, member := range d.members {
		short.Insert(member.shortOf(member.roomIn(t))...)
	}
	for i := range t.Summary.Pools {
		pool := &t.Summary.Pools[i]
		if !d.mayUse(pool, t) {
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
