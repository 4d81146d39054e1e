package placement

import (
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Money is an amount for one hour, in millionths, so that equal prices compare as equal.
type Money int64

// Unpriced is the cost of a place that has no price. It is dearer than any that has.
const Unpriced Money = math.MaxInt64

const moneyUnit, mostMoney = 1e6, 1e15

// MoneyOf rounds an amount in the fleet's currency.
func MoneyOf(amount float64) Money {
	return Money(math.Round(min(amount*moneyUnit, mostMoney)))
}

// Float returns the amount in the fleet's currency.
func (m Money) Float() float64 {
	return float64(m) / moneyUnit
}

func (m Money) String() string {
	return strconv.FormatFloat(m.Float(), 'f', -1, 64)
}

// CostOf returns what some requests cost at a price, which may be nil. To price their CPU alone does not make their devices free.
func CostOf(requests Resources, price *v1alpha1.Price) Money {
	if price == nil {
		return Unpriced
	}
	var sum float64
	var somePriced, hasDevices, devicePriced bool
	for name, amount := range requests {
		each, priced := price.PerHour[name]
		sum += each.AsApproximateFloat64() * unitsOf(name, amount)
		somePriced, hasDevices, devicePriced = somePriced || priced, hasDevices || isDevice(name), devicePriced || priced && isDevice(name)
	}
	if !somePriced || hasDevices && !devicePriced {
		return Unpriced
	}
	return MoneyOf(sum)
}

func unitsOf(name corev1.ResourceName, amount int64) float64 {
	switch {
	case name == corev1.ResourceCPU:
		return float64(amount) / 1000
	case name == corev1.ResourceMemory, name == corev1.ResourceEphemeralStorage, strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
		return float64(amount) / (1 << 30)
	default:
		return float64(amount)
	}
}

// isDevice holds for extended resources, and for the classes of DRA.
func isDevice(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/")
}

// cost leaves out the members of a group that are not kept to the priced pool.
func (d *Demand) cost(price *v1alpha1.Price) (sum Money) {
	if d.members == nil {
		return CostOf(d.requests, price)
	}
	for _, member := range d.members {
		if !d.pins(member) {
			continue
		}
		each := CostOf(member.requests, price)
		if each == Unpriced {
			return Unpriced
		}
		sum += MoneyOf(each.Float() * float64(member.count))
	}
	return sum
}

// PriceAt returns the price of a place, or nil if it has none, or its nodes may have several.
func PriceAt(place Place, prices []v1alpha1.Price) *v1alpha1.Price {
	pool := parsePool(place.Pool)
	has := labels.Merge(place.NodeLabels(), pool.has)
	for i := range prices {
		selector := selectorOfPrice(&prices[i])
		if labels.ValidatedSetSelector(selector).Matches(has) {
			return &prices[i]
		}
		if !labels.Conflicts(selector, has) && !pool.lacksAnyOf(selector) {
			return nil
		}
	}
	return nil
}

// priceOfNodes returns the index of the first price that matches some nodes, or the number of prices.
func priceOfNodes(nodes labels.Set, prices []v1alpha1.Price) int {
	for i := range prices {
		if labels.ValidatedSetSelector(selectorOfPrice(&prices[i])).Matches(nodes) {
			return i
		}
	}
	return len(prices)
}

func selectorOfPrice(price *v1alpha1.Price) labels.Set {
	selector := make(labels.Set, len(price.NodeSelector))
	for key, value := range price.NodeSelector {
		selector[key] = string(value)
	}
	return selector
}
