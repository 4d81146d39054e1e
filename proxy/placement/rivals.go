package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
)

// rivals merges the kinds of a group's members that need the same devices on the same nodes, such as a head and workers that
// differ in CPU. Each result stands for all their pods, and requests the least of them, so what cannot hold it cannot hold those.
func (d *Demand) rivals() (merged []*Demand) {
	for i, first := range d.members {
		if slices.ContainsFunc(d.members[:i], first.viesWith) {
			continue
		}
		all := *first
		for _, other := range d.members[i+1:] {
			if first.viesWith(other) {
				all.requests, all.count, all.size = leastOf(all.requests, other.requests), all.count+other.count, all.size+other.size
			}
		}
		if all.count > first.count {
			merged = append(merged, &all)
		}
	}
	return merged
}

func (d *Demand) viesWith(other *Demand) bool {
	return d.devices().Equal(other.devices()) && equality.Semantic.DeepEqual(d.lastingTolerations(), other.lastingTolerations()) &&
		slices.EqualFunc(d.nodes, other.nodes, func(a, b []labels.Requirement) bool { return slices.EqualFunc(a, b, labels.Requirement.Equal) })
}

// lastingTolerations leaves out those with a time limit. Admission adds them, so a pod that has yet to be created lacks them.
func (d *Demand) lastingTolerations() []corev1.Toleration {
	return slices.DeleteFunc(slices.Clone(d.tolerations), func(t corev1.Toleration) bool { return t.TolerationSeconds != nil })
}

func (d *Demand) devices() sets.Set[corev1.ResourceName] {
	return sets.New(slices.DeleteFunc(slices.Collect(maps.Keys(d.requests)), v1helper.IsNativeResource)...)
}

func leastOf(a, b Resources) Resources {
	least := Resources{}
	for name, amount := range a {
		if b[name] > 0 {
			least[name] = min(amount, b[name])
		}
	}
	return least
}
