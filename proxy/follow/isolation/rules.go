package isolation

import (
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// rule is one of either direction. With no peers it allows all, and likewise with no ports.
type rule struct {
	peers []networkingv1.NetworkPolicyPeer
	ports []networkingv1.NetworkPolicyPort
}

func rulesOf(policy *networkingv1.NetworkPolicy, direction networkingv1.PolicyType) (rules []rule) {
	if direction == networkingv1.PolicyTypeIngress {
		for _, r := range policy.Spec.Ingress {
			rules = append(rules, rule{r.From, r.Ports})
		}
		return rules
	}
	for _, r := range policy.Spec.Egress {
		rules = append(rules, rule{r.To, r.Ports})
	}
	return rules
}

func setRules(spec *networkingv1.NetworkPolicySpec, direction networkingv1.PolicyType, rules []rule) {
	for _, r := range rules {
		if direction == networkingv1.PolicyTypeIngress {
			spec.Ingress = append(spec.Ingress, networkingv1.NetworkPolicyIngressRule{From: r.peers, Ports: r.ports})
		} else {
			spec.Egress = append(spec.Egress, networkingv1.NetworkPolicyEgressRule{To: r.peers, Ports: r.ports})
		}
	}
}

// Wider returns one of a target's own policies that would allow a pod more than the originals do, or nil. The same
// words count as the same rule, so that a platform can have one policy in all its clusters.
func Wider(delegate labels.Set, originals, own []*networkingv1.NetworkPolicy) (*networkingv1.NetworkPolicy, networkingv1.PolicyType) {
	for _, direction := range []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress} {
		isolating := selecting(originals, direction, delegate)
		if len(isolating) == 0 {
			continue
		}
		var allowed []rule
		for _, original := range isolating {
			allowed = append(allowed, rulesOf(original, direction)...)
		}
		for _, policy := range selecting(own, direction, delegate) {
			if slices.ContainsFunc(rulesOf(policy, direction), func(r rule) bool { return !r.within(allowed) }) {
				return policy, direction
			}
		}
	}
	return nil, ""
}

// within reports whether each of the rule's peers is allowed each of its ports by one of some others.
func (r rule) within(allowed []rule) bool {
	for _, peer := range eachOrAll(r.peers) {
		for _, port := range eachOrAll(r.ports) {
			if !slices.ContainsFunc(allowed, func(other rule) bool {
				return covered(peer, other.peers, peerWithin) && covered(port, other.ports, portWithin)
			}) {
				return false
			}
		}
	}
	return true
}

// eachOrAll returns one nil for an empty list, which stands for everything.
func eachOrAll[T any](items []T) []*T {
	each := make([]*T, max(1, len(items)))
	for i := range items {
		each[i] = &items[i]
	}
	return each
}

func covered[T any](item *T, by []T, within func(narrow, wide T) bool) bool {
	return len(by) == 0 || item != nil && slices.ContainsFunc(by, func(wide T) bool { return within(*item, wide) })
}

func portWithin(narrow, wide networkingv1.NetworkPolicyPort) bool {
	switch {
	case ptr.Deref(narrow.Protocol, corev1.ProtocolTCP) != ptr.Deref(wide.Protocol, corev1.ProtocolTCP):
		return false
	case wide.Port == nil, narrow.Port == nil:
		return wide.Port == nil
	case wide.Port.Type == intstr.String, narrow.Port.Type == intstr.String:
		return *wide.Port == *narrow.Port
	default:
		return wide.Port.IntVal <= narrow.Port.IntVal && ptr.Deref(narrow.EndPort, narrow.Port.IntVal) <= ptr.Deref(wide.EndPort, wide.Port.IntVal)
	}
}

func dnsPortsIn(ports []networkingv1.NetworkPolicyPort) (dns []networkingv1.NetworkPolicyPort) {
	for _, protocol := range []corev1.Protocol{corev1.ProtocolUDP, corev1.ProtocolTCP} {
		if port := (networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: new(intstr.FromInt32(53))}); covered(&port, ports, portWithin) {
			dns = append(dns, port)
		}
	}
	return dns
}

func peerWithin(narrow, wide networkingv1.NetworkPolicyPeer) bool {
	if narrow.IPBlock != nil || wide.IPBlock != nil {
		return narrow.IPBlock != nil && wide.IPBlock != nil && blockWithin(narrow.IPBlock, wide.IPBlock)
	}
	// With no namespace selector, a peer is in the policy's own.
	anywhere := wide.NamespaceSelector != nil && len(requirementsOf(wide.NamespaceSelector)) == 0
	sameKind := (narrow.NamespaceSelector == nil) == (wide.NamespaceSelector == nil)
	return (anywhere || sameKind && selectorWithin(narrow.NamespaceSelector, wide.NamespaceSelector)) && selectorWithin(narrow.PodSelector, wide.PodSelector)
}

func selectorWithin(narrow, wide *metav1.LabelSelector) bool {
	required := requirementsOf(narrow)
	return !slices.ContainsFunc(requirementsOf(wide), func(r metav1.LabelSelectorRequirement) bool {
		return !slices.ContainsFunc(required, func(other metav1.LabelSelectorRequirement) bool { return equality.Semantic.DeepEqual(r, other) })
	})
}

func blockWithin(narrow, wide *networkingv1.IPBlock) bool {
	contains := func(outer, inner string) bool {
		a, _ := netip.ParsePrefix(outer) // One that is malformed overlaps nothing.
		b, _ := netip.ParsePrefix(inner)
		return a.Overlaps(b) && a.Bits() <= b.Bits()
	}
	return contains(wide.CIDR, narrow.CIDR) && !slices.ContainsFunc(wide.Except, func(hole string) bool {
		return (contains(hole, narrow.CIDR) || contains(narrow.CIDR, hole)) && !slices.ContainsFunc(narrow.Except, func(own string) bool { return contains(own, hole) })
	})
}

// requirementsOf takes nil for a selector that has none.
func requirementsOf(selector *metav1.LabelSelector) (all []metav1.LabelSelectorRequirement) {
	if selector == nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		all = append(all, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{selector.MatchLabels[key]}})
	}
	return append(all, selector.MatchExpressions...)
}
