package lab

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// autoscaledAnnotation marks the nodes that the autoscaler made, and so may remove.
const autoscaledAnnotation = "lab.outrigger.dev/autoscaled"

// scaleInput is all that the autoscaler knows when it decides.
type scaleInput struct {
	now       time.Time
	minPodAge time.Duration
	region    string
	pools     []Pool
	// backedOff holds, for a pool that was out of stock, when it may be tried again.
	backedOff map[string]time.Time
	nodes     []*corev1.Node
	// ordered are the nodes that are on their way.
	ordered []*corev1.Node
	pods    []*corev1.Pod
	// firstSeen gives pods' ages more finely than their timestamps, which count whole seconds.
	firstSeen map[types.UID]time.Time
}

// scalePlan is what the autoscaler decides.
type scalePlan struct {
	additions []addition
	refusals  []refusal
	// unneeded names the autoscaler's own nodes that have no pod, and that none is waiting for.
	unneeded []string
}

// addition is one node to order, and the pods that it is for.
type addition struct {
	pool Pool
	// size is the pool's, with this node.
	size int
	pods []*corev1.Pod
}

// refusal is a pod that no pool can help.
type refusal struct {
	pod    *corev1.Pod
	reason string
}

// decide places each waiting pod on the first node that fits it, present or ordered, and failing
// that on a new node of the first pool that can help.
func decide(in scaleInput) scalePlan {
	var plan scalePlan
	cluster := newSimulation(slices.Concat(in.nodes, in.ordered), in.pods)
	added := map[*bin]int{} // the index in plan.additions

	for _, pod := range in.pods {
		if !isWaitingForNode(pod) {
			continue
		}
		b := cluster.firstFit(pod)
		if b == nil {
			if in.now.Sub(in.firstSeen[pod.UID]) < in.minPodAge {
				continue
			}
			pool, reason := in.choosePool(cluster, pod)
			if reason != "" {
				plan.refusals = append(plan.refusals, refusal{pod: pod, reason: reason})
				continue
			}
			b = in.emptyBin(cluster, pool)
			cluster.bins = append(cluster.bins, b)
			added[b] = len(plan.additions)
			plan.additions = append(plan.additions, addition{pool: pool, size: cluster.sizeOf(pool)})
		}
		b.add(pod)
		if i, ok := added[b]; ok {
			plan.additions[i].pods = append(plan.additions[i].pods, pod)
		}
	}

	for _, b := range cluster.bins[:len(in.nodes)] {
		if isAutoscaled(b.node) && !slices.ContainsFunc(b.pods, keepsNode) {
			plan.unneeded = append(plan.unneeded, b.node.Name)
		}
	}
	return plan
}

// choosePool returns the pool to grow for a pod, or why there is none, in Cluster Autoscaler's words.
func (in scaleInput) choosePool(cluster *simulation, pod *corev1.Pod) (Pool, string) {
	if len(in.pools) == 0 {
		return Pool{}, "no node group is defined"
	}
	counts := map[string]int{}
	for _, pool := range in.pools {
		switch misfit := cluster.misfit(pod, in.emptyBin(cluster, pool)); {
		case misfit != "":
			counts[misfit]++
		case cluster.sizeOf(pool) >= pool.Max:
			counts["max node group size reached"]++
		case in.now.Before(in.backedOff[pool.Shape.Pool]):
			counts["in backoff after failed scale-up"]++
		default:
			return pool, ""
		}
	}
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		reasons = append(reasons, fmt.Sprintf("%d %s", counts[reason], reason))
	}
	return Pool{}, strings.Join(reasons, ", ")
}

func (in scaleInput) emptyBin(cluster *simulation, pool Pool) *bin {
	return newBin(pool.Shape.node(fmt.Sprintf("template-%d", len(cluster.bins)), in.region))
}

// isWaitingForNode holds for a pod that its scheduler has given up on, and expects no room for.
func isWaitingForNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.Status.NominatedNodeName == "" && pod.DeletionTimestamp == nil &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable
		})
}

func isAutoscaled(node *corev1.Node) bool {
	_, ok := node.Annotations[autoscaledAnnotation]
	return ok
}

func isFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// keepsNode holds for a pod that makes its node worth having.
func keepsNode(pod *corev1.Pod) bool {
	return !isFinished(pod) && !slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == "DaemonSet"
	})
}
