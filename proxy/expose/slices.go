package expose

import (
	"cmp"
	"encoding/json"
	"math"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/endpointslices"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// entryAnnotation holds a slice's Entry as JSON, for a leader that has yet to reach its target.
const entryAnnotation = "outrigger.dev/entry"

// Entry is the way to a Service's pods in one target. Slices store it, so its fields must keep their meaning.
type Entry struct {
	// OnNodes is set for node ports. Otherwise Addresses are those of a load balancer.
	OnNodes   bool         `json:"onNodes,omitempty"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
	// Lanes has equally many ports for each port of the Service, by its name.
	Lanes map[string][]int32 `json:"lanes,omitempty"`
}

func (e Entry) String() string {
	encoded, _ := json.Marshal(e) // Addresses and numbers always encode.
	return string(encoded)
}

// backend is a target that has pods of a Service.
type backend struct {
	node     string
	entry    Entry
	replicas []*corev1.Pod
	// doubtful has it used only while the Service has no other endpoint.
	doubtful bool
}

// serving returns the replicas that would answer, and those of them that are staying.
func (b *backend) serving(service *corev1.Service) (serving, ready []*corev1.Pod) {
	for _, pod := range b.replicas {
		if service.Spec.PublishNotReadyAddresses || podstatus.IsTrue(&pod.Status, corev1.PodReady) {
			if serving = append(serving, pod); pod.DeletionTimestamp == nil {
				ready = append(ready, pod)
			}
		}
	}
	return serving, ready
}

// way is what one backend offers in one family of addresses.
type way struct {
	*backend
	addresses []netip.Addr
	lanes     int
	// weight is the number of Ready replicas that count.
	weight int
	serves bool
}

// wayOf takes node ports on the nodes of the replicas, so that a node which is drained is left with them.
func wayOf(service *corev1.Service, b *backend, family discoveryv1.AddressType) way {
	serving, ready := b.serving(service)
	w := way{backend: b, addresses: slices.Clone(b.entry.Addresses), lanes: math.MaxInt, serves: len(serving) > 0}
	if !b.doubtful {
		w.weight = len(ready)
	}
	for _, pods := range [][]*corev1.Pod{ready, serving, b.replicas} {
		if b.entry.OnNodes && len(w.addresses) == 0 {
			w.addresses = hostsOf(pods)
		}
	}
	w.addresses = slices.DeleteFunc(w.addresses, func(address netip.Addr) bool {
		return copies.AddressTypeOf(address) != family || !address.IsGlobalUnicast()
	})
	slices.SortFunc(w.addresses, netip.Addr.Compare)
	w.addresses = slices.Compact(w.addresses)
	for _, port := range service.Spec.Ports {
		if lanes := len(b.entry.Lanes[port.Name]); lanes > 0 {
			w.lanes = min(w.lanes, lanes) // A port that is new has none yet, and must not stop the others.
		}
	}
	if w.lanes == math.MaxInt {
		w.addresses = nil
	}
	return w
}

func hostsOf(pods []*corev1.Pod) (hosts []netip.Addr) {
	for _, pod := range pods {
		for _, ip := range append([]corev1.HostIP{{IP: pod.Status.HostIP}}, pod.Status.HostIPs...) {
			if address, err := netip.ParseAddr(ip.IP); err == nil {
				hosts = append(hosts, address)
			}
		}
	}
	return hosts
}

// slicesOf gives each backend as many endpoints as it has Ready replicas. If one lacks the addresses and
// lanes for that, all get fewer in proportion.
func slicesOf(service *corev1.Service, backends []*backend) (wanted []*discoveryv1.EndpointSlice) {
	for _, family := range service.Spec.IPFamilies {
		var ways []way
		scale := 1.0
		for _, b := range backends {
			if w := wayOf(service, b, discoveryv1.AddressType(family)); len(w.addresses) > 0 {
				ways, scale = append(ways, w), min(scale, float64(len(w.addresses)*w.lanes)/float64(max(1, w.weight)))
			}
		}
		for _, w := range ways {
			wanted = append(wanted, w.slices(service, max(1, int(math.Round(scale*float64(w.weight)))))...)
		}
	}
	return wanted
}

// slices returns one for each lane in use.
func (w way) slices(service *corev1.Service, endpoints int) (lanes []*discoveryv1.EndpointSlice) {
	// kube-proxy turns to endpoints that are serving and terminating when it has no ready one.
	ready := w.weight > 0
	conditions := discoveryv1.EndpointConditions{Ready: &ready, Serving: &w.serves, Terminating: new(w.serves && !ready)}
	for lane := 0; endpoints > 0; lane, endpoints = lane+1, endpoints-len(w.addresses) {
		slice := endpointslices.New(service, names.ProxySlices, copies.AddressTypeOf(w.addresses[0]), w.node, strconv.Itoa(lane))
		slice.Labels[v1alpha1.SourceNodeLabel], slice.Annotations = w.node, map[string]string{entryAnnotation: w.entry.String()}
		for _, port := range service.Spec.Ports {
			if numbers := w.entry.Lanes[port.Name]; len(numbers) > 0 {
				slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{
					Name: &port.Name, Protocol: new(cmp.Or(port.Protocol, corev1.ProtocolTCP)), AppProtocol: port.AppProtocol, Port: &numbers[lane],
				})
			}
		}
		for _, address := range w.addresses[:min(endpoints, len(w.addresses))] {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address.String()}, Conditions: conditions})
		}
		lanes = append(lanes, slice)
	}
	return lanes
}
