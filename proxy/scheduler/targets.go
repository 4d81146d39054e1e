package scheduler

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/policy"
	"outrigger.dev/outrigger/proxy/topology"
	"outrigger.dev/outrigger/proxy/virtualnode"
	"outrigger.dev/outrigger/proxy/volume"
)

// describeTargets fills in the targets that serve a pod's namespace, as they are for
// that pod, and returns where each has its labels.
func (s *Scheduler) describeTargets(c *cycle, nodes []fwk.NodeInfo, rules *topology.Rules, peers *metav1.LabelSelector) []topology.Target {
	c.targets, c.nodes = make([]placement.Target, 0, len(nodes)), make(policy.Nodes, len(nodes))
	all := make([]topology.Target, 0, len(nodes))
	for _, node := range nodes {
		c.nodes.Add(node.Node(), c.pod.Namespace)
		state := s.Fleet.Get(node.Node().Name)
		if state == nil || !state.Serves(c.pod.Namespace) {
			continue
		}
		target := targetOf(state)
		target.Unreported = unreported(node, s.Fleet.Requested(state))
		levels := topology.Target{Own: state.Labels, Virtual: node.Node().Labels, Summary: state.Summary, Declared: state.Spec.ScaleUp.Pools}
		// Until a target is reached, nothing shows that it lacks a label.
		if state.Summary != nil {
			target.Affinity, target.Barred = rules.Within(peers, levels)
		}
		target.Barred = cmp.Or(virtualnode.Cordoned(node.Node(), c.pod), target.Barred)
		for _, claim := range c.volumes {
			target.Barred = cmp.Or(volume.Barred(claim, state), target.Barred)
		}
		switch {
		case !c.group.Exists():
		case c.group.Ref().API == podgroup.Plugins:
			if target.GangScheduler = state.Spec.GangSchedulerName; target.GangScheduler == "" {
				target.Barred = "it takes no gangs, as it has no gangSchedulerName"
			}
		case state.Spec.Self:
			target.Barred = "its scheduler would take the proxy pods for members of the PodGroup: use that of scheduling.x-k8s.io with a self target"
		}
		c.targets, all = append(c.targets, target), append(all, levels)
	}
	return all
}

// targetOf returns a target as it is for every pod.
func targetOf(state *fleet.State) placement.Target {
	return placement.Target{
		Node:             state.Node,
		Name:             state.Name,
		Unavailable:      state.Unavailable(),
		Summary:          state.Summary,
		ScaleUp:          state.Spec.ScaleUp,
		IgnoredResources: state.Spec.IgnoredResources,
		Scheduler:        state.Spec.SchedulerName,
		Patch:            state.Spec.PodPatch,
	}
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
