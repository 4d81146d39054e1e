package placement

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

// leastSaving is the part of its cost that a move within a tier must save. Prices that drift would otherwise send pods to and fro.
const leastSaving = 0.05

// Move is what a running pod would gain in another place.
type Move struct {
	From, To reason.Place
	// EarlierTier is false for a move to a lower price.
	EarlierTier bool
	// Before and After are what it costs. Either may be Unpriced.
	Before, After Money
}

// Handover is room that a placeholder holds for the replacement of a pod that is being moved.
type Handover struct {
	Nodes Nodes
	// Vacated is set once the placeholder has ended.
	Vacated bool
}

// MoveTo takes the unit of a placeholder, and reports false unless its pod would be better off in a place.
func MoveTo(unit *Unit, view *View, place Place) (Move, bool) {
	d := &decider{unit: unit, view: view}
	d.options = d.places()
	if o := d.optionAt(place); o != nil && o.target.isOpen() && !o.tier.Closed.Given() && !unit.overCap(&o.offering).Given() {
		return d.moveTo(o)
	}
	return Move{}, false
}

func (t *Target) isOpen() bool {
	return t.Unavailable == "" && !t.Barred.Given() && !t.RuledOut.Given()
}

// moveTo allows only an earlier tier, or a lower price in the same one. So no run of moves leads back to where it began.
func (d *decider) moveTo(o *option) (Move, bool) {
	origin := *d.unit.Origin
	home := d.target(origin.Node)
	if home == nil {
		return Move{}, false
	}
	move := Move{From: d.nameOf(origin), To: d.nameOf(o.Place), Before: d.unit.Demand.cost(PriceAt(origin, home.Prices)), After: o.cost}
	model := slices.Index(d.unit.Demand.models, home.modelAt(origin.Pool))
	if model >= 0 && o.model > model || o.Nodes() == origin.Nodes() {
		return move, false
	}
	order := d.orderOf(origin)
	move.EarlierTier = o.order < order && !o.tier.Weighted
	saves := move.Before != Unpriced && move.After != Unpriced && move.After.Float() < move.Before.Float()*(1-leastSaving)
	return move, move.EarlierTier || o.order == order && saves
}

// orderOf returns the index of the tier that a running pod is in. It may have been placed before the policy was written.
func (d *decider) orderOf(place Place) int {
	tiers := orAnywhere(d.unit.Tiers)
	suits := func(tier Tier) bool {
		there, has := tier.placeIn(place.Node)
		return has && labels.ValidatedSetSelector(there.NodeLabels()).Matches(labels.Merge(place.NodeLabels(), parsePool(place.Pool).has))
	}
	named := func(tier Tier) bool {
		return tier.Name != "" && tier.Name == place.Tier && tier.ClusterTier == place.ClusterTier && suits(tier)
	}
	for _, is := range []func(Tier) bool{named, suits} {
		if i := slices.IndexFunc(tiers, is); i >= 0 {
			return i
		}
	}
	return len(tiers)
}

// moveGains keeps a placeholder to the places that are better than its pod's, and that have room or may add it now.
func moveGains(d *decider, o *option) objection {
	if d.unit.Origin == nil {
		return objection{}
	}
	if _, better := d.moveTo(o); !better {
		return objection{Reason: reason.Reason{Code: reason.NoBetter}, evicts: true}
	}
	mayGrow := o.target.canGrow() && !o.outOfStock() && o.estimate.prospect != byUndeclaredPool
	if o.own == nil && o.estimate.slots == 0 && !mayGrow || o.triedLast() {
		return objection{Reason: reason.Reason{Code: reason.RoomTaken}}
	}
	return objection{}
}

// handoverPatience bounds a replacement's wait for its placeholder to end.
const handoverPatience = 30 * time.Second

// awaitsHandover keeps a replacement from the room that its predecessor has just freed.
func (d *decider) awaitsHandover(pod Member) bool {
	handover := d.unit.Handover
	return handover != nil && !handover.Vacated && pod.Claim == nil && pod.Offer == nil && d.before(d.next.History.FirstLook.Add(handoverPatience))
}

// isHeld reports whether a placeholder has just made room there for the unit, which no summary shows yet.
func (d *decider) isHeld(o *option) bool {
	handover := d.unit.Handover
	return handover != nil && handover.Vacated && d.mobility == free && !o.Given() && o.Nodes() == handover.Nodes && !slices.Contains(d.unit.TurnedAway, o.Nodes())
}

// heldRoom takes a replacement to the room that was held for it.
func heldRoom(d *decider, o *option) int64 {
	return costIf(!d.isHeld(o))
}
