package podranges

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOverlap(t *testing.T) {
	for _, c := range []struct{ a, b, want string }{
		{"10.244.0.0/24 10.244.1.0/24", "10.244.1.0/24", "10.244.1.0/24"},
		{"10.0.0.0/24 10.244.0.0/16", "10.1.0.0/24 10.244.7.0/24", "10.244.7.0/24"},
		{"10.244.0.0/24 10.244.2.0/24", "10.244.1.0/24 fd00::/64", ""},
		{"nonsense", "0.0.0.0/0", ""},
	} {
		if got, found := Parse(strings.Fields(c.a)).Overlap(Parse(strings.Fields(c.b))); found != (c.want != "") || found && got.String() != c.want {
			t.Errorf("%s and %s share %v, want %q", c.a, c.b, got, c.want)
		}
	}
}

func TestManyRangesStayInTheirBlockAndLoseNoAddress(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var ranges, all Ranges
	for range 2000 {
		next := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(4 + random.IntN(4)), byte(random.IntN(256)), 0}), 24)
		ranges, all = ranges.With(next), append(all, next)
		if len(ranges) > maxRanges || !slices.IsSortedFunc(ranges, netip.Prefix.Compare) || !Parse([]string{"10.4.0.0/14"}).Cover(ranges) {
			t.Fatalf("the ranges are %v", ranges)
		}
	}
	if !ranges.Cover(all) {
		t.Errorf("%v lack some that were added", ranges)
	}
}

func TestOfPod(t *testing.T) {
	for name, c := range map[string]struct {
		spec     corev1.PodSpec
		ip, want string
	}{
		"an overlay":            {ip: "10.244.3.9", want: "10.244.3.0/24"},
		"the nodes' own subnet": {ip: "10.0.77.9"},
		"the host's network":    {spec: corev1.PodSpec{HostNetwork: true}, ip: "10.244.3.9"},
		"another cluster's pod": {spec: corev1.PodSpec{NodeName: "outrigger-east"}, ip: "10.244.3.9"},
	} {
		pod := &corev1.Pod{Spec: c.spec, Status: corev1.PodStatus{HostIP: "10.0.1.4", PodIPs: []corev1.PodIP{{IP: c.ip}}}}
		if got := strings.Join(OfPod(pod).Strings(), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
