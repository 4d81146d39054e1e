package copies

import (
	"net/netip"

	discoveryv1 "k8s.io/api/discovery/v1"
)

// EndpointsAnnotation holds, as a JSON list of Endpoints, where the copy of an offered Service leads. The agent makes the
// EndpointSlices, as a source that could write those could divert the target's own Services.
const EndpointsAnnotation = "outrigger.dev/endpoints"

// The most Endpoints in that list, and the most addresses in each.
const (
	MaxEndpoints = 8
	MaxAddresses = 100
)

// Endpoints are addresses of one family that have the same ports.
type Endpoints struct {
	Addresses []netip.Addr               `json:"addresses"`
	Ports     []discoveryv1.EndpointPort `json:"ports,omitempty"`
}

// AddressTypeOf returns the type of EndpointSlice that can hold an address.
func AddressTypeOf(address netip.Addr) discoveryv1.AddressType {
	if address.Is4() {
		return discoveryv1.AddressTypeIPv4
	}
	return discoveryv1.AddressTypeIPv6
}
