package placement

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

// Place is where a pod is sent: a target and, under a policy, a tier. Claims store
// it, so its fields must keep their meaning. The zero value is nowhere.
type Place struct {
	// Node is the target's virtual node.
	Node string `json:"node"`
	// Tier is the name of a tier, or "" outside any.
	Tier string `json:"tier,omitempty"`
	// ClusterTier is the same for the ClusterPlacementPolicy of the pod's namespace.
	ClusterTier string `json:"clusterTier,omitempty"`
	// NodeSelector is what those tiers add to the pod's own, as "key=value,...".
	NodeSelector string `json:"nodeSelector,omitempty"`
	// Pool keeps the pod to the model of GPU and the price that it was placed by, as "key=value,key!=value,...".
	Pool string `json:"pool,omitempty"`
}

// NodeLabels returns the place's node selector.
func (p Place) NodeLabels() labels.Set {
	// It was made from valid labels.
	set, _ := labels.ConvertSelectorToLabelsMap(p.NodeSelector)
	return set
}

// Nodes are the real nodes behind a place. What is learnt of them holds under any tier's name.
type Nodes struct {
	// Behind is the target's virtual node.
	Behind, Selector, Pool string
}

// Nodes returns the real nodes behind the place.
func (p Place) Nodes() Nodes {
	return Nodes{p.Node, p.NodeSelector, p.Pool}
}

// Tier is a set of targets that a pod tries before those of the next. The targets that are in
// none of a policy's tiers make up a last one, with no name.
type Tier struct {
	// Policy is the PlacementPolicy that has the tier.
	Policy string
	// Name, ClusterTier and NodeSelector are those of each Place in the tier.
	Name, ClusterTier, NodeSelector string
	// Targets are the virtual nodes. Nil is all of them.
	Targets sets.Set[string]
	// Wait gives these targets' autoscalers their time before later tiers count.
	Wait bool
	// Alongside is how many of the next tiers are waited for with this one, so that room in them ends the wait.
	Alongside int
	// Closed is why the pod may not go there now, such as a cap.
	Closed reason.Reason
	// Counted is set if a cap or a share has a say in that, which other pods can change.
	Counted bool
	// Weighted says that its place among the tiers is only its turn in a proportion.
	Weighted bool
	// WaitOrder orders the tiers for a pod that has to wait somewhere, the lowest first.
	WaitOrder int
}

func (t *Tier) placeIn(node string) (Place, bool) {
	return Place{Node: node, Tier: t.Name, ClusterTier: t.ClusterTier, NodeSelector: t.NodeSelector}, t.Targets == nil || t.Targets.Has(node)
}

// orAnywhere returns the tiers, or one with every target for a pod that has no policy.
func orAnywhere(tiers []Tier) []Tier {
	if tiers == nil {
		return []Tier{{}}
	}
	return tiers
}
