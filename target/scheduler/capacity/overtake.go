package capacity

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/target/scheduler/preemption"
)

// longestBackoff is upstream's default, after which a pod that a node's coming has woken is tried.
const longestBackoff = 10 * time.Second

// overtakes returns why a new pod may not have a node that has just come, or "". It was bought for the pods that wait, and
// those may be behind this one in the queue. If they were then held back, the node for one of them would stand idle.
func (q *Quotas) overtakes(unit preemption.Unit, nodes []fwk.NodeInfo) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.noteNodes(nodes)
	uid := unit.Pods[0].UID
	if q.waiting[uid] != nil || len(q.waiting) == 0 || time.Since(q.nodeSeen) > longestBackoff {
		return ""
	}
	for _, w := range q.waiting {
		if w.held == "" && !w.reserved && w.triedAt.Before(q.nodeSeen) {
			q.waiting[uid] = q.describeWaiting(unit)
			defer delete(q.waiting, uid)
			return q.holdsAmong(isNotHeld)[uid]
		}
	}
	return ""
}

// noteNodes goes by the scheduler's snapshot, as an event handler of ours could be behind that.
func (q *Quotas) noteNodes(nodes []fwk.NodeInfo) {
	q.nodes = slices.Grow(q.nodes, max(0, len(nodes)-len(q.nodes)))[:len(nodes)]
	for i, info := range nodes {
		before, after := q.nodes[i], info.Node()
		if before != after && (before == nil || mayOfferMore(before, after)) {
			q.nodeSeen = time.Now()
		}
		q.nodes[i] = after
	}
}

func mayOfferMore(before, after *corev1.Node) bool {
	return before.UID != after.UID || len(after.Spec.Taints) < len(before.Spec.Taints) || !equality.Semantic.DeepEqual(before.Status.Allocatable, after.Status.Allocatable)
}
