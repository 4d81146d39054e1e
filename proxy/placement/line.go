package placement

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	// maxUnanswered bounds the candidates of one kind in a place, beyond those that have been promised a
	// node. It lets an autoscaler buy many nodes in one step, and keeps a stock-out cheap.
	maxUnanswered = 128
	// A unit that has a candidate asks a place that is out of stock again after a pause, which doubles.
	firstStockPause, maxStockPause = 10 * time.Second, 5 * time.Minute
	// After so many repeats of its stock-out, a unit also asks the targets that cannot grow.
	longShotRepeats = 2
	// longShotPause is how long a "no" from such a target stands for a unit that has a candidate to lose.
	longShotPause = time.Hour
	// refreshInterval is how often a waiting unit is looked at, which keeps what it has shown from being forgotten.
	refreshInterval = 5 * time.Minute
)

// Rank is a unit's place in the order of the whole fleet.
type Rank struct {
	Priority int32
	Created  time.Time
	Pod      cache.ObjectName
}

// RankOf returns the rank of a pod, or of the unit that it stands for.
func RankOf(pod *corev1.Pod) Rank {
	rank := Rank{corev1helpers.PodPriority(pod), pod.CreationTimestamp.Time, cache.MetaObjectToName(pod)}
	if metav1.HasLabel(pod.ObjectMeta, v1alpha1.PlaceholderLabel) {
		rank.Priority = math.MinInt32 // Its pod runs already.
	}
	return rank
}

// Compare puts higher priority first, and then age.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(cmp.Compare(other.Priority, r.Priority), r.Created.Compare(other.Created),
		cmp.Compare(r.Pod.Namespace, other.Pod.Namespace), cmp.Compare(r.Pod.Name, other.Pod.Name))
}

// Position is what a waiting unit has and wants.
type Position struct {
	// Kind is that of its Demand. Class is equal for units that would get the same decision, so that
	// those behind the first need no look while the first has to wait.
	Kind, Class Shape
	Namespace   string
	// At is where it has a candidate or an offer, or zero.
	At Nodes
	// Arriving says that it was offered there for room.
	Arriving bool
	// WaitsForNode says that the scheduler there has found none. Promised says that the target is at work
	// for the unit: it adds a node, preempts, or has it in a queue.
	WaitsForNode, Promised bool
	// TakesRoom says that room which shows there is the unit's, before it is any other's.
	TakesRoom bool
	// Failed says that it has waited there in vain, and Hopeless that no node is to be expected for it anywhere.
	Failed, Hopeless bool
	// Peers says that where other pods are has a say in where it may go.
	Peers bool
	// Room is where it would take room, Turn where it waits for its turn to ask, and Usable where it could run.
	Room, Turn, Usable []Nodes
}

// Line counts the other units of one kind, for one unit and one place.
type Line struct {
	// Asking are those that have a candidate or an offer there, and Candidates how many of them take new room.
	Asking     Askers
	Candidates int64
	// ForRoom is how many earlier ones would take room there, and Arriving how many are doing so. Entering
	// is how many expected none, and have yet to reach the scheduler there.
	ForRoom, Arriving, Entering int64
	// Ahead are the earlier ones that ask there for a node, or wait to. Unanswered is how many of them have no promise.
	Ahead      Askers
	Unanswered int64
	// Outranking are those of higher priority that could run there, and have no hope elsewhere.
	Outranking Askers
	// OwnUnplaced are the earlier ones of the unit's namespace that are offered nowhere.
	OwnUnplaced int64
}

// Askers records the namespace of some units, or that they are of several.
type Askers struct {
	namespace string
	several   bool
}

func (a *Askers) addIf(add bool, namespace string) {
	if add {
		a.several, a.namespace = a.several || a.namespace != "" && a.namespace != namespace, namespace
	}
}

// speakFor reports whether the answer that they get holds for a namespace. A target's admission may change the
// pods of one namespace so that they fit nowhere, and that must not keep other namespaces from asking.
func (a Askers) speakFor(namespace string) bool {
	return a.several || a.namespace == namespace
}

