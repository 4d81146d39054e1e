package election

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/internal/exclusive"
	"outrigger.dev/outrigger/internal/names"
)

// ChooseHosts lets the spec of a proxy pod choose a cluster where it names virtual nodes. A
// controller that puts a pod beside another does so, with that pod's nodeName. A node of a target may
// have a name like a virtual node's, so isVirtual decides.
func ChooseHosts(pod *corev1.Pod, isVirtual func(node string) bool) error {
	saved, err := recordOf(pod)
	if err != nil {
		return err
	}
	hosts := saved.Node.naming(func(node string) bool { return strings.HasPrefix(node, names.VirtualNodePrefix) && isVirtual(node) })
	if chosen, stated := saved.Cluster.NodeSelector[corev1.LabelHostname]; stated && chosen != hosts.NodeSelector[corev1.LabelHostname] {
		hosts.NodeSelector = nil // The pod contradicts itself, and the target will say that it has no such node.
	}
	// A follower's controller has read this value from a virtual node, and checks that the pod still has it.
	if topology := exclusive.Of(pod); topology.Follows && labels.Set(saved.Node.NodeSelector).Has(topology.Key) {
		hosts.NodeSelector = labels.Merge(hosts.NodeSelector, labels.Set{topology.Key: saved.Node.NodeSelector[topology.Key]})
	}
	if !equal(hosts, saved.Hosts) {
		saved.Hosts = hosts
		saved.saveIn(pod)
		saved.onProxy().applyTo(&pod.Spec)
	}
	return nil
}

// naming returns the part of c that requires one of some nodes by name.
func (c constraints) naming(among func(node string) bool) (part constraints) {
	if host := c.NodeSelector[corev1.LabelHostname]; among(host) {
		part.NodeSelector = map[string]string{corev1.LabelHostname: host}
	}
	required := affinity.RequiredNodes(&corev1.PodSpec{Affinity: c.Affinity})
	if required == nil || len(required.NodeSelectorTerms) == 0 {
		return part
	}
	// Terms are alternatives, so only what all of them ask for is required.
	common := func(key string, of func(corev1.NodeSelectorTerm) []corev1.NodeSelectorRequirement) (found []corev1.NodeSelectorRequirement) {
		for _, r := range of(required.NodeSelectorTerms[0]) {
			lacks := func(term corev1.NodeSelectorTerm) bool {
				return !slices.ContainsFunc(of(term), func(other corev1.NodeSelectorRequirement) bool { return sameRequirement(r, other) })
			}
			if r.Key == key && r.Operator == corev1.NodeSelectorOpIn && !slices.ContainsFunc(required.NodeSelectorTerms, lacks) &&
				!slices.ContainsFunc(r.Values, func(node string) bool { return !among(node) }) {
				found = append(found, r)
			}
		}
		return found
	}
	term := corev1.NodeSelectorTerm{
		MatchExpressions: common(corev1.LabelHostname, func(t corev1.NodeSelectorTerm) []corev1.NodeSelectorRequirement { return t.MatchExpressions }),
		MatchFields:      common(metav1.ObjectNameField, func(t corev1.NodeSelectorTerm) []corev1.NodeSelectorRequirement { return t.MatchFields }),
	}
	if !affinity.Empty(term) {
		var spec corev1.PodSpec
		affinity.Require(&spec, term)
		part.Affinity = spec.Affinity
	}
	return part
}

// ForVirtualNodes returns a shallow copy of a proxy pod, with only the constraints that choose a virtual node. What a
// queue adds to a gated pod is for its node in a target, and a follower goes wherever its group does.
func ForVirtualNodes(pod *corev1.Pod) *corev1.Pod {
	shallow := *pod
	saved, err := recordOf(pod)
	if err != nil || saved.Profile == "" {
		return &shallow
	}
	ours := saved.onProxy()
	shallow.Spec.NodeSelector = ours.NodeSelector
	if topology := exclusive.Of(pod); topology.Follows && !labels.Set(saved.Cluster.NodeSelector).Has(topology.Key) {
		delete(ours.NodeSelector, topology.Key)
	}
	if pod.Spec.Affinity != nil {
		rules := *pod.Spec.Affinity
		rules.NodeAffinity = ptr.Deref(ours.Affinity, corev1.Affinity{}).NodeAffinity
		shallow.Spec.Affinity = &rules
	}
	return &shallow
}
