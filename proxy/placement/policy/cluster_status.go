package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// reach is the enabled namespaces that a ClusterPlacementPolicy applies to.
type reach struct {
	namespaces int32
	// waiting says why each of their pods does that has no candidate.
	waiting []*reason.Explanation
	// overridden says, for each one that has another policy's tiers, whose.
	overridden []string
}

// status reads each cap's use.
func (p *platform) status(c *clusterPolicy, conditions []metav1.Condition, r *reach) v1alpha1.ClusterPlacementPolicyStatus {
	status := v1alpha1.ClusterPlacementPolicyStatus{Namespaces: r.namespaces, Conditions: slices.Clone(conditions)}
	behind := map[reason.Cap]int32{}
	for _, explanation := range r.waiting {
		holding := sets.New[reason.Cap]()
		for _, answer := range explanation.Answers {
			if answer.Name == c.Name && answer.Cap != (reason.Cap{}) && !holding.Has(answer.Cap) {
				holding.Insert(answer.Cap)
				behind[answer.Cap]++
			}
		}
		status.Waiting += int32(min(1, len(holding)))
	}

	var summary []string
	show := func(tier string, limits caps, used usage) {
		for i, l := range limits {
			taken := used.of(i)
			taken.Format = l.max.Format
			status.Caps = append(status.Caps, v1alpha1.CapStatus{
				Tier: tier, Resource: l.resource, Max: l.max.DeepCopy(), Used: taken, Waiting: behind[reason.Cap{Tier: tier, Resource: string(l.resource)}],
			})
			summary = append(summary, fmt.Sprintf("%s=%s/%s", strings.TrimPrefix(tier+":"+string(l.resource), ":"), &taken, &l.max))
		}
	}
	admitted := c.admitted(p.nodes())
	show("", c.total, p.usedOf(c, nil))
	for i, used := range p.censusOf(c, nil, admitted).used {
		show(c.tiers[i].Name, c.caps[i], used)
	}
	status.Summary = text.Truncate(strings.Join(summary, " "), text.MaxMessage)
	meta.SetStatusCondition(&status.Conditions, c.readiness(r, admitted, p.doubtfulCap(c)))
	return status
}

// doubtfulCap describes a cap whose resource seems to be misspelt, or returns "".
func (p *platform) doubtfulCap(c *clusterPolicy) string {
	var taken corev1.ResourceList
	for _, tally := range p.tallies(scope{policy: c}, nil) {
		taken = quota.Add(taken, tally.Takes)
	}
	var capped []corev1.ResourceName
	for _, l := range slices.Concat(append(slices.Clip(c.caps), c.total)...) {
		capped = append(capped, l.counts)
	}
	return cmp.Or(doubtAbout(capped, taken, "cap"), doubtfulMaxPrice(&c.Spec.PriceLimits, taken))
}

func (c *clusterPolicy) readiness(r *reach, admitted Nodes, doubt string) metav1.Condition {
	switch {
	case c.problem != nil:
		return notReady(c, "Malformed", wordsOf(c.problem))
	case r.namespaces == 0:
		return ready(c, "NoNamespace", "it applies to no enabled namespace")
	case doubt != "":
		return ready(c, "UnusedCap", doubt)
	case len(r.overridden) > 0:
		whose := strings.Join(slices.Sorted(slices.Values(r.overridden)), ", ")
		return ready(c, "TiersOverridden", text.Truncate("only its maxResources hold where a policy with an earlier name gives the tiers: "+whose, text.MaxMessage))
	default:
		return applied(c, c.emptyTiers(admitted))
	}
}
