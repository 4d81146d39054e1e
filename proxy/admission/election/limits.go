package election

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/copies"
)

// All namespaces share one scheduling cycle, which goes over a pod's constraints for each pool of each
// target. These limits are for the constraints on a node, and again for those on a cluster.
const (
	maxTolerations = 128
	maxNodeTerms   = 128
	// maxPodTerms is low because the cycle of every other pod goes over them too.
	maxPodTerms    = 32
	maxExpressions = 256
	maxValues      = 4096
	// merged is how many times those limits a proxy pod's spec can hold: it has some of both kinds, and ours.
	merged = 3
)

const (
	maxContainers = 256
	maxVolumes    = 1024
	maxReferences = 1024
)

// amount is how many of something a pod has.
type amount struct {
	what         string
	count, limit int
}

func firstExcess(where string, slack int, amounts ...amount) error {
	for _, a := range amounts {
		if a.count > slack*a.limit {
			return fmt.Errorf("%s has %d %s, and the limit is %d: use fewer", where, a.count, a.what, a.limit)
		}
	}
	return nil
}

// checkParts refuses a pod with too many of what is not a constraint.
func checkParts(pod *corev1.Pod) error {
	return firstExcess("the pod", 1,
		amount{"containers", len(pod.Spec.InitContainers) + len(pod.Spec.Containers), maxContainers},
		amount{"volumes", len(pod.Spec.Volumes), maxVolumes},
		amount{"ConfigMaps, Secrets and other objects to copy", len(copies.ReferredToBy(pod)), maxReferences})
}

// checkAbsorbable comes before absorb, which takes the square of its input's size. A pod's author can
// write a record too.
func (r record) checkAbsorbable(spec *corev1.PodSpec) error {
	slack := 1
	if r.Profile != "" {
		slack = merged
	}
	return cmp.Or(r.check(), constraintsOf(spec).check("the pod", slack))
}

func (r record) check() error {
	var peers selectors
	peers.addLabels(r.Topology.Peers.Selector)
	return cmp.Or(r.Node.check("the pod", 1), r.Hosts.check("the pod", 1), r.Cluster.check("the pod's choice of a cluster", 1),
		firstExcess("the pod's topology.peers", 1, peers.amounts()...))
}

func (c constraints) check(where string, slack int) error {
	all := selectors{expressions: len(c.NodeSelector), podTerms: len(c.TopologySpreadConstraints)}
	for _, spread := range c.TopologySpreadConstraints {
		all.addLabels(spread.LabelSelector)
		all.expressions += len(spread.MatchLabelKeys)
	}
	if c.Affinity != nil {
		all.addNodeRules(c.Affinity.NodeAffinity)
		all.addPodRules(c.Affinity.PodAffinity)
		all.addPodRules((*corev1.PodAffinity)(c.Affinity.PodAntiAffinity))
	}
	return firstExcess(where, slack, append(all.amounts(), amount{"tolerations", len(c.Tolerations), maxTolerations})...)
}

// selectors adds up the sizes of some.
type selectors struct {
	nodeTerms, podTerms, expressions, values int
}

func (s *selectors) amounts() []amount {
	return []amount{
		{"terms of node affinity", s.nodeTerms, maxNodeTerms},
		{"terms of pod affinity, anti-affinity and topology spread", s.podTerms, maxPodTerms},
		{"labels and expressions in its selectors", s.expressions, maxExpressions},
		{"values in its selectors", s.values, maxValues},
	}
}

func (s *selectors) addNodeRules(rules *corev1.NodeAffinity) {
	if rules == nil {
		return
	}
	add := func(term corev1.NodeSelectorTerm) {
		s.nodeTerms++
		for _, list := range [][]corev1.NodeSelectorRequirement{term.MatchExpressions, term.MatchFields} {
			for _, expression := range list {
				s.expressions, s.values = s.expressions+1, s.values+len(expression.Values)
			}
		}
	}
	if required := rules.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		for _, term := range required.NodeSelectorTerms {
			add(term)
		}
	}
	for _, preferred := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
		add(preferred.Preference)
	}
}

func (s *selectors) addPodRules(rules *corev1.PodAffinity) {
	if rules == nil {
		return
	}
	add := func(term corev1.PodAffinityTerm) {
		s.podTerms++
		s.addLabels(term.LabelSelector)
		s.addLabels(term.NamespaceSelector)
		s.expressions, s.values = s.expressions+len(term.MatchLabelKeys)+len(term.MismatchLabelKeys), s.values+len(term.Namespaces)
	}
	for _, term := range rules.RequiredDuringSchedulingIgnoredDuringExecution {
		add(term)
	}
	for _, preferred := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
		add(preferred.PodAffinityTerm)
	}
}

func (s *selectors) addLabels(selector *metav1.LabelSelector) {
	if selector == nil {
		return
	}
	s.expressions += len(selector.MatchLabels) + len(selector.MatchExpressions)
	for _, expression := range selector.MatchExpressions {
		s.values += len(expression.Values)
	}
}
