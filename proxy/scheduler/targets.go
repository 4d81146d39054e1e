package scheduler

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/proxy/placement"
)

// targetsFor describes the targets that serve a namespace.
func (s *Scheduler) targetsFor(namespace string, nodes []fwk.NodeInfo) []placement.Target {
	targets := make([]placement.Target, 0, len(nodes))
	for _, node := range nodes {
		state := s.fleet.Get(node.Node().Name)
		if state == nil || !state.Serves(namespace) {
			continue
		}
		targets = append(targets, placement.Target{
			Node:        state.Node,
			Name:        state.Name,
			Unavailable: state.Unavailable(),
			Summary:     state.Summary,
			ScaleUp:     state.ScaleUp,
			Unreported:  unreported(node, s.fleet.Requested(state)),
		})
	}
	return targets
}

// unreported returns what the pods on a virtual node, assumed ones too, request
// beyond what the target has counted. A summary is up to a second old, and a
// burst would otherwise send every pod to the same room.
func unreported(node fwk.NodeInfo, reported corev1.ResourceList) placement.Resources {
	requested := node.GetRequested()
	sent := placement.Resources{
		corev1.ResourceCPU:              requested.GetMilliCPU(),
		corev1.ResourceMemory:           requested.GetMemory(),
		corev1.ResourceEphemeralStorage: requested.GetEphemeralStorage(),
		corev1.ResourcePods:             int64(len(node.GetPods())),
	}
	maps.Copy(sent, requested.GetScalarResources())
	for name, quantity := range reported {
		sent[name] -= placement.Amount(name, quantity)
	}
	return sent
}
