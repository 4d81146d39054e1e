// Package resources counts what pods request, and reads the quantities of other people's custom resources.
package resources

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
)

// largestRequest, 32 TiB, keeps the sum over all pods of a cluster within an int64.
const largestRequest = 1 << 45

// Amounts counts as the scheduler does: CPU in thousandths, and the rest in units.
type Amounts map[corev1.ResourceName]int64

// AmountsOf converts a list of quantities that Parse has returned.
func AmountsOf(list corev1.ResourceList) Amounts {
	amounts := make(Amounts, len(list))
	for name, quantity := range list {
		if amounts[name] = quantity.Value(); name == corev1.ResourceCPU {
			amounts[name] = quantity.MilliValue()
		}
	}
	return amounts
}

// RequestsOf returns what some pods count for together.
func RequestsOf(pods ...*corev1.Pod) Amounts {
	sum := Amounts{}
	for _, pod := range pods {
		// Where a feature is off, the fields that it reads are empty.
		for name, quantity := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
			UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true, UseDRANodeAllocatableResourceClaimStatus: true,
		}) {
			switch {
			case quantity.Sign() <= 0:
			case quantity.CmpInt64(largestRequest) > 0:
				sum[name] += largestRequest
			case name == corev1.ResourceCPU:
				sum[name] += min(quantity.MilliValue(), largestRequest)
			default:
				sum[name] += quantity.Value()
			}
		}
	}
	return sum
}

// Names returns the resources, in order.
func (a Amounts) Names() []corev1.ResourceName {
	return slices.Sorted(maps.Keys(a))
}

// List converts back to quantities.
func (a Amounts) List() corev1.ResourceList {
	list := make(corev1.ResourceList, len(a))
	for name, amount := range a {
		list[name] = *Quantity(name, amount)
	}
	return list
}

// Quantity converts one amount back.
func Quantity(name corev1.ResourceName, amount int64) *resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return resource.NewMilliQuantity(amount, resource.DecimalSI)
	case name == corev1.ResourceMemory, name == corev1.ResourceEphemeralStorage, v1helper.IsHugePageResourceName(name):
		return resource.NewQuantity(amount, resource.BinarySI)
	default:
		return resource.NewQuantity(amount, resource.DecimalSI)
	}
}
