package election

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// constraints are the fields of a pod's spec that choose a node.
type constraints struct {
	NodeSelector              map[string]string                 `json:"nodeSelector,omitempty"`
	Affinity                  *corev1.Affinity                  `json:"affinity,omitempty"`
	Tolerations               []corev1.Toleration               `json:"tolerations,omitempty"`
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
}

func constraintsOf(spec *corev1.PodSpec) constraints {
	return constraints{spec.NodeSelector, spec.Affinity, spec.Tolerations, spec.TopologySpreadConstraints}
}

func (c constraints) applyTo(spec *corev1.PodSpec) {
	spec.NodeSelector, spec.Affinity, spec.Tolerations, spec.TopologySpreadConstraints =
		c.NodeSelector, c.Affinity, c.Tolerations, c.TopologySpreadConstraints
}

// and returns c with whatever other adds to it.
func (c constraints) and(other constraints) constraints {
	sum := constraints{
		Affinity:                  c.Affinity,
		Tolerations:               slices.Concat(c.Tolerations, except(other.Tolerations, c.Tolerations, sameToleration)),
		TopologySpreadConstraints: slices.Concat(c.TopologySpreadConstraints, except(other.TopologySpreadConstraints, c.TopologySpreadConstraints, sameSpread)),
	}
	if !equality.Semantic.DeepEqual(c.Affinity, other.Affinity) {
		sum.Affinity = affinity.And(c.Affinity, other.Affinity)
	}
	if len(c.NodeSelector)+len(other.NodeSelector) > 0 {
		sum.NodeSelector = map[string]string{}
		maps.Copy(sum.NodeSelector, c.NodeSelector)
		maps.Copy(sum.NodeSelector, other.NodeSelector)
	}
	return sum
}

// without returns what c has beyond other. The API server rewrites the selectors
// in affinity and spreading (matchLabelKeys), so those are not compared in full.
func (c constraints) without(other constraints) constraints {
	rest := constraints{
		NodeSelector:              maps.Clone(c.NodeSelector),
		Tolerations:               except(c.Tolerations, other.Tolerations, sameToleration),
		TopologySpreadConstraints: except(c.TopologySpreadConstraints, other.TopologySpreadConstraints, sameSpread),
	}
	maps.DeleteFunc(rest.NodeSelector, func(key, value string) bool {
		theirs, ok := other.NodeSelector[key]
		return ok && theirs == value
	})
	if c.Affinity == nil || other.Affinity == nil {
		rest.Affinity = c.Affinity
		return rest
	}
	added := corev1.Affinity{
		NodeAffinity: nodeRulesBeyond(c.Affinity.NodeAffinity, other.Affinity.NodeAffinity),
		PodAffinity:  podRulesBeyond(c.Affinity.PodAffinity, other.Affinity.PodAffinity),
		PodAntiAffinity: (*corev1.PodAntiAffinity)(podRulesBeyond(
			(*corev1.PodAffinity)(c.Affinity.PodAntiAffinity), (*corev1.PodAffinity)(other.Affinity.PodAntiAffinity))),
	}
	if added != (corev1.Affinity{}) {
		rest.Affinity = &added
	}
	return rest
}

// onProxy returns the constraints that a proxy pod carries.
func (r record) onProxy() constraints {
	// Kubernetes taints a virtual node when Outrigger is down, which says nothing
	// of the target. The patience that the user meant for a dead node goes to
	// the taint that does. These come first because the first match counts.
	tolerations := []corev1.Toleration{
		{Key: v1alpha1.VirtualNodeTaintKey, Value: v1alpha1.VirtualNodeTaintValue, Operator: corev1.TolerationOpEqual, Effect: corev1.TaintEffectNoSchedule},
		{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists},
		{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists},
		{Key: corev1.TaintNodeNetworkUnavailable, Operator: corev1.TolerationOpExists},
	}
	stated := slices.Concat(r.Cluster.Tolerations, r.Node.Tolerations)
	patience := FindToleration(stated, v1alpha1.UnreachableTaintKey)
	if patience == nil {
		patience = FindToleration(stated, corev1.TaintNodeUnreachable)
	}
	if patience != nil {
		tolerations = append(tolerations, corev1.Toleration{
			Key: v1alpha1.UnreachableTaintKey, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: patience.TolerationSeconds,
		})
	}
	// One with a time says how long the pod may stay on a tainted node, and its node is the virtual one too.
	for _, toleration := range r.Node.Tolerations {
		own := toleration.Key == v1alpha1.UnreachableTaintKey || strings.HasPrefix(toleration.Key, "node.kubernetes.io/")
		if toleration.TolerationSeconds != nil && toleration.Key != "" && !own && FindToleration(r.Cluster.Tolerations, toleration.Key) == nil {
			tolerations = append(tolerations, toleration)
		}
	}
	ours := constraints{NodeSelector: map[string]string{v1alpha1.VirtualNodeLabel: "true"}, Tolerations: tolerations}
	return ours.and(r.Cluster).and(r.Hosts)
}

// FindToleration returns the toleration that counts for a NoExecute taint, or nil.
func FindToleration(tolerations []corev1.Toleration, key string) *corev1.Toleration {
	taint := &corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute}
	for i := range tolerations {
		if tolerations[i].ToleratesTaint(logr.Discard(), taint, false) {
			return &tolerations[i]
		}
	}
	return nil
}

func except[T any](items, others []T, same func(a, b T) bool) []T {
	var rest []T
	for _, item := range items {
		if !slices.ContainsFunc(others, func(other T) bool { return same(item, other) }) {
			rest = append(rest, item)
		}
	}
	return rest
}

func equal[T any](a, b T) bool {
	return equality.Semantic.DeepEqual(a, b)
}

// sameToleration is equal without reflection. Each scheduling cycle compares all pairs of a pod's.
func sameToleration(a, b corev1.Toleration) bool {
	return a.MatchToleration(&b) && ptr.Equal(a.TolerationSeconds, b.TolerationSeconds)
}

func sameSpread(a, b corev1.TopologySpreadConstraint) bool {
	return a.TopologyKey == b.TopologyKey && a.WhenUnsatisfiable == b.WhenUnsatisfiable
}
