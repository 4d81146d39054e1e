package placement

import "k8s.io/apimachinery/pkg/util/sets"

// highestScore asks upstream's Score plugins, once, about the targets that are still tied.
func highestScore(d *decider, o *option) int64 {
	if d.scores == nil {
		nodes := sets.New[string]()
		for _, contender := range d.contenders {
			nodes.Insert(contender.Node)
		}
		d.scores = d.view.Score(sets.List(nodes))
	}
	return -d.scores[o.Node]
}

// byLot spreads pods over equal targets that have room, and gives one pod the same answer each time.
func byLot(d *decider, o *option) int64 {
	if !o.room {
		return 0
	}
	return int64(shapeOf(d.unit.Members[0].Pod.UID, o.Node) >> 1)
}
