package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/state"
)

// outside is the tier of a pod that is in none.
const outside = -1

// ladder is the tiers of a policy of either kind.
type ladder struct {
	tiers    []v1alpha1.Tier
	required bool
	// These have an item for each tier.
	targets []labels.Selector
	caps    []caps
	// matches holds a match for each virtual node, as a selector may be large.
	matches *sync.Map
}

// match says which tiers choose a node with these labels.
type match struct {
	labels labels.Set
	tiers  []bool
}

// parseLadder returns a whole ladder even if it returns an error.
func parseLadder(strategy v1alpha1.PlacementStrategy, tiers []v1alpha1.Tier) (ladder, error) {
	l := ladder{tiers: tiers, required: strategy == v1alpha1.StrategyRequired, matches: &sync.Map{}}
	var problems []error
	for i, tier := range tiers {
		field := fmt.Sprintf("spec.tiers[%d].", i)
		targets, err := metav1.LabelSelectorAsSelector(cmp.Or(tier.TargetSelector, &metav1.LabelSelector{}))
		if err != nil {
			targets = labels.Nothing()
		}
		_, labelsErr := labels.ValidatedSelectorFromSet(tier.NodeSelector)
		limits, capsErr := parseCaps(tier.MaxPods, tier.MaxResources)
		l.targets, l.caps = append(l.targets, targets), append(l.caps, limits)
		problems = append(problems, inField(field+"targetSelector", err), inField(field+"nodeSelector", labelsErr), inField(field+"maxResources", capsErr))
	}
	return l, errors.Join(problems...)
}

// inField passes on nil.
func inField(field string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", field, err)
}

// parseSelector falls back on the matchLabels of a malformed one, which then still holds
// back what it seems to be for. That must not run where the policy's author meant to forbid.
func parseSelector(field string, selector *metav1.LabelSelector) (labels.Selector, error) {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		parsed = labels.SelectorFromValidatedSet(selector.MatchLabels)
	}
	return parsed, inField(field, err)
}

// choose reports, for each tier, whether its targetSelector chooses a node.
func (l *ladder) choose(name string, node labels.Set) []bool {
	if known, ok := l.matches.Load(name); ok && maps.Equal(known.(match).labels, node) {
		return known.(match).tiers
	}
	tiers := make([]bool, len(l.tiers))
	for i, selector := range l.targets {
		tiers[i] = selector.Matches(node)
	}
	l.matches.Store(name, match{node, tiers})
	return tiers
}

// targetsOf returns the nodes of each tier, and those that are in none.
func (l *ladder) targetsOf(nodes Nodes) (byTier []sets.Set[string], rest sets.Set[string]) {
	byTier, rest = make([]sets.Set[string], len(l.tiers)), sets.KeySet(nodes)
	for i := range byTier {
		byTier[i] = sets.New[string]()
	}
	for name, node := range nodes {
		for i, chosen := range l.choose(name, node) {
			if chosen {
				byTier[i].Insert(name)
				rest.Delete(name)
			}
		}
	}
	return byTier, rest
}

// emptyTiers names those that match no target.
func (l *ladder) emptyTiers(nodes Nodes) (empty []string) {
	byTier, _ := l.targetsOf(nodes)
	for i, targets := range byTier {
		if len(targets) == 0 {
			empty = append(empty, l.tiers[i].Name)
		}
	}
	return empty
}

// tierNamed returns the tier in which a place counts that was chosen under a tier's name. A pod that
// was placed before the policy was made or edited counts in the first tier that it is known to suit.
func (l *ladder) tierNamed(name string, place placement.Place, nodes Nodes) int {
	named := slices.IndexFunc(l.tiers, func(tier v1alpha1.Tier) bool { return tier.Name == name })
	node := nodes[place.Node]
	switch {
	case place.Node == "":
		return outside
	case node == nil:
		return named // Its virtual node is about to come back.
	}
	chosen := l.choose(place.Node, node)
	if named != outside && chosen[named] {
		return named
	}
	for i, tier := range l.tiers {
		if chosen[i] && (len(tier.NodeSelector) == 0 || labels.SelectorFromValidatedSet(tier.NodeSelector).Matches(place.NodeLabels())) {
			return i
		}
	}
	return outside
}

// census counts the other pods that are counted together.
type census struct {
	// used includes pods that are stopping, which still take up a cap. The rest
	// does not: they are about to leave the proportion.
	used    []usage
	staying []int
	total   int
}

func (l *ladder) newCensus() census {
	return census{used: make([]usage, len(l.tiers)), staying: make([]int, len(l.tiers))}
}

// count adds pods whose claim is in one tier, and whose offer is in the same or another.
func (l *ladder) count(c *census, claimed, offered int, takes corev1.ResourceList, staying int) {
	for _, i := range slices.Compact([]int{claimed, offered}) {
		if i != outside {
			c.used[i], c.staying[i] = l.caps[i].plus(c.used[i], takes), c.staying[i]+staying
		}
	}
	c.total += staying
}

// rung is a tier as it is for some pods.
type rung struct {
	placement.Tier
	name string
	// exceeds is the cap that they would be over there, or nil. hasShare says that the tier has all the pods that it is due.
	exceeds  *limit
	hasShare bool
}

// climb returns the tiers in the order in which pods try them, and the nodes that are in none. Pods that join
// a running group have only one place to go, and so no share holds them back.
func (l *ladder) climb(pods []*corev1.Pod, joins bool, others census, nodes Nodes) (rungs []rung, rest sets.Set[string]) {
	var shares []int
	if l.keepsProportion() && !joins {
		shares = l.shares(others.total+len(pods), state.Takes(pods[0]))
	}
	takes := state.TakenBy(pods)
	byTier, rest := l.targetsOf(nodes)
	for _, i := range l.inTurn(others.staying) {
		spec := &l.tiers[i]
		r := rung{name: spec.Name, exceeds: l.caps[i].exceeded(others.used[i], takes), hasShare: shares != nil && others.staying[i] >= shares[i]}
		r.Tier = placement.Tier{
			NodeSelector: labels.Set(spec.NodeSelector).String(), Targets: byTier[i], Wait: spec.WhenFull == v1alpha1.WhenFullWait, Counted: r.exceeds != nil || shares != nil,
			Weighted: l.weighted(),
		}
		rungs = append(rungs, r)
	}
	return rungs, rest
}

// withWaitOrder says where a pod waits when nothing has room. Those that ask to be
// waited for come first. In an order of tiers, the others are passed over until
// none is left, so the last is waited for first.
func (l *ladder) withWaitOrder(tiers []placement.Tier) []placement.Tier {
	for i, tier := range tiers {
		if tiers[i].WaitOrder = i; !tier.Wait && !l.weighted() {
			tiers[i].WaitOrder = 2*len(tiers) - 1 - i
		}
	}
	return tiers
}
