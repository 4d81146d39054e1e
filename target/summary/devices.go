package summary

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/optional"
)

// Devices counts those of DRA as resources of their nodes, each class under the name that Kubernetes gives it for that.
type Devices struct {
	classes *optional.Cache[resourcev1.DeviceClass]
	slices  *optional.Cache[resourcev1.ResourceSlice]
	claims  *optional.Cache[resourcev1.ResourceClaim]
	// changed says that the catalogue is out of date.
	changed   atomic.Bool
	selectors *cel.Cache
	catalogue catalogue
}

// NewDevices returns Devices that are empty until they are started, and stay so in a cluster before 1.34.
func NewDevices(cluster optional.Cluster) *Devices {
	return &Devices{
		classes: optional.NewCache(cluster, optional.DRA[resourcev1.DeviceClass]("deviceclasses")),
		slices:  optional.NewCache(cluster, optional.DRA[resourcev1.ResourceSlice]("resourceslices")),
		claims:  optional.NewCache(cluster, optional.DRA[resourcev1.ResourceClaim]("resourceclaims")),
	}
}

// Start follows the cluster until ctx ends.
func (d *Devices) Start(ctx context.Context) error {
	var following errgroup.Group
	for _, start := range []func(context.Context) error{d.classes.Start, d.slices.Start, d.claims.Start} {
		following.Go(func() error { return start(ctx) })
	}
	return following.Wait()
}

func (d *Devices) observe(tell func()) {
	d.classes.Observe(func(_, _ *resourcev1.DeviceClass) { d.changed.Store(true); tell() })
	d.slices.Observe(func(_, _ *resourcev1.ResourceSlice) { d.changed.Store(true); tell() })
	d.claims.Observe(func(_, _ *resourcev1.ResourceClaim) { tell() })
}

// refresh reports whether the catalogue has changed.
func (d *Devices) refresh(ctx context.Context) bool {
	if !d.changed.Swap(false) {
		return false
	}
	if d.selectors == nil {
		d.selectors = cel.NewCache(64, cel.Features{EnableConsumableCapacity: true})
	}
	d.catalogue = catalogueOf(ctx, d.classes.List(), d.slices.List(), d.selectors)
	return true
}

// catalogue is each device that a class chooses.
type catalogue map[deviceID]device

type deviceID struct{ driver, pool, name string }

type device struct {
	// node is everyNode for one that is not in a single node. Which of them reach it is left to the scheduler.
	node    string
	classes []corev1.ResourceName
	// shared devices stay free when they are claimed.
	shared bool
}

const everyNode = ""

func catalogueOf(ctx context.Context, classes []*resourcev1.DeviceClass, all []*resourcev1.ResourceSlice, selectors *cel.Cache) catalogue {
	generations := map[deviceID]int64{}
	for _, slice := range all {
		pool := deviceID{driver: slice.Spec.Driver, pool: slice.Spec.Pool.Name}
		generations[pool] = max(generations[pool], slice.Spec.Pool.Generation)
	}
	c := catalogue{}
	for _, slice := range all {
		spec := &slice.Spec
		if spec.Pool.Generation < generations[deviceID{driver: spec.Driver, pool: spec.Pool.Name}] {
			continue
		}
		for _, published := range spec.Devices {
			found := device{node: ptr.Deref(published.NodeName, ptr.Deref(spec.NodeName, everyNode)), shared: ptr.Deref(published.AllowMultipleAllocations, false)}
			input := cel.Device{Driver: spec.Driver, AllowMultipleAllocations: published.AllowMultipleAllocations, Attributes: published.Attributes, Capacity: published.Capacity}
			for _, class := range classes {
				if chooses(ctx, class, input, selectors) {
					found.classes = append(found.classes, corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix+class.Name))
				}
			}
			if found.classes != nil {
				c[deviceID{spec.Driver, spec.Pool.Name, published.Name}] = found
			}
		}
	}
	return c
}

func chooses(ctx context.Context, class *resourcev1.DeviceClass, input cel.Device, selectors *cel.Cache) bool {
	return !slices.ContainsFunc(class.Spec.Selectors, func(selector resourcev1.DeviceSelector) bool {
		if selector.CEL == nil {
			return false
		}
		compiled := selectors.GetOrCompile(selector.CEL.Expression)
		if compiled.Error != nil {
			return true
		}
		matches, _, err := compiled.DeviceMatches(ctx, input)
		return err != nil || !matches
	})
}

// deviceCounts are by node.
type deviceCounts map[string]amounts

func (c deviceCounts) add(d device) {
	if c[d.node] == nil {
		c[d.node] = amounts{}
	}
	for _, class := range d.classes {
		c[d.node][class]++
	}
}

func (c deviceCounts) on(node string) amounts {
	if c[node] == nil && c[everyNode] == nil {
		return nil
	}
	sum := amounts{}
	sum.add(c[node])
	sum.add(c[everyNode])
	return sum
}

// addTo returns the nodes with their devices among their resources. It changes none of them.
func (c catalogue) addTo(nodes []*corev1.Node) []*corev1.Node {
	counts := deviceCounts{}
	for _, d := range c {
		counts.add(d)
	}
	with := slices.Clone(nodes)
	for i, node := range nodes {
		if devices := counts.on(node.Name); devices != nil {
			with[i] = new(*node)
			with[i].Status.Capacity, with[i].Status.Allocatable = extended(node.Status.Capacity, devices), extended(node.Status.Allocatable, devices)
		}
	}
	return with
}

func extended(list corev1.ResourceList, devices amounts) corev1.ResourceList {
	sum := corev1.ResourceList{}
	maps.Copy(sum, list)
	for name, count := range devices {
		sum[name] = *resource.NewQuantity(count, resource.DecimalSI)
	}
	return sum
}

// claimedBy counts the devices that claims have been allocated.
func (c catalogue) claimedBy(claims []*resourcev1.ResourceClaim) deviceCounts {
	counts := deviceCounts{}
	for _, claim := range claims {
		for _, result := range ptr.Deref(claim.Status.Allocation, resourcev1.AllocationResult{}).Devices.Results {
			if d, known := c[deviceID{result.Driver, result.Pool, result.Device}]; known && !d.shared && !ptr.Deref(result.AdminAccess, false) {
				counts.add(d)
			}
		}
	}
	return counts
}
