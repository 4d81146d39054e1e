package policy

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"

	"outrigger.dev/outrigger/proxy/state"
)

const requestsPrefix, countPods = "requests.", "count/pods"

// limit is one cap.
type limit struct {
	// resource is its name in the policy, and counts that in state.Takes.
	resource, counts corev1.ResourceName
	max              resource.Quantity
	isMaxPods        bool
}

// caps are those of a tier, or of a whole fleet.
type caps []limit

// parseCaps takes nil for no maxPods. It refuses a name that no pod could ever count under.
func parseCaps(maxPods *int32, maxResources corev1.ResourceList) (parsed caps, err error) {
	if maxPods != nil {
		parsed = caps{{corev1.ResourcePods, corev1.ResourcePods, *resource.NewQuantity(int64(*maxPods), resource.DecimalSI), true}}
	}
	for _, name := range slices.Sorted(maps.Keys(maxResources)) {
		counts := corev1.ResourceName(strings.TrimPrefix(string(name), requestsPrefix))
		bare := counts
		if counts == name {
			bare = corev1.ResourceName(strings.TrimPrefix(string(name), state.LimitsPrefix))
		}
		switch {
		case name == corev1.ResourcePods, name == countPods:
			counts = corev1.ResourcePods
		case bare == corev1.ResourceCPU, bare == corev1.ResourceMemory, bare == corev1.ResourceEphemeralStorage:
		case strings.HasPrefix(string(bare), corev1.ResourceHugePagesPrefix):
		case v1helper.IsExtendedResourceName(bare) && !strings.HasPrefix(string(bare), "count/") && !strings.Contains(string(bare), ".k8s.io/"):
		default:
			err = errors.Join(err, fmt.Errorf("%s is nothing that a pod requests: use a name such as cpu, limits.memory, requests.nvidia.com/gpu or pods", name))
		}
		parsed = append(parsed, limit{resource: name, counts: counts, max: maxResources[name]})
	}
	return parsed, err
}

// usage is what some pods take of each of some caps, in their order. Nil is nothing. It is never modified.
type usage []resource.Quantity

func (c caps) plus(used usage, takes corev1.ResourceList) usage {
	sum := make(usage, len(c))
	for i := range c {
		sum[i] = used.of(i)
		sum[i].Add(takes[c[i].counts])
	}
	return sum
}

func (u usage) of(i int) resource.Quantity {
	if u == nil {
		return resource.Quantity{}
	}
	return u[i].DeepCopy()
}

// exceeded returns the first cap that pods would be over if they took more, or nil. A cap does not
// hold pods that take none of it, even while others exceed it.
func (c caps) exceeded(used usage, more corev1.ResourceList) *limit {
	for i, total := range c.plus(used, more) {
		if taken := more[c[i].counts]; taken.Sign() > 0 && total.Cmp(c[i].max.DeepCopy()) > 0 {
			return &c[i]
		}
	}
	return nil
}

// nearest returns the cap under which an amount fits the fewest times, and how many. It returns nil if no cap counts the amount.
func (c caps) nearest(used usage, each corev1.ResourceList) (nearest *limit, times int64) {
	if reached := c.exceeded(used, each); reached != nil {
		return reached, 0
	}
	for i := range c {
		left, taken := c[i].max.DeepCopy(), each[c[i].counts]
		if left.Sub(used.of(i)); taken.Sign() <= 0 {
			continue
		}
		if fit := int64(max(1, min(left.AsApproximateFloat64()/taken.AsApproximateFloat64(), math.MaxInt32))); nearest == nil || fit < times {
			nearest, times = &c[i], fit
		}
	}
	return nearest, times
}

// outgrown returns the first cap that a resize would exceed, beside others, or nil. One that takes no more of a cap is always allowed.
func (c caps) outgrown(others usage, before, after corev1.ResourceList) *limit {
	grown := maps.Clone(after)
	maps.DeleteFunc(grown, func(name corev1.ResourceName, taken resource.Quantity) bool { return taken.Cmp(before[name]) <= 0 })
	return c.exceeded(others, grown)
}

func (l *limit) String() string {
	size := l.max // String caches its result in the quantity.
	return size.String() + " " + string(l.resource)
}
