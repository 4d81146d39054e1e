package placement

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Pod is a pod to place.
type Pod struct {
	UID      types.UID
	Demand   *Demand
	Standing Standing
	// Nominated is the virtual node that the pod's status names, or "".
	Nominated string
}

// Assessment is what each target can do for one pod at one moment.
type Assessment struct {
	Stance Stance
	// RecheckAt is when time alone changes the assessment, or zero.
	RecheckAt time.Time

	pod      Pod
	now      time.Time
	verdicts map[string]*verdict
}

type verdict struct {
	target   *Target
	estimate estimate
	// hasRoom: offer now, and expect a binding. mayTry: nothing rules out an offer.
	hasRoom, mayTry bool
	// refusal is the scheduler's standing "no", if any.
	refusal *refusal
	answer  string
}

// HasRoom reports whether to offer the pod to a target now, and if not, why.
func (a *Assessment) HasRoom(node string) (ok bool, why string) {
	v := a.verdicts[node]
	if v == nil {
		return false, "it does not serve this pod"
	}
	return v.hasRoom, v.answer
}

// MayMove reports whether the pod should be offered to a target that has no room.
func (a *Assessment) MayMove() bool {
	return a.Stance == Free || a.Stance == GivenUp
}

// Assess judges each of the targets that serve the pod's namespace.
func (m *Memory) Assess(pod Pod, targets []Target, now time.Time) *Assessment {
	m.prune(now)
	j := m.journeyOf(pod.UID)
	pod.Standing.Claim = j.allowForPreemption(pod.Standing.Claim, now)
	a := &Assessment{pod: pod, now: now, verdicts: make(map[string]*verdict, len(targets))}
	a.Stance, a.RecheckAt = stanceOf(pod.Standing, func(node string) bool {
		return slices.ContainsFunc(targets, func(t Target) bool { return t.Node == node && t.Unavailable == "" })
	}, now)
	if offer := pod.Standing.Offer; offer != nil {
		a.recheckBy(offer.Since.Add(AnswerTimeout))
	}
	m.learn(a, j)
	for i := range targets {
		a.verdicts[targets[i].Node] = m.judge(a, j, &targets[i])
	}
	return a
}

// allowForPreemption puts off the deadline while victims are being evicted, or the
// pod would go on to have victims in a second target.
func (j *journey) allowForPreemption(claim *Hold, now time.Time) *Hold {
	if claim == nil || claim.Answer.Reason != v1alpha1.ReasonPreempting {
		j.preemptsUntil = time.Time{}
		return claim
	}
	if j.preemptsUntil.IsZero() {
		j.preemptsUntil = now.Add(preemptionAllowance)
	}
	extended := *claim
	if j.preemptsUntil.After(claim.Deadline) {
		extended.Deadline = j.preemptsUntil
	}
	return &extended
}

// learn notes what the pod's own claim says of its target.
func (m *Memory) learn(a *Assessment, j *journey) {
	claim, d := a.pod.Standing.Claim, a.pod.Demand
	if claim == nil || claim.Answer.Phase != v1alpha1.ChaperonWaiting {
		m.setQueued(j, nil)
	} else {
		m.setQueued(j, &shapeAt{claim.Node, d.size})
	}

	switch a.Stance {
	case Waiting:
		if verdict := claim.Answer.ScaleUp; verdict != nil && verdict.Outlook == v1alpha1.ScaleUpScaling {
			delete(j.failed, claim.Node)
		}
	case GivenUp:
		if _, known := j.failed[claim.Node]; !known && claim.Answer.Phase == v1alpha1.ChaperonHeld && claim.Answer.Message == "" {
			m.muted[schedulerAt{claim.Node, d.scheduler}] = a.now.Add(muteTTL)
		} else if !known {
			m.stockOuts[shapeAt{claim.Node, d.size}] = a.now
		}
		j.failed[claim.Node] = answerOf(claim, d, a.now)
	case Free, Committed:
	}
}

func (m *Memory) judge(a *Assessment, j *journey, t *Target) *verdict {
	d, standing := a.pod.Demand, a.pod.Standing
	v := &verdict{target: t, answer: t.Unavailable}
	if v.answer != "" {
		return v
	}
	v.estimate = estimateOf(d, t)
	for _, hold := range []*Hold{standing.Claim, standing.Offer} {
		if hold != nil && hold.Node == t.Node {
			v.answer = answerOf(hold, d, a.now)
			return v
		}
	}
	if until := m.muted[schedulerAt{t.Node, d.scheduler}]; a.now.Before(until) {
		a.recheckBy(until)
		v.answer = noScheduler(d)
		return v
	}

	r := m.refusals[shapeAt{t.Node, d.spec}]
	if r != nil && a.heeds(r, v.estimate.slots, j.turnedAway[t.Node]) {
		v.answer = r.message
		if r.unschedulable {
			v.mayTry, v.refusal = true, r
		}
		return v
	}

	spare := v.estimate.spare
	if a.Stance != Free {
		// A new node there was bought for the pods that wait there.
		spare -= m.queued[shapeAt{t.Node, d.size}]
	}
	v.mayTry, v.hasRoom = true, spare > 0 && a.Stance != Committed
	switch {
	case v.hasRoom:
	case r != nil && !r.unschedulable:
		v.answer = r.message // It holds until the target says otherwise.
	default:
		v.answer = cmp.Or(j.failed[t.Node], v.estimate.shortfall, "it may have room")
	}
	return v
}

// heeds reports whether a refusal still keeps the pod from a target that now
// has so many slots.
func (a *Assessment) heeds(r *refusal, slots int64, ownRefusal bool) bool {
	r.usedAt, r.slots = a.now, min(r.slots, slots)
	if !r.unschedulable || slots > r.slots {
		// Asking admission again costs a waiting pod nothing, and neither does new room.
		a.recheckBy(r.retryAt)
		return a.now.Before(r.retryAt)
	}
	// Time alone is not new room, except to a pod with nothing to lose.
	return ownRefusal || a.Stance != Free || a.now.Before(r.at.Add(warningTTL))
}

func (a *Assessment) recheckBy(at time.Time) {
	if at.After(a.now) && (a.RecheckAt.IsZero() || at.Before(a.RecheckAt)) {
		a.RecheckAt = at
	}
}