// Count adds units that have one position. Of their total, so many are earlier than the unit that the
// line is for, and outranks says that one has a higher priority.
func (l *Line) Count(nodes Nodes, p *Position, total, earlier int64, outranks bool) {
	there := p.At == nodes
	if p.Arriving {
		l.Arriving += earlier * costIf(there)
		return
	}
	l.Candidates += total * costIf(there && p.TakesRoom)
	l.Entering += earlier * costIf(there && !p.WaitsForNode && !p.Promised && !p.Failed)
	l.ForRoom += earlier * costIf(slices.Contains(p.Room, nodes))
	if !p.asksForNode() {
		return
	}
	wantsTurn := slices.Contains(p.Turn, nodes)
	l.Asking.addIf(there && total > 0, p.Namespace)
	l.Ahead.addIf((there || wantsTurn) && earlier > 0, p.Namespace)
	l.Unanswered += earlier * costIf(there && !p.Promised || !there && wantsTurn)
	l.Outranking.addIf(outranks && p.Hopeless && slices.Contains(p.Usable, nodes), p.Namespace)
}

// asksForNode reports false for a candidate that no autoscaler sees, such as one in a target's own queue.
func (p *Position) asksForNode() bool {
	return p.WaitsForNode || !p.Promised
}

// mayAsk reports whether the unit may be offered to a place that shows no room. Where no node is to be
// expected, only the first in line asks: one candidate is enough to notice when that changes.
func (d *decider) mayAsk(o *option) bool {
	if d.unit.Joins.NeedsPod() || d.mayPreempt(o) || o.target.canGrow() && !o.outOfStock() {
		return true
	}
	// A target that cannot grow answers at once, so to ask there takes no chance from a pod of higher priority.
	namespace := d.rank.Pod.Namespace
	behind := o.line.Ahead.speakFor(namespace) || o.line.Outranking.speakFor(namespace) && o.target.canGrow()
	if d.claim == nil {
		o.inLine = behind
		return !behind && (o.target.canGrow() || !d.longShotPaused(o, o.longShot.RetryAt))
	}
	var here StockOut
	if own := d.optionAt(d.claim.Place); own != nil {
		here = own.stockOut
	}
	switch {
	case behind:
		return false
	case !o.target.canGrow():
		// Only its scheduler knows for sure, but asking costs the unit its candidate.
		paused := d.longShotPaused(o, o.longShot.At.Add(longShotPause)) || o.outOfStock() && d.before(o.stockOut.At.Add(longShotPause))
		return !paused && (!d.now.Before(d.claim.Deadline) || here.Repeats >= longShotRepeats)
	case d.now.Sub(o.stockOut.ServedAt) < StockOutTTL && d.now.Sub(here.ServedAt) >= StockOutTTL:
		return true // Otherwise later pods would get all the room that is freed there.
	default:
		return !o.line.Asking.speakFor(namespace) && !d.before(o.stockOut.At.Add(Doubled(firstStockPause, o.stockOut.Repeats, maxStockPause)))
	}
}

func (d *decider) longShotPaused(o *option, until time.Time) bool {
	return o.longShot.Reason.Given() && o.longShot.PreemptsBelow >= d.unit.Demand.PreemptsBelow() && d.before(until)
}

// mustYield reports whether the unit's candidate has to make way for earlier units.
func (d *decider) mustYield() bool {
	if d.mobility != waiting && d.mobility != failed || !d.claim.waitsForNode() || d.claim.autoscalerSays(v1alpha1.ScaleUpScaling) {
		return false
	}
	o := d.optionAt(d.claim.Place)
	if o == nil || d.unit.Joins.NeedsPod() {
		return false
	}
	behind := o.line.Ahead.speakFor(d.rank.Pod.Namespace) || o.line.Outranking.speakFor(d.rank.Pod.Namespace)
	return d.hasEnoughAsking(o) || behind && d.mobility == failed
}

