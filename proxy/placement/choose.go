package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	firstRoundPause = 10 * time.Second
	maxRoundPause   = 5 * time.Minute
	// longShotRound is the round from which a pod also tries the targets that
	// cannot grow, in case their summary misleads.
	longShotRound = 4
	// longShotPause is how long a "no" from such a target stands for a pod that has
	// a candidate to lose.
	longShotPause = time.Hour
)

// Choice is an offer to make.
type Choice struct {
	Node     string
	WhenFull v1alpha1.WhenFull
}

// Choose picks the target that should make room for a pod that fits nowhere, or
// returns nil to leave things as they are. Scores holds the virtual nodes that
// the pod's constraints permit, with the Score plugins' opinion of each.
func (m *Memory) Choose(a *Assessment, scores map[string]int64) *Choice {
	if !a.MayMove() {
		return nil
	}
	j := m.journeyOf(a.pod.UID)
	var options []*verdict
	for node := range scores {
		if v := a.verdicts[node]; v != nil && v.mayTry && (v.target.canGrow() || a.worthALongShot(v, j)) {
			options = append(options, v)
		}
	}
	failed := func(v *verdict) bool { _, ok := j.failed[v.target.Node]; return ok }
	if len(options) == 0 {
		return nil
	}
	if untried := slices.DeleteFunc(slices.Clone(options), failed); len(untried) > 0 {
		options = untried
	} else if !a.goRoundAgain(j) {
		return nil
	}

	best := slices.MinFunc(options, func(x, y *verdict) int {
		return cmp.Or(
			slices.Compare(m.rank(a, j, x), m.rank(a, j, y)),
			cmp.Compare(scores[y.target.Node], scores[x.target.Node]),
			// All pods break a tie alike, so that they share new nodes.
			cmp.Compare(x.target.Node, y.target.Node),
		)
	}).target
	a.recheckBy(a.now.Add(AnswerTimeout))
	if !best.canGrow() {
		return &Choice{best.Node, v1alpha1.WhenFullDecline}
	}
	return &Choice{best.Node, v1alpha1.WhenFullWait}
}

// worthALongShot reports whether to ask a target that cannot grow and seems to
// have no room. Only its scheduler knows for sure, but asking costs a waiting
// pod its candidate.
func (a *Assessment) worthALongShot(v *verdict, j *journey) bool {
	claim := a.pod.Standing.Claim
	if r := v.refusal; r != nil {
		retryAt := r.retryAt
		if claim != nil {
			retryAt = r.at.Add(longShotPause)
		}
		if a.recheckBy(retryAt); a.now.Before(retryAt) {
			return false
		}
	}
	return claim == nil || !a.now.Before(claim.Deadline) || j.round >= longShotRound || v.mayPreempt()
}

func (v *verdict) mayPreempt() bool {
	return v.estimate.prospect == byPreemption && v.refusal == nil
}

// goRoundAgain starts a new round, once a pod that every target has failed has
// paused. It keeps its last candidate meanwhile: "cannot" may be temporary.
func (a *Assessment) goRoundAgain(j *journey) bool {
	claim := a.pod.Standing.Claim
	if j.nextRound.IsZero() {
		j.nextRound = a.now.Add(doubled(firstRoundPause, j.round, maxRoundPause))
	}
	if claim != nil && a.now.Before(j.nextRound) {
		a.recheckBy(j.nextRound)
		return false
	}
	j.round, j.nextRound, j.waitedAt = j.round+1, time.Time{}, ""
	maps.DeleteFunc(j.failed, func(node, _ string) bool { return claim == nil || node != claim.Node })
	return true
}

// rank orders targets by the criteria below, the most important first. Less is better.
func (m *Memory) rank(a *Assessment, j *journey, v *verdict) []int64 {
	node := v.target.Node
	// Back to where it waited, so that only one cluster buys a node for it.
	elsewhere := node != j.waitedAt && node != a.pod.Nominated
	var stockOut int64
	if at := m.stockOuts[shapeAt{node, a.pod.Demand.size}]; a.now.Sub(at) < stockOutTTL && !v.mayPreempt() {
		stockOut = at.UnixNano()
	}
	prospect := v.estimate.prospect
	if prospect == byPreemption && !v.mayPreempt() {
		prospect = byFullPool
	}
	return []int64{
		oneIf(!v.target.canGrow() && !v.mayPreempt()),
		oneIf(elsewhere),
		oneIf(!v.hasRoom),
		stockOut,
		int64(prospect),
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
