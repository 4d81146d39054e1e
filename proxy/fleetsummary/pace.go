package fleetsummary

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/flowcontrol"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	// countsPause is the least time between a namespace's last write and one that changes only numbers.
	countsPause = 5 * time.Second
	// failurePause keeps a namespace that refuses its summary, as by a quota, from using up the others' writes.
	failurePause = 30 * time.Second
)

// change is the way in which a stored summary is out of date.
type change int

const (
	unchanged change = iota
	// inCounts is a change in the lines, or in the use of caps, which may go on for as long as pods come and go.
	inCounts
	inTargets
	// inExistence means that the summary has to be created or deleted.
	inExistence
)

// changeBetween takes nil for no summary.
func changeBetween(stored, wanted *v1alpha1.FleetSummary) change {
	sameName := func(a, b v1alpha1.PolicySummary) bool { return a.Name == b.Name }
	switch {
	case stored == nil && wanted == nil:
		return unchanged
	case stored == nil || wanted == nil:
		return inExistence
	case !equality.Semantic.DeepEqual(stored.Status.Targets, wanted.Status.Targets), !slices.EqualFunc(stored.Status.Policies, wanted.Status.Policies, sameName):
		return inTargets
	case !equality.Semantic.DeepEqual(stored.Status.Policies, wanted.Status.Policies), !equality.Semantic.DeepEqual(stored.Status.Lines, wanted.Status.Lines):
		return inCounts
	default:
		return unchanged
	}
}

// audience is the namespaces that one pass goes over.
type audience int

const (
	// busy namespaces have pods, or lack their summary.
	busy audience = iota
	idle
)

// gather is how long a change waits for others, so that one pass serves them all.
func (a audience) gather() time.Duration {
	if a == idle {
		return 5 * time.Second
	}
	return time.Second
}

// pace bounds the writes of all namespaces together. Each kind has its own allowance, so a
// thousand idle namespaces do not delay one whose pod's target has gone silent.
type pace struct {
	allowances map[allowance]flowcontrol.PassiveRateLimiter
	last       map[string]attempt
}

type allowance struct {
	audience
	change
}

type attempt struct {
	at     time.Time
	failed bool
}

func newPace() *pace {
	perSecond := flowcontrol.NewTokenBucketPassiveRateLimiter
	return &pace{last: map[string]attempt{}, allowances: map[allowance]flowcontrol.PassiveRateLimiter{
		{busy, inExistence}: perSecond(10, 20),
		{busy, inTargets}:   perSecond(10, 20),
		{busy, inCounts}:    perSecond(1, 10),
		{idle, inExistence}: perSecond(10, 50),
		{idle, inTargets}:   perSecond(1, 20),
		{idle, inCounts}:    perSecond(0.1, 10),
	}}
}

// admits reports whether a write may be made now, and counts it if so.
func (p *pace) admits(namespace string, a allowance, now time.Time) bool {
	last := p.last[namespace]
	if since := now.Sub(last.at); last.failed && since < failurePause || a.change == inCounts && since < countsPause {
		return false
	}
	return p.allowances[a].TryAccept()
}
