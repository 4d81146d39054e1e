package placement

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// maxOfferings bounds those of one target, as each is weighed in each tier.
const maxOfferings = 32

// offering is the nodes of a target that have one model of GPU and one price.
type offering struct {
	pool poolSelector
	// title names it for people.
	title string
	// model is the index of its model among those that the unit names. lacksModel says that the target has none of them.
	model      int
	lacksModel bool
	// price may be nil.
	price *v1alpha1.Price
	cost  Money
	// unseen says that only its price shows that it exists.
	unseen bool
}

var wholeTarget = []offering{{cost: Unpriced}}

// offeringsIn returns one at least.
func (u *Unit) offeringsIn(t *Target) (all []offering) {
	lead := u.Demand.lead()
	priced := slices.ContainsFunc(t.Prices, func(price v1alpha1.Price) bool { return u.Demand.cost(&price) != Unpriced })
	if lead.models == nil && !priced || u.Joins != nil && !lead.accelerated() && u.Joins.Pool != "" && u.Budget.Caps == nil {
		return wholeTarget
	}
	for _, model := range u.modelsIn(t) {
		if priced {
			all = append(all, u.Demand.byPrice(model, t)...)
		} else {
			all = append(all, model)
		}
	}
	slices.SortStableFunc(all, func(a, b offering) int { return cmp.Or(cmp.Compare(a.model, b.model), cmp.Compare(a.cost, b.cost)) })
	all = all[:min(len(all), maxOfferings)]
	// Pods of several kinds may need several pools, and so have no one price.
	if pinned := slices.DeleteFunc(slices.Clone(u.Demand.members), func(m *Demand) bool { return !u.Demand.pins(m) }); len(pinned) > 1 &&
		!slices.ContainsFunc(pinned, func(m *Demand) bool { return m.models != nil && m.poolIn(t, "").has == nil }) &&
		!slices.ContainsFunc(all, func(f offering) bool { return f.pool.String() == "" }) {
		all = append(all, offering{model: len(lead.models), cost: Unpriced})
	}
	if len(all) == 0 {
		return []offering{{cost: Unpriced, lacksModel: true}}
	}
	return all
}

// poolIn returns the pool that one pod is kept to. If its place's has no model that will do, that is the best such in the target.
func (d *Demand) poolIn(t *Target, pool string) poolSelector {
	if d.models == nil || slices.Contains(d.models, t.modelAt(pool)) {
		return parsePool(pool)
	}
	for _, model := range d.models {
		if i := slices.IndexFunc(t.Accelerators, func(a v1alpha1.Accelerator) bool { return a.Model == model }); i >= 0 {
			return poolSelector{has: t.Accelerators[i].NodeSelector}
		}
	}
	return poolSelector{}
}

// ofAnyModel is for a member with no device, which may have its group's annotations.
func (d *Demand) ofAnyModel() *Demand {
	free := *d
	free.models = nil
	return &free
}

// modelsIn returns an offering for each selector of each model that will do. A pod that joins a group gets the group's.
func (u *Unit) modelsIn(t *Target) (found []offering) {
	wanted := u.Demand.lead().models
	if wanted == nil {
		return wholeTarget
	}
	for _, accelerator := range t.Accelerators {
		if i := slices.Index(wanted, accelerator.Model); i >= 0 && u.Demand.allAccept(accelerator.Model) {
			found = append(found, offering{pool: poolSelector{has: accelerator.NodeSelector}, title: accelerator.Model, model: i, cost: Unpriced})
		}
	}
	if u.Joins == nil {
		return found
	}
	if model := t.modelAt(u.Joins.Pool); slices.Contains(wanted, model) {
		return slices.DeleteFunc(found, func(f offering) bool { return f.title != model })
	}
	return found
}

// modelAt returns the model of a Place's Pool, or "".
func (t *Target) modelAt(pool string) string {
	return t.modelOf(parsePool(pool).has)
}

func (t *Target) modelOf(nodes labels.Set) string {
	for _, accelerator := range t.Accelerators {
		if labels.ValidatedSetSelector(accelerator.NodeSelector).Matches(nodes) {
			return accelerator.Model
		}
	}
	return ""
}

