package placement

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/accelerators"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// Budget is what a unit's policies say about prices. The zero value is nothing.
type Budget struct {
	Caps []PriceCap
	// Patience is how long the unit waits for something cheaper, and PatientPolicy the kind and name of the policy that says so.
	Patience      time.Duration
	PatientPolicy string
}

// PriceCap is the most that one policy pays for a unit of each resource.
type PriceCap struct {
	// Policy is its kind and name.
	Policy string
	Max    corev1.ResourceList
}

// hasModel keeps a unit from a target that has none of the models that it names.
func hasModel(d *decider, o *option) objection {
	if !o.lacksModel {
		return objection{}
	}
	var has []string
	for _, accelerator := range o.target.Accelerators {
		has = append(has, accelerator.Model)
	}
	return objection{Reason: reason.Reason{Code: reason.NoSuchModel, Name: strings.Join(d.unit.Demand.lead().models, " or "), Words: accelerators.List(has)}, evicts: true}
}

// resourcesCanBeRenamed keeps a unit from a target whose own name for a resource it uses, as no cap would count that.
func resourcesCanBeRenamed(d *decider, o *option) objection {
	for _, name := range ptr.Deref(o.target.Patch, v1alpha1.PodPatch{}).ResourceNames {
		switch {
		case d.unit.Demand.Requests([]corev1.ResourceName{name.To}):
			return objection{Reason: reason.Reason{Code: reason.Renamed, Name: string(name.To), Words: string(name.From)}, evicts: true}
		case d.unit.Demand.Requests([]corev1.ResourceName{name.From}) && o.target.Summary != nil && !o.target.Summary.KeepsResourceNames:
			return objection{Reason: reason.Reason{Code: reason.Refused, Words: "its agent is too old for podPatch.resourceNames: upgrade Outrigger there"}}
		}
	}
	return objection{}
}

// priceIsAllowed applies the policies' caps on the price.
func priceIsAllowed(d *decider, o *option) objection {
	over := d.unit.overCap(&o.offering)
	return objection{Reason: over, evicts: over.Given()}
}

func (u *Unit) overCap(f *offering) reason.Reason {
	var perHour corev1.ResourceList
	if f.price != nil {
		perHour = f.price.PerHour
	}
	for _, limit := range u.Budget.Caps {
		for _, name := range slices.Sorted(maps.Keys(limit.Max)) {
			most := limit.Max[name]
			switch each, priced := perHour[name]; {
			case isDeviceClass(name) && u.Demand.claimsUnknown():
				return reason.Reason{Code: reason.NoPrice, Name: limit.Policy, Words: "a claim that does not name one class of device in a template of the source"}
			case !u.Demand.Requests([]corev1.ResourceName{name}):
			case !priced:
				return reason.Reason{Code: reason.NoPrice, Name: limit.Policy, Words: string(name)}
			case each.Cmp(most) > 0:
				words := fmt.Sprintf("%s costs %s there, over the %s", name, MoneyOf(each.AsApproximateFloat64()), MoneyOf(most.AsApproximateFloat64()))
				return reason.Reason{Code: reason.OverPrice, Name: limit.Policy, Words: words}
			}
		}
	}
	return reason.Reason{}
}

// isGuessed reports whether nothing shows that a place has a pool for the unit, but perhaps its price.
func (d *decider) isGuessed(o *option) bool {
	return !o.room && o.estimate.prospect > byFullPool && d.outlookAt(o).longest == 0
}

// isDisproved reports whether such a place has been tried, and its autoscaler knew of no node to buy.
func (d *decider) isDisproved(o *option) bool {
	return d.isGuessed(o) && o.outOfStock() && !d.hasOrdered(o)
}

// awaitCheaper closes, while the unit has patience, each place that another could undercut. It comes after the rules, as it
// depends on what they say of the others.
func (d *decider) awaitCheaper() {
	unit := d.unit
	if unit.Budget.Patience == 0 || unit.Joins != nil || unit.Origin != nil || unit.Handover != nil || !d.before(d.rank.Created.Add(unit.Budget.Patience)) {
		return
	}
	hopes := slices.DeleteFunc(slices.Clone(d.options), func(o *option) bool {
		return o.Given() && !o.lacksOnlyRoom() || o.triedLast() || hasPool(d, o) > 0 || d.isDisproved(o)
	})
	for _, o := range d.options {
		undercuts := func(hope *option) bool { return hope.cost < o.cost && hope.order <= o.order && hope.model <= o.model }
		if o.own == nil && !o.Given() && slices.ContainsFunc(hopes, undercuts) {
			o.room, o.leftToEarlier, o.Reason = false, false, reason.Reason{Code: reason.CheaperAwaited, Name: unit.Budget.PatientPolicy}
		}
	}
}
