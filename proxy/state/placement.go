package state

import (
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/proxy/placement"
)

var _ placement.Facts = &State{}

// Refusal implements placement.Facts.
func (s *State) Refusal(nodes placement.Nodes, spec placement.Shape) placement.Refusal {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return ptr.Deref(s.answers.refusals[shapeAt{nodes, spec}], refusal{}).Refusal
}

// LongShot implements placement.Facts.
func (s *State) LongShot(nodes placement.Nodes, kind placement.Shape) placement.Refusal {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return ptr.Deref(s.answers.longShots[shapeAt{nodes, kind}], refusal{}).Refusal
}

// StockOut implements placement.Facts.
func (s *State) StockOut(nodes placement.Nodes, kind placement.Shape) placement.StockOut {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.answers.stockOuts[shapeAt{nodes, kind}]
}

// SilentUntil implements placement.Facts.
func (s *State) SilentUntil(node, scheduler string) time.Time {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.answers.silent[schedulerAt{node, scheduler}]
}

// Rejection implements placement.Facts.
func (s *State) Rejection(node string) placement.Rejection {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.answers.rejections[node].Rejection
}

// Line implements placement.Facts.
func (s *State) Line(nodes placement.Nodes, kind placement.Shape, rank placement.Rank) (line placement.Line) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, c := range s.lines.kinds[kind] {
		earlier, own := slices.BinarySearchFunc(c.ranks, rank, placement.Rank.Compare)
		others := len(c.ranks)
		if own {
			others--
		}
		line.Count(nodes, c.position, int64(others), int64(earlier), c.ranks[0].Priority > rank.Priority)
		if c.position.Namespace == rank.Pod.Namespace && c.position.At == (placement.Nodes{}) {
			line.OwnUnplaced += int64(earlier)
		}
	}
	return line
}

// BoundSince implements placement.Facts.
func (s *State) BoundSince(nodes placement.Nodes, kind placement.Shape, since time.Time) int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	times := s.answers.boundAt[shapeAt{nodes, kind}]
	before, _ := slices.BinarySearchFunc(times, since, time.Time.Compare)
	return int64(len(times) - before)
}

// Reservations implements placement.Facts.
func (s *State) Reservations(node string, rank placement.Rank) (earlier []placement.Reservation) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for w, reservation := range s.lines.reservations {
		if reservation.Node == node && w.rank.Compare(rank) < 0 {
			earlier = append(earlier, reservation)
		}
	}
	return earlier
}

// Ending implements placement.Facts.
func (s *State) Ending(node string) placement.Resources {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.entries.ending[node])
}

// Turn implements placement.Facts.
func (s *State) Turn(node, namespace string) placement.Turn {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.lines.turns[turnAt{node, namespace}]
}

// Ceiling implements placement.Facts.
func (s *State) Ceiling(nodes placement.Nodes, size placement.Shape) placement.Ceiling {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.answers.ceilings[shapeAt{nodes, size}]
}