// byPrice splits the nodes of one model by the first price that matches them. The known pools come first, and then
// those that may exist although nothing shows them: one for each price, and the rest.
func (d *Demand) byPrice(model offering, t *Target) (parts []offering) {
	add := func(nodes labels.Set, unseen bool) {
		i, part := priceOfNodes(nodes, t.Prices), model
		if i < len(t.Prices) {
			selector := selectorOfPrice(&t.Prices[i])
			part.pool.has, part.price, part.unseen = labels.Merge(model.pool.has, selector), &t.Prices[i], unseen
			part.cost, part.title = d.cost(part.price), strings.Trim(model.title+", "+selector.String(), ", ")
		}
		for earlier := range t.Prices[:i] {
			part.pool = part.pool.apartFrom(selectorOfPrice(&t.Prices[earlier]), nodes)
		}
		if !slices.ContainsFunc(parts, func(other offering) bool { return other.pool.String() == part.pool.String() }) {
			parts = append(parts, part)
		}
	}
	seen := make([]bool, len(t.Prices)+1)
	for _, shape := range t.shapes() {
		if !d.lead().findsDevicesIn(shape.Allocatable) {
			continue
		}
		if seen[priceOfNodes(shape.Labels, t.Prices)] = true; model.pool.matches(shape.Labels) {
			add(shape.Labels, false)
		}
	}
	for i := range t.Prices {
		if selector := selectorOfPrice(&t.Prices[i]); !model.pool.contradicts(selector) {
			add(labels.Merge(model.pool.has, selector), !seen[i])
		}
	}
	add(model.pool.has, false)
	return parts
}

// shapes returns the declared pools, and then those of the summary.
func (t *Target) shapes() (all []*v1alpha1.NodeShape) {
	for i := range t.ScaleUp.Pools {
		all = append(all, &t.ScaleUp.Pools[i].NodeShape)
	}
	if t.Summary != nil {
		for i := range t.Summary.Pools {
			all = append(all, &t.Summary.Pools[i].NodeShape)
		}
	}
	return all
}

func (d *Demand) findsDevicesIn(allocatable corev1.ResourceList) bool {
	for name := range d.requests {
		if isDevice(name) && !isDeviceClass(name) && Amount(name, allocatable[name]) == 0 {
			return false
		}
	}
	return true
}

// agreeing leaves out the offerings that a place or the unit's own selector rules out. If that is all, one stays to say so.
func (d *Demand) agreeing(offerings []offering, place Place, t *Target) []offering {
	if len(offerings) == 1 {
		return offerings
	}
	lead := d.lead()
	added := labels.Merge(place.NodeLabels(), ptr.Deref(t.Patch, v1alpha1.PodPatch{}).NodeSelector)
	left := slices.DeleteFunc(slices.Clone(offerings), func(f offering) bool {
		return f.pool.contradicts(added) || f.pool.contradicts(lead.selector) || !lead.nodes.allows(f.pool.has)
	})
	if len(left) == 0 {
		return offerings[:1]
	}
	return left
}

// Of returns the demand of a pod that will do with these models, best first. Nil is any.
func (d *Demand) Of(models []string) *Demand {
	if models == nil {
		return d
	}
	named := *d
	named.models, named.Kind, named.Spec, named.size = models, shapeOf(d.Kind, models), shapeOf(d.Spec, models), shapeOf(d.size, models)
	return &named
}

func (d *Demand) accelerated() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(d.requests)), isDevice) || d.claimsDevices
}

// pins reports whether a member, which may be nil, is kept to its unit's pool. The head of a group that needs no device is not.
func (d *Demand) pins(member *Demand) bool {
	return member == nil || member.accelerated() || !slices.ContainsFunc(d.members, (*Demand).accelerated)
}

// lead returns the kind of pod by which a group's pool is chosen, or a lone pod's own demand.
func (d *Demand) lead() *Demand {
	lead := d
	for _, member := range slices.Backward(d.members) {
		if d.pins(member) && (lead.models == nil || member.models != nil) {
			lead = member
		}
	}
	return lead
}

func (d *Demand) allAccept(model string) bool {
	return !slices.ContainsFunc(d.members, func(m *Demand) bool { return d.pins(m) && m.models != nil && !slices.Contains(m.models, model) })
}
