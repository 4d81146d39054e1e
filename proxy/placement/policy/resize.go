package policy

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/state"
)

// Forbids returns the cap that keeps a placed pod from having what its spec asks for now, in place of what
// its delegate has. It returns the zero value if there is none. A resize that takes no more of a cap is always allowed.
func (c *Controller) Forbids(pod, asRunning *corev1.Pod, place placement.Place) reason.Reason {
	chosen := choosing(c.In(pod.Namespace), pod)
	if len(chosen) != 1 {
		return reason.Reason{}
	}
	return chosen[0].forbids(pod, asRunning, place, c.pods.PlacedIn(pod.Namespace), c.nodesFor(pod.Namespace))
}

func (p *Policy) forbids(pod, asRunning *corev1.Pod, place placement.Place, entries []*state.Entry, nodes Nodes) reason.Reason {
	i := p.tierOf(place, nodes)
	if i == outside {
		return reason.Reason{}
	}
	tier, others := &p.Spec.Tiers[i], p.censusBeside([]*corev1.Pod{pod}, entries, nodes).used[i]
	before, after := others.plus(tier, asRunning), others.plus(tier, pod)
	grown := v1alpha1.Tier{MaxResources: maps.Clone(tier.MaxResources)}
	maps.DeleteFunc(grown.MaxResources, func(name corev1.ResourceName, _ resource.Quantity) bool {
		taken := after.resources[name]
		return taken.Cmp(before.resources[name]) <= 0
	})
	if limit := after.exceeds(&grown); limit != "" {
		return reason.Reason{Code: reason.CapReached, Name: p.Name, Words: limit}
	}
	return reason.Reason{}
}
