package scheduler

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/policy"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/placement/topology"
	"outrigger.dev/outrigger/proxy/virtualnode"
)

// knownTarget is a target, and its virtual node.
type knownTarget struct {
	*fleet.State
	node fwk.NodeInfo
}

// findTargets fills in those that serve a pod's namespace.
func (s *Scheduler) findTargets(c *cycle) {
	c.known, c.levels, c.labels = make([]knownTarget, 0, len(c.nodes)), make([]topology.Target, 0, len(c.nodes)), make(policy.Nodes, len(c.nodes))
	for _, node := range c.nodes {
		c.labels.Add(node.Node(), c.pod.Namespace)
		if known := s.Fleet.Get(node.Node().Name); known != nil && known.Serves(c.pod.Namespace) {
			c.known = append(c.known, knownTarget{known, node})
			c.levels = append(c.levels, known.Levels(node.Node()))
		}
	}
}

// describeTargets fills in how they are for that pod.
func (s *Scheduler) describeTargets(c *cycle) {
	c.targets = make([]placement.Target, 0, len(c.known))
	clusterKeys := topology.ClusterKeys(c.levels)
	for i, each := range c.known {
		known, node, levels := each.State, each.node, c.levels[i]
		target := known.ForPlacement()
		target.Unreported = unreported(node, s.Fleet.Requested(known))
		target.ClusterLabels, target.OwnLabels = levels.ClusterLabels(clusterKeys), levels.OnlyOwn()
		// Of several reasons, the last is shown.
		bar := func(code reason.Code, words string) {
			if words != "" {
				target.Barred = reason.Reason{Code: code, Words: words}
			}
		}
		// Until a target is reached, nothing shows that it lacks a label.
		if known.Summary != nil {
			var lacks string
			target.Affinity, lacks = c.rules.Within(c.peers, levels)
			bar(reason.Topology, lacks)
		}
		bar(reason.Cordoned, virtualnode.Cordoned(node.Node(), c.pod))
		for _, claim := range c.volumes {
			bar(reason.Volume, claim.bars(known))
		}
		c.describeForGroup(&target, known, &levels)
		if known.KeptFrom(c.namespace.Labels) {
			target.Barred = reason.Reason{Code: reason.KeptForOthers}
		}
		c.targets = append(c.targets, target)
	}
	for _, claim := range c.volumes {
		s.noteWhoLacksClass(c.targets, claim)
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
