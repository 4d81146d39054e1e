package policy

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/state"
)

// Forbids returns the cap that keeps a placed pod from having what its spec asks for now, in place of what
// its delegate has. It returns the zero value if there is none.
func (c *Controller) Forbids(pod, asRunning *corev1.Pod, place placement.Place) (over reason.Reason) {
	if chosen := choosing(c.In(pod.Namespace), pod); len(chosen) == 1 {
		over = chosen[0].forbids(pod, asRunning, place, c.pods.PlacedIn(pod.Namespace), c.nodesFor(pod.Namespace))
	}
	return cmp.Or(over, c.platform(pod.Namespace).forbids(pod, asRunning, place))
}

func (p *Policy) forbids(pod, asRunning *corev1.Pod, place placement.Place, entries []*state.Entry, nodes Nodes) reason.Reason {
	i := p.tierOf(place, nodes)
	if i == outside {
		return reason.Reason{}
	}
	others := p.censusBeside([]*corev1.Pod{pod}, entries, nodes)
	if over := p.caps[i].outgrown(others.used[i], state.Takes(asRunning), state.Takes(pod)); over != nil {
		return p.capReached(over)
	}
	return reason.Reason{}
}

func (p *platform) forbids(pod, asRunning *corev1.Pod, place placement.Place) reason.Reason {
	if len(p.policies) == 0 {
		return reason.Reason{}
	}
	own, before, after := []*corev1.Pod{pod}, state.Takes(asRunning), state.Takes(pod)
	for _, c := range p.policies {
		if over := c.total.outgrown(p.usedOf(c, own), before, after); over != nil {
			return c.capReached("", over, after)
		}
	}
	if c := p.policies.tiered(); c != nil {
		nodes := c.admitted(p.nodes())
		if i := c.tierOf(place, nodes); i != outside {
			if over := c.caps[i].outgrown(p.censusOf(c, own, nodes).used[i], before, after); over != nil {
				return c.capReached(c.tiers[i].Name, over, after)
			}
		}
	}
	return reason.Reason{}
}
