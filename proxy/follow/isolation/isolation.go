// Package isolation decides what a NetworkPolicy becomes in a target, so that it selects only its source's
// delegates, and lets in no more than the original.
package isolation

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Terms are what a copy depends on, besides its original.
type Terms struct {
	// Marks are the labels that every selected delegate has, the source's ID among them.
	Marks labels.Set
	// Delegates are the labels of those that the original selects.
	Delegates []labels.Set
	// Patched are the labels that the Target gives to every delegate, whatever its proxy pod has.
	Patched labels.Set
	// Own are the target's other policies in the namespace.
	Own []*networkingv1.NetworkPolicy
	// Namespaces are the source's. A selector is resolved against them, as the target's have other labels.
	Namespaces []*corev1.Namespace
}

// Plan is what to copy.
type Plan struct {
	// Copy isolates every delegate that the original would.
	Copy networkingv1.NetworkPolicySpec
	// Yields are the directions in which it allows nothing, because policies add up.
	Yields []Yield
	// NamesPods is set if a rule has a peer that is a pod, which in the target can only be a delegate there.
	NamesPods bool
}

// Yield is a direction in which one of the target's own policies selects a delegate.
type Yield struct {
	Direction networkingv1.PolicyType
	// To is the name of that policy, or of the first of several.
	To string
	// Rest has the original's rules for the delegates that none of them selects. It is nil if there are none.
	Rest *networkingv1.NetworkPolicySpec
}

// Of plans the copy of a policy.
func Of(original *networkingv1.NetworkPolicy, terms Terms) Plan {
	plan := Plan{Copy: networkingv1.NetworkPolicySpec{PodSelector: *copies.Narrowed(&original.Spec.PodSelector, terms.Marks), PolicyTypes: original.Spec.PolicyTypes}}
	for _, direction := range original.Spec.PolicyTypes {
		var rules []rule
		for _, r := range rulesOf(original, direction) {
			rules = append(rules, terms.translate(r, direction)...)
			plan.NamesPods = plan.NamesPods || slices.ContainsFunc(r.peers, func(peer networkingv1.NetworkPolicyPeer) bool {
				return peer.IPBlock == nil && (direction == networkingv1.PolicyTypeIngress || !terms.leadsOnlyToDNS(peer, r.ports))
			})
		}
		own := selecting(terms.Own, direction, terms.Delegates...)
		if len(own) == 0 || len(rules) == 0 {
			setRules(&plan.Copy, direction, rules)
			continue
		}
		yield := Yield{Direction: direction, To: own[0].Name}
		if selector := sparing(plan.Copy.PodSelector, own, terms.Delegates); selector != nil {
			yield.Rest = &networkingv1.NetworkPolicySpec{PodSelector: *selector, PolicyTypes: []networkingv1.PolicyType{direction}}
			setRules(yield.Rest, direction, rules)
		}
		plan.Yields = append(plan.Yields, yield)
	}
	return plan
}

// selecting returns the policies that isolate any of some pods in a direction, by name.
func selecting(policies []*networkingv1.NetworkPolicy, direction networkingv1.PolicyType, pods ...labels.Set) []*networkingv1.NetworkPolicy {
	found := slices.DeleteFunc(slices.Clone(policies), func(policy *networkingv1.NetworkPolicy) bool {
		return !slices.Contains(policy.Spec.PolicyTypes, direction) || count(&policy.Spec.PodSelector, pods) == 0
	})
	slices.SortFunc(found, func(a, b *networkingv1.NetworkPolicy) int { return cmp.Compare(a.Name, b.Name) })
	return found
}

func count(selector *metav1.LabelSelector, pods []labels.Set) (selected int) {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	for _, pod := range pods {
		if err == nil && parsed.Matches(pod) {
			selected++
		}
	}
	return selected
}

var opposites = map[metav1.LabelSelectorOperator]metav1.LabelSelectorOperator{
	metav1.LabelSelectorOpIn: metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpNotIn: metav1.LabelSelectorOpIn,
	metav1.LabelSelectorOpExists: metav1.LabelSelectorOpDoesNotExist, metav1.LabelSelectorOpDoesNotExist: metav1.LabelSelectorOpExists,
}

// sparing narrows a selector until it has no pod in common with some policies, or returns nil if that leaves none of the
// delegates. A selector cannot say "or", so of each policy it denies the one requirement that keeps the most.
func sparing(selector metav1.LabelSelector, own []*networkingv1.NetworkPolicy, delegates []labels.Set) *metav1.LabelSelector {
	for _, policy := range own {
		best, most := selector, 0
		for _, requirement := range requirementsOf(&policy.Spec.PodSelector) {
			requirement.Operator = opposites[requirement.Operator]
			narrowed := selector
			narrowed.MatchExpressions = append(slices.Clip(selector.MatchExpressions), requirement)
			if kept := count(&narrowed, delegates); kept > most {
				best, most = narrowed, kept
			}
		}
		if selector = best; most == 0 {
			return nil
		}
	}
	return &selector
}

// translate returns no rule for one that has lost all its peers, as that would allow everyone.
func (t Terms) translate(r rule, direction networkingv1.PolicyType) (translated []rule) {
	if len(r.peers) == 0 {
		return []rule{r}
	}
	kept, dns := rule{ports: r.ports}, rule{ports: dnsPortsIn(r.ports)}
	for _, peer := range r.peers {
		// A delegate's name server is the target's.
		if direction == networkingv1.PolicyTypeEgress && len(dns.ports) > 0 && t.choosesSystem(peer) {
			dns.peers = append(dns.peers, networkingv1.NetworkPolicyPeer{NamespaceSelector: named(metav1.NamespaceSystem), PodSelector: peer.PodSelector})
		}
		if slices.ContainsFunc(requirementsOf(peer.PodSelector), func(r metav1.LabelSelectorRequirement) bool { return t.Patched.Has(r.Key) }) {
			continue // It could not tell the pods that it names from the others.
		}
		if peer.IPBlock == nil {
			peer.PodSelector = copies.Narrowed(peer.PodSelector, labels.Set{v1alpha1.SourceIDLabel: t.Marks[v1alpha1.SourceIDLabel]})
		}
		if selector := peer.NamespaceSelector; len(requirementsOf(selector)) > 0 {
			names := t.namespacesOf(selector)
			if len(names) == 0 {
				continue
			}
			peer.NamespaceSelector = named(names...)
		}
		kept.peers = append(kept.peers, peer)
	}
	return slices.DeleteFunc([]rule{kept, dns}, func(r rule) bool { return len(r.peers) == 0 })
}

func (t Terms) namespacesOf(selector *metav1.LabelSelector) (names []string) {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	for _, namespace := range t.Namespaces {
		if err == nil && parsed.Matches(labels.Set(namespace.Labels)) {
			names = append(names, namespace.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (t Terms) choosesSystem(peer networkingv1.NetworkPolicyPeer) bool {
	return slices.Contains(t.namespacesOf(peer.NamespaceSelector), metav1.NamespaceSystem)
}

func (t Terms) leadsOnlyToDNS(peer networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) bool {
	return t.choosesSystem(peer) && len(ports) > 0 && len(dnsPortsIn(ports)) == len(ports)
}

func named(namespaces ...string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: namespaces}}}
}
