package lab

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// simulation is the autoscaler's model of the scheduler. It knows resources, node selectors and
// affinity, taints, and required pod anti-affinity.
type simulation struct {
	bins []*bin
}

// bin is a node, with the pods that are on it or meant for it.
type bin struct {
	node *corev1.Node
	pods []*corev1.Pod
	free corev1.ResourceList
}

func newBin(node *corev1.Node) *bin {
	return &bin{node: node, free: node.Status.Allocatable.DeepCopy()}
}

func (b *bin) add(pod *corev1.Pod) {
	b.pods = append(b.pods, pod)
	for name, request := range requestsOf(pod) {
		if free, ok := b.free[name]; ok {
			free.Sub(request)
			b.free[name] = free
		}
	}
}

func newSimulation(nodes []*corev1.Node, pods []*corev1.Pod) *simulation {
	s := &simulation{}
	byName := map[string]*bin{}
	for _, node := range nodes {
		byName[node.Name] = newBin(node)
		s.bins = append(s.bins, byName[node.Name])
	}
	for _, pod := range pods {
		if b := byName[cmp.Or(pod.Spec.NodeName, pod.Status.NominatedNodeName)]; b != nil && !isFinished(pod) {
			b.add(pod)
		}
	}
	return s
}

func (s *simulation) sizeOf(pool Pool) int {
	size := 0
	for _, b := range s.bins {
		if b.node.Labels[PoolLabel] == pool.Shape.Pool {
			size++
		}
	}
	return size
}

func (s *simulation) firstFit(pod *corev1.Pod) *bin {
	for _, b := range s.bins {
		if s.misfit(pod, b) == "" {
			return b
		}
	}
	return nil
}

// misfit says why the pod does not fit, or returns "" if it does.
func (s *simulation) misfit(pod *corev1.Pod, b *bin) string {
	if b.node.Spec.Unschedulable {
		return "node(s) were unschedulable"
	}
	if matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(b.node); err != nil || !matches {
		return "node(s) didn't match Pod's node affinity/selector"
	}
	if slices.ContainsFunc(b.node.Spec.Taints, func(taint corev1.Taint) bool { return repels(taint, pod) }) {
		return "node(s) had untolerated taint(s)"
	}
	requests := requestsOf(pod)
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if request := requests[name]; !request.IsZero() && request.Cmp(b.free[name]) > 0 {
			return "Insufficient " + string(name)
		}
	}
	for _, other := range s.bins {
		for _, neighbour := range other.pods {
			if avoids(pod, b.node, neighbour, other.node) || avoids(neighbour, other.node, pod, b.node) {
				return "node(s) didn't match pod anti-affinity rules"
			}
		}
	}
	return ""
}

// repels ignores the taints of a node that is still starting, or it would be ordered twice.
func repels(taint corev1.Taint, pod *corev1.Pod) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && !isStartupTaint(taint) &&
		!slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.ToleratesTaint(klog.Background(), &taint, false)
		})
}

// avoids reports whether pod, if on node, forbids other to be on otherNode.
func avoids(pod *corev1.Pod, node *corev1.Node, other *corev1.Pod, otherNode *corev1.Node) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	terms := pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		domain, ok := node.Labels[term.TopologyKey]
		if !ok || domain != otherNode.Labels[term.TopologyKey] || !coversNamespace(term, pod.Namespace, other.Namespace) {
			return false
		}
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err == nil && selector.Matches(labels.Set(other.Labels))
	})
}

// coversNamespace takes any namespace selector to select all namespaces.
func coversNamespace(term corev1.PodAffinityTerm, own, other string) bool {
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		return own == other
	}
	return term.NamespaceSelector != nil || slices.Contains(term.Namespaces, other)
}

func requestsOf(pod *corev1.Pod) corev1.ResourceList {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return requests
}
