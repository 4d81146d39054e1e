package topology

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// ClusterLabels answer, for one target as a whole, a pod's requirements on some labels.
type ClusterLabels struct {
	// Target is the value of the label outrigger.dev/target.
	Target string
	Values map[string]v1alpha1.LabelValue
	// Lacks are other targets' cluster labels that neither this one nor its nodes have.
	Lacks []string
}

// ClusterKeys returns the keys of all the targets' cluster labels.
func ClusterKeys(targets []Target) []string {
	keys := sets.New[string]()
	for i := range targets {
		for key := range targets[i].Cluster {
			keys.Insert(key)
		}
	}
	return sets.List(keys)
}

// ClusterLabels takes the ClusterKeys of the fleet.
func (t *Target) ClusterLabels(keys []string) ClusterLabels {
	return ClusterLabels{Target: t.Virtual[v1alpha1.TargetLabel], Values: t.Cluster, Lacks: slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		_, has := t.Cluster[key]
		return has || t.OnNodes(key) || t.Summary == nil // Until it is reached, nothing shows what its nodes lack.
	})}
}

// OnlyOwn returns the labels of the Target that a pod's own selector finds nowhere.
func (t *Target) OnlyOwn() map[string]string {
	own := maps.Clone(t.Own)
	maps.DeleteFunc(own, func(key, _ string) bool { _, ofCluster := t.Cluster[key]; return ofCluster || t.OnNodes(key) })
	return own
}

// Judge reports whether a requirement is about the target as a whole, and if so whether it is met.
func (c *ClusterLabels) Judge(requirement *labels.Requirement) (decided, met bool) {
	key := requirement.Key()
	if value, has := c.Values[key]; has {
		return true, requirement.Matches(labels.Set{key: string(value)})
	}
	if key == v1alpha1.TargetLabel && c.Target != "" {
		return true, requirement.Matches(labels.Set{key: c.Target})
	}
	return slices.Contains(c.Lacks, key), requirement.Matches(labels.Set{})
}

// LeaveOut removes what the target as a whole meets from a spec that the caller owns.
func (c *ClusterLabels) LeaveOut(spec *corev1.PodSpec) {
	judge := func(expression corev1.NodeSelectorRequirement) (decided, met bool) {
		requirement, err := affinity.Requirement(expression)
		if err != nil {
			return false, false
		}
		return c.Judge(requirement)
	}
	holds := func(expression corev1.NodeSelectorRequirement) bool {
		decided, met := judge(expression)
		return decided && met
	}
	maps.DeleteFunc(spec.NodeSelector, func(key, value string) bool {
		return holds(corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
	})
	required := affinity.RequiredNodes(spec)
	if required == nil {
		return
	}
	var left []corev1.NodeSelectorTerm
	for _, term := range required.NodeSelectorTerms {
		rest := corev1.NodeSelectorTerm{MatchExpressions: slices.DeleteFunc(slices.Clone(term.MatchExpressions), holds), MatchFields: term.MatchFields}
		if affinity.Empty(rest) && !affinity.Empty(term) {
			spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = nil // One alternative asks for nothing more.
			return
		}
		if !slices.ContainsFunc(rest.MatchExpressions, func(expression corev1.NodeSelectorRequirement) bool { decided, _ := judge(expression); return decided }) {
			left = append(left, rest)
		}
	}
	if left != nil {
		required.NodeSelectorTerms = left
	}
}

// TellsClustersApart reports whether a label has one value in each target that has it, and is of use to choose among them.
func TellsClustersApart(key string, targets []Target) bool {
	values := sets.New[string]()
	for i := range targets {
		if _, ofCluster := targets[i].Cluster[key]; ofCluster || targets[i].Own.Has(key) || key == v1alpha1.TargetLabel {
			return true
		}
	}
	for i := range targets {
		if targets[i].Summary != nil && slices.Contains(targets[i].Summary.OmittedLabels, key) || targets[i].valuesOnNodes(key).Len() > 1 {
			return false
		}
		if targets[i].Shows(key) {
			values.Insert(targets[i].Virtual[key])
		}
	}
	return values.Len() > 1
}

// Shows reports whether the virtual node has a label with a value of the target's, and not one that only stands in for those of its nodes.
func (t *Target) Shows(key string) bool {
	return t.Virtual.Has(key) && t.Virtual[key] != t.Virtual[corev1.LabelHostname]
}

func (t *Target) valuesOnNodes(key string) sets.Set[string] {
	values := sets.New[string]()
	note := func(pool *v1alpha1.NodeShape) {
		if value, has := pool.Labels[key]; has {
			values.Insert(value)
		}
	}
	for i := range t.Declared {
		note(&t.Declared[i].NodeShape)
	}
	for i := range ptr.Deref(t.Summary, v1alpha1.ClusterSummaryStatus{}).Pools {
		note(&t.Summary.Pools[i].NodeShape)
	}
	return values
}
