package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// usage is what some pods take of a tier's caps.
type usage struct {
	pods int
	// resources has each amount under all the names that a ResourceQuota knows it by.
	resources corev1.ResourceList
}

const requestsPrefix, limitsPrefix, countPods = "requests.", "limits.", "count/pods"

var one = *resource.NewQuantity(1, resource.DecimalSI)

func (u usage) plus(tier *v1alpha1.Tier, pod *corev1.Pod) usage {
	u.pods++
	if len(tier.MaxResources) == 0 {
		return u
	}
	taken := corev1.ResourceList{corev1.ResourcePods: one, countPods: one}
	// A pod that shrinks counts at its old size until its kubelet has done that.
	larger := resourcehelper.PodResourcesOptions{UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true}
	for name, quantity := range resourcehelper.PodRequests(pod, larger) {
		taken[name], taken[requestsPrefix+name] = quantity, quantity
	}
	for name, quantity := range resourcehelper.PodLimits(pod, larger) {
		taken[limitsPrefix+name] = quantity
	}
	u.resources = quota.Add(u.resources, taken)
	return u
}

// exceeds names the cap of a tier that the usage is over, or returns "".
func (u usage) exceeds(tier *v1alpha1.Tier) string {
	if tier.MaxPods != nil && u.pods > int(*tier.MaxPods) {
		return fmt.Sprintf("maxPods, %d", *tier.MaxPods)
	}
	for _, name := range slices.Sorted(maps.Keys(tier.MaxResources)) {
		if used, limit := u.resources[name], tier.MaxResources[name]; used.Cmp(limit) > 0 {
			return fmt.Sprintf("maxResources, %s %s", &limit, name)
		}
	}
	return ""
}

// checkCap refuses a name in maxResources that no pod could ever count under.
func checkCap(name corev1.ResourceName) error {
	bare := corev1.ResourceName(strings.TrimPrefix(strings.TrimPrefix(string(name), requestsPrefix), limitsPrefix))
	switch {
	case name == corev1.ResourcePods, name == countPods:
	case bare == corev1.ResourceCPU, bare == corev1.ResourceMemory, bare == corev1.ResourceEphemeralStorage:
	case strings.HasPrefix(string(bare), corev1.ResourceHugePagesPrefix):
	case v1helper.IsExtendedResourceName(bare) && !strings.HasPrefix(string(bare), "count/") && !strings.Contains(string(bare), ".k8s.io/"):
	default:
		return fmt.Errorf("%s is nothing that a pod requests: use a name such as cpu, limits.memory, requests.nvidia.com/gpu or pods", name)
	}
	return nil
}

// turn says how early a tier gets its nth pod, counting from 0. Pods are added in
// the order of their turns and removed in reverse, so any number of them is in
// proportion. With weights this is the method of Sainte-Laguë.
func (p *Policy) turn(tier, n int) int {
	if !p.weighted() {
		return tier
	}
	const maxTiers, maxWeight = 32, 1000
	return (2*n+1)*maxWeight/int(*p.Spec.Tiers[tier].Weight)*maxTiers + tier
}

// inTurn returns the tiers, the first in turn first, when each has so many pods.
func (p *Policy) inTurn(pods []int) []int {
	tiers := make([]int, len(pods))
	for i := range tiers {
		tiers[i] = i
	}
	slices.SortFunc(tiers, func(a, b int) int { return cmp.Compare(p.turn(a, pods[a]), p.turn(b, pods[b])) })
	return tiers
}

// shares divides so many pods, all like the sample, among the tiers. What a cap
// keeps out of one goes to the others.
func (p *Policy) shares(total int, sample *corev1.Pod) []int {
	shares, used := make([]int, len(p.Spec.Tiers)), make([]usage, len(p.Spec.Tiers))
	for range total {
		for _, i := range p.inTurn(shares) {
			tier := &p.Spec.Tiers[i]
			if more := used[i].plus(tier, sample); more.exceeds(tier) == "" {
				used[i], shares[i] = more, more.pods
				break
			}
		}
	}
	return shares
}
