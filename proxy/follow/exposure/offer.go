package exposure

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/toggle"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Offered reports whether a Service's owner lets delegates call it.
func Offered(service *corev1.Service) bool {
	return toggle.On(service, v1alpha1.OfferAnnotation) && !toggle.Off(service, v1alpha1.FollowAnnotation)
}

// OfferedTo reports whether an offered Service is for the delegates of a namespace.
func OfferedTo(service *corev1.Service, namespace string) bool {
	return namespace == service.Namespace || slices.ContainsFunc(strings.Split(service.Annotations[v1alpha1.OfferAnnotation], ","), func(listed string) bool {
		listed = strings.TrimSpace(listed)
		return listed == namespace || listed == "*"
	})
}

// OfferTerms are what the copy of an offered Service depends on, besides its original.
type OfferTerms struct {
	// Slices are the original's.
	Slices []*discoveryv1.EndpointSlice
	// AddressOf returns that of a node of the source, or "".
	AddressOf func(node string) string
	// Separate is set if the target's pods cannot reach the source's.
	Separate bool
}

// OfferOf plans a Service of the original's name that leads to the source, or says why none can.
func OfferOf(service *corev1.Service, terms OfferTerms) (copied *corev1.Service, withheld string) {
	copied = &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name}, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP}}
	for _, port := range service.Spec.Ports {
		copied.Spec.Ports = append(copied.Spec.Ports, corev1.ServicePort{Name: port.Name, Protocol: port.Protocol, AppProtocol: port.AppProtocol, Port: port.Port})
	}
	addresses, host := slices.Clone(service.Spec.ExternalIPs), service.Spec.ExternalName
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if host = cmp.Or(host, ingress.Hostname); ingress.IP != "" {
			addresses = append(addresses, ingress.IP)
		}
	}
	ways := endpoints{}
	switch {
	case len(addresses) > 0:
		ways.add(portsOf(service, func(port corev1.ServicePort) int32 { return port.Port }), addresses...)
	case host != "":
		copied.Spec.Type, copied.Spec.ExternalName = corev1.ServiceTypeExternalName, host
		return copied, ""
	case len(service.Spec.Selector) > 0 && slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.NodePort != 0 }):
		// The nodes that have its pods answer under either traffic policy.
		ports := portsOf(service, func(port corev1.ServicePort) int32 { return port.NodePort })
		var hasPods bool
		terms.eachReady(func(_ *discoveryv1.EndpointSlice, endpoint discoveryv1.Endpoint) {
			hasPods = true
			ways.add(ports, terms.AddressOf(ptr.Deref(endpoint.NodeName, "")))
		})
		if hasPods && len(ways) == 0 {
			return nil, "none of its pods is on a real node of the source that has an InternalIP: give the Service the type LoadBalancer"
		}
	case len(service.Spec.Selector) > 0 && terms.Separate:
		return nil, "the source's pods cannot be reached from there: give the Service the type NodePort or LoadBalancer"
	default:
		terms.eachReady(func(slice *discoveryv1.EndpointSlice, endpoint discoveryv1.Endpoint) {
			ways.add(slice.Ports, endpoint.Addresses...)
		})
		if service.Spec.ClusterIP == corev1.ClusterIPNone {
			copied.Spec.ClusterIP = corev1.ClusterIPNone
		}
	}
	copied.Annotations = map[string]string{copies.EndpointsAnnotation: ways.String()}
	return copied, ""
}

func (t OfferTerms) eachReady(visit func(*discoveryv1.EndpointSlice, discoveryv1.Endpoint)) {
	for _, slice := range t.Slices {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				visit(slice, endpoint)
			}
		}
	}
}

func portsOf(service *corev1.Service, number func(corev1.ServicePort) int32) (ports []discoveryv1.EndpointPort) {
	for _, port := range service.Spec.Ports {
		ports = append(ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, AppProtocol: port.AppProtocol, Port: new(number(port))})
	}
	return ports
}

// endpoints are by their family and ports.
type endpoints map[string]copies.Endpoints

func (e endpoints) add(ports []discoveryv1.EndpointPort, addresses ...string) {
	encoded, _ := json.Marshal(ports) // API types always encode.
	for _, text := range addresses {
		if address, err := netip.ParseAddr(text); err == nil {
			key := string(copies.AddressTypeOf(address)) + string(encoded)
			e[key] = copies.Endpoints{Addresses: append(e[key].Addresses, address), Ports: ports}
		}
	}
}

// String is the same for the same endpoints, in whatever order they came.
func (e endpoints) String() string {
	list := []copies.Endpoints{}
	for _, key := range slices.Sorted(maps.Keys(e))[:min(len(e), copies.MaxEndpoints)] {
		addresses := slices.Compact(slices.SortedFunc(slices.Values(e[key].Addresses), netip.Addr.Compare))
		list = append(list, copies.Endpoints{Addresses: addresses[:min(len(addresses), copies.MaxAddresses)], Ports: e[key].Ports})
	}
	encoded, _ := json.Marshal(list)
	return string(encoded)
}
