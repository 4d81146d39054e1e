package placement

// hasStorageClass puts last a target in which a new claim would get no volume, as the first offer ties the
// claim to its target. It may still have a volume of that class that someone made by hand.
func hasStorageClass(_ *decider, o *option) int64 {
	return costIf(o.target.LacksClass != "")
}
