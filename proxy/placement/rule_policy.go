package placement

// tierIsOpen applies the caps, the shares and the strategy of the unit's policy.
func tierIsOpen(_ *decider, o *option) objection {
	return objection{Reason: o.tier.Closed, evicts: o.tier.Closed.Given()}
}

// membersMayGo does the same for the pods of a gang that another policy chooses.
func membersMayGo(d *decider, o *option) objection {
	for i := range d.unit.Members {
		if _, closed := d.unit.Members[i].ownTierAt(o.Node); closed.Given() {
			return objection{Reason: closed, evicts: true}
		}
	}
	return objection{}
}
