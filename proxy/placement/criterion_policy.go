package placement

// earlierTier follows the unit's policy, which has one order for room and another for waiting.
func earlierTier(_ *decider, o *option) int64 {
	if o.room {
		return int64(o.order)
	}
	return int64(o.tier.WaitOrder)
}
