package placement

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	// ExperienceTTL is how long an attempt is remembered. It counts half as much after each halfLife.
	ExperienceTTL, halfLife = 7 * 24 * time.Hour, 3 * 24 * time.Hour
	// spell is about how long a place stays in stock, or out of it.
	spell = 90 * time.Minute
	// Until they have been seen, a node is taken to come in guessedTime, and a failure to show in guessedLoss.
	guessedTime, guessedLoss = 4 * time.Minute, time.Minute
	// A place is tried last for so many times the time that its failure cost, up to longestDisgrace.
	disgraceFactor, longestDisgrace = 20, 4 * time.Hour
	leastPatience                   = 4 * time.Minute
)

// outlook is what a ScaleUpRecord suggests of the next attempt.
type outlook struct {
	// usual and longest are times to a node, or zero if none has come.
	usual, longest time.Duration
	deliveries     int
	// risk is the chance of a failure, and loss the time that it would take to show.
	risk float64
	loss time.Duration
	// failedAt is zero unless the last attempt failed.
	failedAt time.Time
	// silent says that the place has failed without a word, and timeouts how many of the last attempts in a row did.
	silent   bool
	timeouts int
}

func outlookOf(record v1alpha1.ScaleUpRecord, now time.Time) outlook {
	o := outlook{loss: guessedLoss, silent: record.TimedOutAt != nil && now.Sub(record.TimedOutAt.Time) < ExperienceTTL}
	// One failure in four is assumed, and weighs as much as two attempts.
	failures, attempts := 0.5, 2.0
	var times []time.Duration
	var last v1alpha1.ScaleUpAttempt
	for _, attempt := range record.Attempts {
		age, took := now.Sub(attempt.Time.Time), time.Duration(attempt.Seconds)*time.Second
		if age >= ExperienceTTL {
			continue
		}
		weight := math.Exp2(-float64(age) / float64(halfLife))
		last, attempts, o.failedAt = attempt, attempts+weight, attempt.Time.Time
		switch attempt.Outcome {
		case v1alpha1.ScaleUpDelivered:
			times, o.failedAt, o.timeouts = append(times, took), time.Time{}, 0
		case v1alpha1.ScaleUpTimedOut:
			failures, o.loss, o.timeouts = failures+weight, took, o.timeouts+1
		case v1alpha1.ScaleUpFailed:
			failures, o.loss = failures+weight, took
		default:
			failures += weight
		}
	}
	// A pod that finds an order under way waits less than a node takes, and one node may be late. Neither should set the pace.
	slices.Sort(times)
	if o.deliveries = len(times); o.deliveries > 0 {
		o.usual, o.longest = times[len(times)*2/3], times[len(times)-1-len(times)/6]
	}
	if o.silent && o.longest > 0 {
		o.loss = o.patience()
	}
	if o.risk = failures / attempts; last.Outcome != "" {
		fresh := math.Exp(-float64(now.Sub(last.Time.Time)) / float64(spell))
		o.risk = min(0.95, o.risk*(1-fresh)+fresh*float64(costIf(!o.failedAt.IsZero())))
	}
	return o
}

// patience doubles while orders keep timing out, or a cloud that has become slower would never be seen to deliver.
func (o *outlook) patience() time.Duration {
	margin := o.longest / 2
	if o.silent {
		margin = o.longest / 4
	}
	return Doubled(max(leastPatience, o.longest+margin), o.timeouts/2, time.Hour)
}

// isSettled reports whether enough is known of the time that its nodes take.
func (o *outlook) isSettled() bool {
	return o.deliveries >= 3 || o.deliveries > 0 && o.silent
}

// expected orders places for a search that goes on to the next after each failure.
func (o *outlook) expected() time.Duration {
	return cmp.Or(o.usual, guessedTime) + time.Duration(float64(o.loss)*o.risk/(1-o.risk))
}

func (d *decider) outlookAt(o *option) *outlook {
	if o.outlook == nil {
		o.outlook = new(outlookOf(d.view.ScaleUps(o.Node, d.unit.Demand.NodeKind(o.Place)), d.now))
	}
	return o.outlook
}

// needsNode reports whether the unit would have to wait there for a new one.
func (d *decider) needsNode(o *option) bool {
	return !o.room && !d.mayPreempt(o) && (o.estimate.spare <= o.line.Candidates || o.turnedAway)
}

// notLatelyFailed tries last, whatever its price, a place whose last attempt has failed. The more time that cost, the longer.
func notLatelyFailed(d *decider, o *option) int64 {
	if !d.needsNode(o) {
		return 0
	}
	outlook := d.outlookAt(o)
	return costIf(d.now.Sub(outlook.failedAt) < min(disgraceFactor*outlook.loss, longestDisgrace))
}

// soonest prefers the place that is expected to deliver first.
func soonest(d *decider, o *option) int64 {
	if !d.needsNode(o) {
		return 0
	}
	return int64(d.outlookAt(o).expected() / time.Second)
}

// timeoutAt is for an order that is under way. It shortens the default timeout to a little more than nodes have been seen to take: there, or else in the other places.
func (d *decider) timeoutAt(o *option) time.Duration {
	if o.target.ScaleUp.Timeout != nil || d.unit.Group != nil || d.unit.Joins != nil {
		return o.target.Timeout
	}
	own := d.outlookAt(o)
	if own.isSettled() {
		return min(o.target.Timeout, own.patience())
	}
	var elsewhere time.Duration
	for _, other := range d.options {
		if outlook := d.outlookAt(other); outlook.isSettled() {
			elsewhere = max(elsewhere, outlook.longest)
		}
	}
	if elsewhere == 0 {
		return o.target.Timeout
	}
	return min(o.target.Timeout, Doubled(max(leastPatience, 2*elsewhere, 2*own.longest), own.timeouts, time.Hour))
}

// learnFailure notes a wait in vain, unless that may be the pod's own fault, or a limit that was set on purpose.
func (d *decider) learnFailure(o *option, said *Lesson) {
	suits := (o.estimate.prospect <= byFullPool || o.unseen) && o.estimate.slots == 0 && !o.demand.needsPeers
	if !d.claim.waitsForNode() || said.Reason.AtLimit || !said.Reason.Ordered && !suits {
		return
	}
	took := min(d.now.Sub(d.claim.Since), o.target.Timeout)
	attempt := v1alpha1.ScaleUpAttempt{Outcome: v1alpha1.ScaleUpFailed, Time: metav1.NewTime(d.now).Rfc3339Copy(), Seconds: int32(took.Seconds())}
	if d.claim.autoscalerSays(v1alpha1.ScaleUpScaling) {
		attempt.Outcome = v1alpha1.ScaleUpTimedOut
	}
	said.NodeKind, said.Attempt = d.unit.Demand.NodeKind(o.Place), attempt
}

// NodeKind returns the kind of node that the unit needs in a place.
func (d *Demand) NodeKind(place Place) v1alpha1.NodeKind {
	lead, kind := d.lead(), v1alpha1.NodeKind{Resource: corev1.ResourceCPU}
	for _, name := range slices.Sorted(maps.Keys(lead.requests)) {
		if isDevice(name) && !names.IsGPU(kind.Resource) {
			kind.Resource, kind.Amount = name, lead.requests[name]
		}
	}
	kind.NodeSelector = strings.Trim(labels.Merge(lead.selector, place.NodeLabels()).String()+","+place.Pool, ",")
	return kind
}