// hasEnoughAsking reports whether earlier units ask a place for as many nodes as it should be asked for at once.
func (d *decider) hasEnoughAsking(o *option) bool {
	return o.line.Unanswered >= maxUnanswered && o.line.Ahead.speakFor(d.rank.Pod.Namespace) && !d.mayPreempt(o)
}

// takePosition puts the unit in line. Best is the place that it is being offered to, or nil.
func (d *decider) takePosition(best *option, yields bool) {
	claim, p := d.claim, &Position{Kind: d.unit.Demand.Kind, Namespace: d.rank.Pod.Namespace}
	switch {
	case best != nil:
		p.At, p.TakesRoom = best.Nodes(), true
	case d.offer != nil:
		p.At, p.TakesRoom = d.offer.Nodes(), true
	case claim == nil, yields, claim.Withdrawn:
	case claim.bound():
		// Its room counts as taken from here on, and on its virtual node once the proxy pod is bound too.
		p.At, p.TakesRoom, p.Promised = claim.Nodes(), true, true
		p.Class, d.next.Position = shapeOf(p), p
		return
	default:
		p.At, p.WaitsForNode, p.Failed = claim.Nodes(), claim.waitsForNode(), d.mobility == failed
		p.TakesRoom = p.WaitsForNode && !claim.isRequested() && !d.passesUpRoom() || claim.Answer.Phase == v1alpha1.ChaperonHeld && !p.Failed
		p.Promised = claim.Answer.Phase == v1alpha1.ChaperonWaiting && !p.WaitsForNode || claim.autoscalerSays(v1alpha1.ScaleUpScaling)
	}
	p.Hopeless = p.At == Nodes{} || p.Failed

	// What makes units differ beyond their positions goes into the class.
	var spec, peers, takes Shape
	var turnedAway []Nodes
	var closed []string
	for _, o := range d.options {
		nodes := o.Nodes()
		p.Hopeless = p.Hopeless || nodes == p.At && (o.outOfStock() || !o.target.canGrow())
		disputed := o.turnedAway && o.estimate.slots > 0
		if disputed || o.Given() && o.Reason == o.refusal.Reason {
			spec, turnedAway = d.unit.Demand.Spec, d.unit.TurnedAway
		}
		if o.tier.Counted || d.unit.Peers || d.unit.Limits.reached() {
			p.Peers, peers = true, d.unit.Demand.peers
		}
		if o.IsCap() {
			takes = d.unit.Demand.limits
		}
		if o.Given() || d.isAfterAwaited(o) {
			// The cause counts, as one unit's may end while another's stays.
			closed = append(closed, nodes.Behind, nodes.Selector, nodes.Pool, string(o.Code), o.Name, o.target.Barred.Words)
			continue
		}
		// A unit that cannot leave a silent target, or waits for its predecessor, has no use for any place yet.
		if claim != nil && d.available(claim.Node) || d.offer != nil || d.mobility == free {
			p.Usable = append(p.Usable, nodes)
		}
		if best == nil && d.mobility != committed && o.own == nil && !disputed && !o.triedLast() {
			p.Room = append(p.Room, nodes)
		}
		if best == nil && d.mobility == free && (o.inLine || !o.target.canGrow() || o.outOfStock()) {
			p.Turn = append(p.Turn, nodes)
		}
	}
	p.Class = shapeOf(p, d.mobility, d.unit.Demand.preempts == nil, d.next.History.RoomSince.IsZero(), spec, peers, takes, turnedAway, closed, d.unit.Joins.identity())
	d.next.Position = p
	d.recheckBy(d.now.Add(refreshInterval))
}

// passesUpRoom reports whether the unit's candidate has long been left beside room. Something that no
// summary shows keeps it out, and need not keep out other pods of its kind.
func (d *decider) passesUpRoom() bool {
	since := d.next.History.RoomSince
	return !since.IsZero() && !d.before(since.Add(warningTTL))
}

// Doubled returns a pause that has been doubled so many times, up to a limit.
func Doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 16), limit)
}
