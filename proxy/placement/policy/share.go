package policy

import (
	"cmp"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"
)

func (l *ladder) weighted() bool {
	return len(l.tiers) > 0 && l.tiers[0].Weight != nil
}

// keepsProportion reports whether a pod waits for a full tier that is below its share.
func (l *ladder) keepsProportion() bool {
	return l.required && l.weighted()
}

// turn says how early a tier gets its nth pod, counting from 0. Pods are added in
// the order of their turns and removed in reverse, so any number of them is in
// proportion. With weights this is the method of Sainte-Laguë.
func (l *ladder) turn(tier, n int) int {
	if !l.weighted() {
		return tier
	}
	const maxTiers, maxWeight = 32, 1000
	return (2*n+1)*maxWeight/int(*l.tiers[tier].Weight)*maxTiers + tier
}

// inTurn returns the tiers, the first in turn first, when each has so many pods.
func (l *ladder) inTurn(pods []int) []int {
	tiers := make([]int, len(pods))
	for i := range tiers {
		tiers[i] = i
	}
	slices.SortFunc(tiers, func(a, b int) int { return cmp.Compare(l.turn(a, pods[a]), l.turn(b, pods[b])) })
	return tiers
}

// shares divides so many pods, which each take the same, among the tiers. What a cap keeps out of one goes to the
// others. It looks for the turn at which all are dealt, so that its cost does not grow with their number.
func (l *ladder) shares(total int, each corev1.ResourceList) []int {
	most, lastTurn := make([]int, len(l.tiers)), 0
	for i := range most {
		most[i] = total
		if nearest, fit := l.caps[i].nearest(nil, each); nearest != nil {
			most[i] = min(total, int(fit))
		}
		lastTurn = max(lastTurn, l.turn(i, total))
	}
	shares := make([]int, len(l.tiers))
	dealUpTo := func(turn int) (dealt int) {
		for i := range shares {
			shares[i] = sort.Search(most[i], func(n int) bool { return l.turn(i, n) > turn })
			dealt += shares[i]
		}
		return dealt
	}
	dealUpTo(sort.Search(lastTurn, func(turn int) bool { return dealUpTo(turn) >= total }))
	return shares
}
