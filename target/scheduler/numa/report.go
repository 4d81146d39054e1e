package numa

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"outrigger.dev/outrigger/internal/optional"
	"outrigger.dev/outrigger/internal/resources"
)

// CRD is that of the reports, which an exporter on each node keeps.
var CRD = optional.CRD[Report]{
	Resource:  schema.GroupVersionResource{Group: "topology.node.k8s.io", Version: "v1alpha2", Resource: "noderesourcetopologies"},
	IfMissing: Name + " passes every node until a topology exporter, such as that of Node Feature Discovery, is installed",
	Parse:     parse,
}

// Report is what a NodeResourceTopology says of a node.
type Report struct {
	node string
	// single is set for the kubelet's policy single-numa-node, and podScope if that aligns whole pods.
	single, podScope bool
	// resources are those that any zone lists. They index each row.
	resources []corev1.ResourceName
	// available and used have a row for each NUMA node, in the order in which the kubelet tries them.
	available, used table
	// distances are from each zone to each. They are 0 where the report has none.
	distances [][]int64
}

// topology is the part of a NodeResourceTopology that is read. Quantities stay as they came, to be parsed with care.
type topology struct {
	Policies   []string    `json:"topologyPolicies"`
	Attributes []attribute `json:"attributes"`
	Zones      []zone      `json:"zones"`
}

type attribute struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type zone struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Costs []struct {
		Name  string `json:"name"`
		Value int64  `json:"value"`
	} `json:"costs"`
	Resources []zoneResource `json:"resources"`
}

type zoneResource struct {
	Name        corev1.ResourceName `json:"name"`
	Capacity    resources.Text      `json:"capacity"`
	Allocatable resources.Text      `json:"allocatable"`
	Available   resources.Text      `json:"available"`
}

// parse makes a report that cannot be read one with no zones, so that its node passes.
func parse(object *unstructured.Unstructured) *Report {
	var t topology
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &t); err != nil {
		klog.Background().Error(err, "A NodeResourceTopology is ignored", "node", object.GetName())
		t = topology{}
	}
	r := &Report{node: object.GetName()}
	r.single, r.podScope = t.policy()

	zones := slices.DeleteFunc(t.Zones, func(z zone) bool { return z.Type != "Node" })
	slices.SortStableFunc(zones, func(a, b zone) int { return cmp.Compare(a.id(), b.id()) })
	for _, z := range zones {
		for _, listed := range z.Resources {
			if !slices.Contains(r.resources, listed.Name) {
				r.resources = append(r.resources, listed.Name)
			}
		}
	}
	for _, z := range zones {
		available, used, distances := make(row, len(r.resources)), make(row, len(r.resources)), make([]int64, len(zones))
		for _, listed := range z.Resources {
			i := slices.Index(r.resources, listed.Name)
			available[i] = listed.Available.Amount(listed.Name)
			used[i] = max(0, cmp.Or(listed.Allocatable.Amount(listed.Name), listed.Capacity.Amount(listed.Name))-available[i])
		}
		for _, cost := range z.Costs {
			if i := slices.IndexFunc(zones, func(other zone) bool { return other.Name == cost.Name }); i >= 0 {
				distances[i] = cost.Value
			}
		}
		r.available, r.used, r.distances = append(r.available, available), append(r.used, used), append(r.distances, distances)
	}
	return r
}

// policy reads the attributes, which override the older field topologyPolicies.
func (t *topology) policy() (single, podScope bool) {
	if len(t.Policies) > 0 {
		single, podScope = strings.HasPrefix(t.Policies[0], "SingleNUMANode"), strings.HasSuffix(t.Policies[0], "PodLevel")
	}
	for _, a := range t.Attributes {
		switch a.Name {
		case "topologyManagerPolicy":
			single = a.Value == "single-numa-node"
		case "topologyManagerScope":
			podScope = a.Value == "pod"
		}
	}
	return single, podScope
}

// id returns the number in a name such as node-1.
func (z zone) id() int {
	id, _ := strconv.Atoi(strings.TrimPrefix(z.Name, "node-"))
	return id
}
