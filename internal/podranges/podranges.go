// Package podranges keeps the ranges in which a cluster's pods have had addresses. Two clusters whose
// ranges overlap cannot be on one flat network.
package podranges

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/names"
)

// maxRanges is the bound of the schemas that store them.
const maxRanges = 32

// Ranges are in order, and no two overlap. They are never modified.
type Ranges []netip.Prefix

// Parse leaves out what is no CIDR.
func Parse(cidrs []string) (r Ranges) {
	for _, cidr := range cidrs {
		if prefix, err := netip.ParsePrefix(cidr); err == nil {
			r = r.With(prefix.Masked())
		}
	}
	return r
}

// Strings returns the ranges as CIDRs.
func (r Ranges) Strings() (cidrs []string) {
	for _, prefix := range r {
		cidrs = append(cidrs, prefix.String())
	}
	return cidrs
}

// OfPod returns the usual share of one node around each address of a pod, which may be nil. Many network plugins
// write no range on their nodes. An address near the node's own comes from a subnet that clusters can share, and tells nothing.
func OfPod(pod *corev1.Pod) (r Ranges) {
	if pod == nil || pod.Spec.HostNetwork || strings.HasPrefix(pod.Spec.NodeName, names.VirtualNodePrefix) {
		return nil
	}
	const share, subnet = 24, 16
	host, _ := netip.ParseAddr(pod.Status.HostIP)
	for _, ip := range pod.Status.PodIPs {
		// IPv6 ranges are unique as a rule.
		if address, _ := netip.ParseAddr(ip.IP); address.Is4() && host.Is4() && !netip.PrefixFrom(host, subnet).Contains(address) {
			r = append(r, netip.PrefixFrom(address, share).Masked())
		}
	}
	return r
}

// Cover reports whether every address of the others is in one of the ranges.
func (r Ranges) Cover(others Ranges) bool {
	return !slices.ContainsFunc(others, func(other netip.Prefix) bool {
		return !slices.ContainsFunc(r, func(prefix netip.Prefix) bool { return prefix.Bits() <= other.Bits() && prefix.Contains(other.Addr()) })
	})
}

// With returns ranges that cover some more. Of too many, the two nearest become one.
func (r Ranges) With(more ...netip.Prefix) Ranges {
	for _, prefix := range more {
		if r.Cover(Ranges{prefix}) {
			continue
		}
		r = append(slices.DeleteFunc(slices.Clone(r), prefix.Overlaps), prefix)
		if slices.SortFunc(r, netip.Prefix.Compare); len(r) > maxRanges {
			r = r.With(r.narrowestUnion())
		}
	}
	return r
}

func (r Ranges) narrowestUnion() (narrowest netip.Prefix) {
	for i, prefix := range r[:len(r)-1] {
		for bits := prefix.Bits(); bits > narrowest.Bits(); bits-- {
			if union := netip.PrefixFrom(prefix.Addr(), bits).Masked(); union.Contains(r[i+1].Addr()) {
				narrowest = union
			}
		}
	}
	return narrowest
}

// Overlap returns a range of addresses that are in both, if there is any.
func (r Ranges) Overlap(others Ranges) (shared netip.Prefix, found bool) {
	for len(r) > 0 && len(others) > 0 {
		switch a, b := r[0], others[0]; {
		case a.Overlaps(b) && a.Bits() > b.Bits():
			return a, true
		case a.Overlaps(b):
			return b, true
		case a.Compare(b) < 0:
			r = r[1:]
		default:
			others = others[1:]
		}
	}
	return shared, false
}
