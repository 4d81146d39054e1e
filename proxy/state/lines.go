package state

import (
	"slices"

	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/proxy/placement"
)

// lines holds the waiting units, by kind and then by class.
type lines struct {
	kinds map[placement.Shape]map[placement.Shape]*class
	// reservations are by the unit that saves up room.
	reservations map[*waiting]placement.Reservation
	turns        map[turnAt]placement.Turn
}

// class is the units that have one position, and so would get the same decision.
type class struct {
	position *placement.Position
	// ranks are in order.
	ranks []placement.Rank
}

type turnAt struct {
	node, namespace string
}

func newLines() lines {
	return lines{kinds: map[placement.Shape]map[placement.Shape]*class{}, reservations: map[*waiting]placement.Reservation{}, turns: map[turnAt]placement.Turn{}}
}

// move gives a unit another position, or none for nil, and notes whom that concerns.
func (l *lines) move(w *waiting, to *placement.Position, c *Change) {
	from := w.position
	if from == to || from != nil && to != nil && from.Class == to.Class {
		return
	}
	w.position = nil
	if from != nil {
		l.remove(from, w.rank)
	}
	var nowhere placement.Nodes
	if to != nil {
		joined := l.insert(to, w.rank)
		if w.position = joined.position; from == nil && to.At == nowhere && joined.ranks[0] != w.rank {
			return // One more pod behind the first changes nothing for anyone.
		}
	}
	if from == nil || to == nil || from.At != to.At || from.Kind != to.Kind {
		for _, p := range []*placement.Position{from, to} {
			if p != nil {
				l.wake(p.Kind, &c.Undecided)
			}
		}
		return
	}
	// The unit only wants something else, which matters to none before it.
	for _, other := range l.kinds[to.Kind] {
		if other.ranks[0].Compare(w.rank) >= 0 || other.position.WaitsForNode && other.ranks[len(other.ranks)-1].Compare(w.rank) > 0 || from.TakesRoom != to.TakesRoom {
			c.NextInLine = append(c.NextInLine, other.ends()...)
		}
	}
}

func (l *lines) insert(p *placement.Position, rank placement.Rank) *class {
	if l.kinds[p.Kind] == nil {
		l.kinds[p.Kind] = map[placement.Shape]*class{}
	}
	c := l.kinds[p.Kind][p.Class]
	if c == nil {
		c = &class{position: p}
		l.kinds[p.Kind][p.Class] = c
	}
	i, _ := slices.BinarySearchFunc(c.ranks, rank, placement.Rank.Compare)
	c.ranks = slices.Insert(c.ranks, i, rank)
	return c
}

func (l *lines) remove(p *placement.Position, rank placement.Rank) {
	c := l.kinds[p.Kind][p.Class]
	if i, _ := slices.BinarySearchFunc(c.ranks, rank, placement.Rank.Compare); i == 0 {
		c.ranks = c.ranks[1:] // This is the usual case, and copies nothing.
	} else {
		c.ranks = slices.Delete(c.ranks, i, i+1)
	}
	if len(c.ranks) == 0 {
		delete(l.kinds[p.Kind], p.Class)
	}
	if len(l.kinds[p.Kind]) == 0 {
		delete(l.kinds, p.Kind)
	}
}

// wake adds the pods of a kind that a change can concern before any other.
func (l *lines) wake(kind placement.Shape, names *[]cache.ObjectName) {
	for _, c := range l.kinds[kind] {
		*names = append(*names, c.ends()...)
	}
}

// ends returns the first of a class, which is the first to get anything. Of candidates it also returns
// the last, which is the first to make way.
func (c *class) ends() []cache.ObjectName {
	if c.position.Arriving {
		return nil // Their targets' answers bring them back.
	}
	if last := len(c.ranks) - 1; last > 0 && c.position.WaitsForNode {
		return []cache.ObjectName{c.ranks[0].Pod, c.ranks[last].Pod}
	}
	return []cache.ObjectName{c.ranks[0].Pod}
}

func (l *lines) reserve(w *waiting, reservation *placement.Reservation, c *Change) {
	last, had := l.reservations[w]
	if reservation == nil {
		delete(l.reservations, w)
		c.Reserved = c.Reserved || had
		return
	}
	l.reservations[w] = *reservation
	c.Reserved = c.Reserved || last.Node != reservation.Node || !slices.Equal(last.Resources, reservation.Resources)
}

// Firsts returns the pods to look at when room has changed, or only those that depend on where other pods are.
func (s *State) Firsts(onlyWithPeers bool) (names []cache.ObjectName) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, classes := range s.lines.kinds {
		for _, c := range classes {
			if c.position.Peers || !onlyWithPeers {
				names = append(names, c.ends()...)
			}
		}
	}
	return names
}

// IsBehind reports whether a pod waits behind another that would get the same decision. It is
// among the Undecided of a Change once that is no longer so.
func (s *State) IsBehind(name cache.ObjectName) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	p := s.positionOf(name)
	return p != nil && s.lines.kinds[p.Kind][p.Class].ranks[0].Pod != name
}

// HasFailed reports whether a pod has waited in vain, and would leave its candidate for another target.
func (s *State) HasFailed(name cache.ObjectName) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	p := s.positionOf(name)
	return p != nil && p.Failed
}

func (s *State) positionOf(name cache.ObjectName) *placement.Position {
	if r := s.records[name]; r != nil && r.waiting != nil {
		return r.waiting.position
	}
	return nil
}
