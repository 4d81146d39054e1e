package targets

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// maxPoolsShown is the limit of the schema.
const maxPoolsShown = 8

// poolsAtZero names the declared pools that have no node, and describes the remembered ones.
func poolsAtZero(declared []v1alpha1.DeclaredPool, known []v1alpha1.NodePool) []string {
	var empty []string
	described := make([]bool, len(known))
	for _, pool := range declared {
		nodes := int32(0)
		for i := range known {
			if isOf(&known[i].NodeShape, &pool.NodeShape) {
				nodes, described[i] = nodes+known[i].Nodes, true
			}
		}
		if nodes == 0 {
			empty = append(empty, pool.Name+" ("+sizeOf(pool.Allocatable)+")")
		}
	}
	for i, pool := range known {
		if size := sizeOf(pool.Allocatable); pool.Nodes == 0 && !described[i] && !slices.Contains(empty, size) {
			empty = append(empty, size)
		}
	}
	return empty[:min(len(empty), maxPoolsShown)]
}

func isOf(node, declared *v1alpha1.NodeShape) bool {
	return labels.ValidatedSetSelector(declared.Labels).Matches(labels.Set(node.Labels)) &&
		!slices.ContainsFunc(devicesIn(declared.Allocatable), func(name corev1.ResourceName) bool { return !node.Allocatable[name].Equal(declared.Allocatable[name]) })
}

func devicesIn(resources corev1.ResourceList) []corev1.ResourceName {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(resources)), func(name corev1.ResourceName) bool {
		amount := resources[name]
		return !strings.Contains(string(name), "/") || amount.IsZero()
	})
}

// sizeOf tells a node by its devices, or else by its CPUs.
func sizeOf(allocatable corev1.ResourceList) string {
	name := append(devicesIn(allocatable), corev1.ResourceCPU)[0]
	amount := allocatable[name]
	return amount.String() + " " + string(name)
}
