package preview

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/state"
)

// Rehearsal places units one after another, each in what those before it have left. It changes its Source, whose State must know the pods.
type Rehearsal struct {
	*Source
	// ordered counts the pods for which each place would add nodes.
	ordered map[line]int64
	full    map[line]bool
}

type line struct {
	nodes placement.Nodes
	kind  placement.Shape
}

// NewRehearsal returns one in which nothing has been placed yet.
func NewRehearsal(source *Source) *Rehearsal {
	return &Rehearsal{Source: source, ordered: map[line]int64{}, full: map[line]bool{}}
}

// limited are facts in which a place that the rehearsal has filled to its limit is out of stock.
type limited struct {
	placement.Facts
	full map[line]bool
	now  time.Time
}

func (l limited) StockOut(nodes placement.Nodes, kind placement.Shape) placement.StockOut {
	if !l.full[line{nodes, kind}] {
		return l.Facts.StockOut(nodes, kind)
	}
	return placement.StockOut{Reason: reason.Reason{Code: reason.Unschedulable, Words: "it has no room, and can add no more nodes"}, At: l.now, Nodes: 1 << 30}
}

// Place returns where a unit would go, or nil if it would wait, and what each other place has against it.
func (r *Rehearsal) Place(pods []*corev1.Pod, group *placement.Group, now time.Time) (*placement.Choice, *reason.Explanation) {
	unit, view := r.Describe(pods, group, now)
	view.Facts = limited{view.Facts, r.full, now}
	for {
		decision := placement.Decide(unit, view, now)
		choice := decision.Choice
		if choice == nil {
			return nil, decision.Explanation
		}
		at := line{choice.Nodes(), unit.Demand.Kind}
		switch {
		case r.full[at] && !choice.Room:
			decision.Explanation.Awaits = reason.NoTarget
			return nil, decision.Explanation
		case choice.Room || choice.Headroom == nil || r.ordered[at] < *choice.Headroom:
			r.take(unit, view, choice, at, now)
			return choice, decision.Explanation
		}
		r.full[at] = true
	}
}

func (r *Rehearsal) take(unit *placement.Unit, view *placement.View, choice *placement.Choice, at line, now time.Time) {
	// Offers count against the caps.
	var taken placement.Decision
	for _, member := range unit.Members {
		taken.Offers = append(taken.Offers, placement.Offer{Pod: member.Pod, Place: choice.Place})
	}
	r.State.Record(&placement.Unit{Members: unit.Members}, &taken, state.Terms{}, now)
	if !choice.Room {
		r.ordered[at]++
		return
	}
	for i := range view.Targets {
		if target := &view.Targets[i]; target.Node == choice.Node {
			target.Occupy(unit.Demand, choice.Place)
			r.Targets[i].Summary = target.Summary
		}
	}
}
