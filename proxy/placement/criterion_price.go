package placement

// hasPool prefers a place that is known to have such nodes, to one that may, to one that lists its pools and has none.
func hasPool(d *decider, o *option) int64 {
	switch {
	case o.room, o.estimate.prospect <= byFullPool:
		return 0
	case o.estimate.prospect == byUndeclaredPool:
		return 2
	default:
		return costIf(!o.unseen && d.outlookAt(o).longest == 0)
	}
}

// betterModel follows the order of the unit's annotation.
func betterModel(_ *decider, o *option) int64 {
	return int64(o.model)
}

// cheaper puts a place that has no price last.
func cheaper(_ *decider, o *option) int64 {
	return int64(o.cost)
}
