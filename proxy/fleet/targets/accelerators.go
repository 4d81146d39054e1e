package targets

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/accelerators"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
)

// maxAccelerators is the limit of the schema.
const maxAccelerators = 32

// acceleratorsOf takes the declared pools first, as their labels are those that an autoscaler knows at zero. The
// rest go by their labels, so that the result stays the same while pools grow and shrink.
func acceleratorsOf(state *fleet.State, table accelerators.Table) []v1alpha1.Accelerator {
	var declared, seen []labels.Set
	for _, pool := range state.Spec.ScaleUp.Pools {
		declared = append(declared, pool.Labels)
	}
	for _, pool := range state.Summary.Pools {
		if len(table.In([]labels.Set{pool.Labels})) > 0 {
			seen = append(seen, pool.Labels)
		}
	}
	slices.SortFunc(seen, func(a, b labels.Set) int { return cmp.Compare(a.String(), b.String()) })
	found := table.In(append(declared, seen...))
	return found[:min(len(found), maxAccelerators)]
}
