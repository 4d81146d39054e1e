package placement

// hinted prefers the target that a queue or a broker has named.
func hinted(d *decider, o *option) int64 {
	return costIf(!d.isHinted(o))
}

// While a unit has a candidate, status.nominatedNodeName is ours and no hint.
func (d *decider) isHinted(o *option) bool {
	return d.claim == nil && o.Node == d.unit.Hint
}

// waitedThere sends a unit back to where it had a candidate, so that only one cluster buys a node for it.
func waitedThere(d *decider, o *option) int64 {
	return costIf(!o.room && o.Nodes() != d.unit.History.WaitedAt)
}

// leftFor takes a group on to the place for which it has left another. A lone pod is there before it leaves.
func leftFor(d *decider, o *option) int64 {
	return costIf(o.Nodes() != d.unit.History.LeftFor)
}
