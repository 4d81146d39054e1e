package scheduler

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

// Upstream would charge a nominated pod's requests to its whole node, so GPU pods that wait for a new
// node would lock small pods out of that cluster. Here they count for affinity and spreading only.

// filter has upstream's plugins judge each target's virtual node.
func (s *Scheduler) filter(ctx context.Context, c *cycle) *fwk.Status {
	if len(c.targets) == 0 {
		return nil
	}
	_, status, _ := c.profile.RunPreFilterPlugins(ctx, c.state, c.effective)
	c.unit.Peers = !c.state.GetSkipFilterPlugins().HasAll(names.InterPodAffinity, names.PodTopologySpread)
	if status.IsSuccess() && c.unit.Peers {
		status = s.eachAwaited(c, func(other fwk.PodInfo, node fwk.NodeInfo) *fwk.Status {
			return c.profile.RunPreFilterExtensionAddPod(ctx, c.state, c.effective, other, node)
		})
	}
	if !status.IsSuccess() {
		c.rejectors.Insert(status.Plugin())
		return status
	}
	// Room is judged from the summary, which the virtual node lags behind.
	c.state.SetSkipFilterPlugins(c.state.GetSkipFilterPlugins().Union(sets.New(names.NodeResourcesFit)))
	for i := range c.targets {
		target := &c.targets[i]
		if slices.Contains(c.forbidden, target.Node) {
			continue // A rule gives the true reason.
		}
		node, err := c.profile.SnapshotSharedLister().NodeInfos().Get(target.Node)
		if err != nil {
			return fwk.AsStatus(err)
		}
		status := c.profile.RunFilterPlugins(ctx, c.state, c.effective, node)
		if status.IsRejected() {
			target.RuledOut = reason.Reason{Code: reason.RuledOut, Words: status.Message()}
			// The operator's doing must not pass for the pod's own constraints.
			if target.Barred.Code == reason.Cordoned {
				target.RuledOut = target.Barred
			}
			c.rejectors.Insert(status.Plugin())
		} else if !status.IsSuccess() {
			return status
		}
	}
	return nil
}

// score asks the Score plugins about some virtual nodes. They only break ties, so if one fails, all score alike.
func (s *Scheduler) score(ctx context.Context, c *cycle, tied []string) map[string]int64 {
	nodes := slices.DeleteFunc(slices.Clone(c.nodes), func(node fwk.NodeInfo) bool { return !slices.Contains(tied, node.Node().Name) })
	scores := make(map[string]int64, len(nodes))
	if len(nodes) < 2 || !s.preScore(ctx, c, nodes).IsSuccess() {
		return scores
	}
	scored, _ := c.profile.RunScorePlugins(ctx, c.state, c.effective, nodes)
	for _, node := range scored {
		scores[node.Name] = node.TotalScore
	}
	return scores
}

// preScore adds the awaited pods to the snapshot for as long as the plugins
// count pods: unlike PreFilter, PreScore has no way to be told of one.
func (s *Scheduler) preScore(ctx context.Context, c *cycle, nodes []fwk.NodeInfo) *fwk.Status {
	pod := c.effective
	if rules := pod.Spec.Affinity; rules.PodAffinity == nil && rules.PodAntiAffinity == nil && len(pod.Spec.TopologySpreadConstraints) == 0 {
		return c.profile.RunPreScorePlugins(ctx, c.state, pod, nodes)
	}
	snapshot := c.profile.MutableSnapshotSharedLister()
	if err := snapshot.StartMutations(); err != nil {
		return fwk.AsStatus(err)
	}
	status := s.eachAwaited(c, func(other fwk.PodInfo, node fwk.NodeInfo) *fwk.Status {
		return fwk.AsStatus(snapshot.AddPod(other, node.Node().Name))
	})
	if status.IsSuccess() {
		status = c.profile.RunPreScorePlugins(ctx, c.state, pod, nodes)
	}
	if err := snapshot.EndMutations(); err != nil {
		return fwk.AsStatus(err)
	}
	return status
}

// eachAwaited visits the other pods that are on their way to a node, and not assumed there.
func (s *Scheduler) eachAwaited(c *cycle, visit func(fwk.PodInfo, fwk.NodeInfo) *fwk.Status) *fwk.Status {
	for _, listed := range c.nodes {
		awaited := s.State.AwaitedAt(listed.Node().Name)
		// The snapshot may have replaced the node's entry since it was listed.
		node, err := c.profile.SnapshotSharedLister().NodeInfos().Get(listed.Node().Name)
		if err != nil || len(awaited) == 0 {
			continue
		}
		counted := sets.New(c.pod.UID)
		for _, assumed := range node.GetPods() {
			counted.Insert(assumed.GetPod().UID)
		}
		for _, other := range awaited {
			if counted.Has(other.Pod.UID) || s.wouldFollow(c, other.Pod) {
				continue
			}
			// The API server has validated the selectors, which is all that can fail.
			info, _ := framework.NewPodInfo(other.Pod)
			if status := visit(info, node); !status.IsSuccess() {
				return status
			}
		}
	}
	return nil
}

// wouldFollow reports whether a waiting pod would go wherever this one does, and so
// must not hold it back: peers would otherwise pin each other to a target that cannot grow.
func (s *Scheduler) wouldFollow(c *cycle, other *corev1.Pod) bool {
	if c.assembling {
		return c.key.Has(other)
	}
	return len(c.rules.Together) > 0 && s.State.HasFailed(cache.MetaObjectToName(other))
}
