package summary

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// amounts counts resources as the scheduler does: CPU in thousandths, and the
// rest in units. Unlike sums of quantities, it prints the same in any order.
type amounts map[corev1.ResourceName]int64

func amountsOf(list corev1.ResourceList) amounts {
	a := make(amounts, len(list))
	a.addList(list)
	return a
}

// addList leaves out what is zero, such as the huge pages that most nodes list.
func (a amounts) addList(list corev1.ResourceList) {
	for name, quantity := range list {
		value := quantity.Value()
		if name == corev1.ResourceCPU {
			value = quantity.MilliValue()
		}
		if value > 0 {
			a.addOne(name, value)
		}
	}
}

func (a amounts) add(b amounts) {
	for name, value := range b {
		a.addOne(name, value)
	}
}

// addOne saturates, because simulated nodes can claim exabytes.
func (a amounts) addOne(name corev1.ResourceName, value int64) {
	sum := a[name]
	a[name] = sum + min(value, math.MaxInt64-sum)
}

// less returns what is left of a once used is taken, which is never negative.
func (a amounts) less(used amounts) amounts {
	left := make(amounts, len(a))
	for name, value := range a {
		left[name] = max(0, value-used[name])
	}
	return left
}

func (a amounts) list() corev1.ResourceList {
	list := make(corev1.ResourceList, len(a))
	for name, value := range a {
		switch {
		case name == corev1.ResourceCPU:
			list[name] = *resource.NewMilliQuantity(value, resource.DecimalSI)
		case varies(name) || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
			list[name] = *resource.NewQuantity(value, resource.BinarySI)
		default:
			list[name] = *resource.NewQuantity(value, resource.DecimalSI)
		}
	}
	return list
}

// names lists the resources, the scarcest first: extended ones, CPU, memory, the rest.
func (a amounts) names() []corev1.ResourceName {
	rank := func(name corev1.ResourceName) int {
		switch {
		case strings.Contains(string(name), "/"):
			return 0
		case name == corev1.ResourceCPU:
			return 1
		case name == corev1.ResourceMemory:
			return 2
		}
		return 3
	}
	return slices.SortedFunc(maps.Keys(a), func(x, y corev1.ResourceName) int {
		return cmp.Or(cmp.Compare(rank(x), rank(y)), cmp.Compare(x, y))
	})
}

// varying are the resources that differ a little between nodes of one type,
// with their kernels and firmware.
var varying = []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceEphemeralStorage}

func varies(name corev1.ResourceName) bool { return slices.Contains(varying, name) }

// near tolerates 3%, which is less than the step between any two machine types.
func near(a, b int64) bool {
	return max(a, b)-min(a, b) <= min(a, b)/100*3
}
