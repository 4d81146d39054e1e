package exposure

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func serviceOf(t *testing.T, manifest string) *corev1.Service {
	t.Helper()
	service := &corev1.Service{}
	if err := yaml.UnmarshalStrict([]byte(manifest), service); err != nil {
		t.Fatal(err)
	}
	return service
}

func TestEntryOf(t *testing.T) {
	for _, c := range []struct {
		value string
		terms EntryTerms
		want  string
	}{
		{"true", EntryTerms{Cloud: "azure"}, "LoadBalancer service.beta.kubernetes.io/azure-load-balancer-internal=true"},
		{"", EntryTerms{Cloud: "gce"}, "LoadBalancer networking.gke.io/internal-load-balancer-allow-global-access=true,networking.gke.io/load-balancer-type=Internal"},
		{"true", EntryTerms{Cloud: "unknown", PrivateNodes: true}, "NodePort"},
		{"true", EntryTerms{Cloud: "hcloud"}, "withheld"},
		{"nodeport", EntryTerms{Cloud: "aws"}, "NodePort"},
		{"LoadBalancer", EntryTerms{Cloud: "unknown"}, "LoadBalancer"},
		{"LoadBalancer", EntryTerms{Cloud: "azure"}, "LoadBalancer service.beta.kubernetes.io/azure-load-balancer-internal=true"},
		{"Public", EntryTerms{Cloud: "aws"}, "LoadBalancer service.beta.kubernetes.io/aws-load-balancer-scheme=internet-facing"},
		{"Public", EntryTerms{Forbidden: true}, "withheld"},
	} {
		service := serviceOf(t, `{metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, protocol: TCP}, {port: 80, protocol: UDP}]}}`)
		service.Annotations = map[string]string{v1alpha1.ExposeAnnotation: c.value, awsScheme: awsPublic}
		got := "withheld"
		if entry, withheld := EntryOf(service, c.terms); withheld == "" {
			got = strings.TrimSpace(fmt.Sprint(entry.Spec.Type, " ", labels.Set(entry.Annotations)))
			if lanes := LanesOf(entry, service.Spec.Ports[1]); len(lanes) != maxLanes {
				t.Errorf("%q: the second port has the lanes %v", c.value, lanes)
			}
		}
		if got != c.want {
			t.Errorf("%q with %+v: got %s, want %s", c.value, c.terms, got, c.want)
		}
	}
}

func TestOfferOf(t *testing.T) {
	slice := &discoveryv1.EndpointSlice{Ports: []discoveryv1.EndpointPort{{Port: new(int32(5432))}}, Endpoints: []discoveryv1.Endpoint{
		{Addresses: []string{"10.244.0.5"}, NodeName: new("a")},
		{Addresses: []string{"10.244.1.5"}, NodeName: new("b"), Conditions: discoveryv1.EndpointConditions{Ready: new(false)}},
	}}
	const selects, port = "selector: {app: db}, ", `"ports":[{"name":"","protocol":"","port":%d}]`
	for name, c := range map[string]struct {
		manifest string
		separate bool
		want     string
	}{
		"a flat network":         {"spec: {" + selects + "}", false, `[{"addresses":["10.244.0.5"],"ports":[{"port":5432}]}]`},
		"no way in":              {"spec: {" + selects + "}", true, "withheld"},
		"endpoints kept by hand": {"spec: {}", true, `[{"addresses":["10.244.0.5"],"ports":[{"port":5432}]}]`},
		"a node port":            {"spec: {" + selects + "ports: [{port: 80, nodePort: 30080}]}", true, `[{"addresses":["192.0.2.1"],` + fmt.Sprintf(port, 30080) + `}]`},
		"a load balancer": {
			"spec: {" + selects + "ports: [{port: 80, nodePort: 30080}]}, status: {loadBalancer: {ingress: [{ip: 192.0.2.9}]}}", true, `[{"addresses":["192.0.2.9"],` + fmt.Sprintf(port, 80) + `}]`,
		},
		"a name": {"spec: {type: ExternalName, externalName: db.example.com}", true, "db.example.com"},
	} {
		got := "withheld"
		terms := OfferTerms{Slices: []*discoveryv1.EndpointSlice{slice}, Separate: c.separate, AddressOf: func(node string) string { return map[string]string{"a": "192.0.2.1", "b": "192.0.2.2"}[node] }}
		if copied, withheld := OfferOf(serviceOf(t, "{"+c.manifest+"}"), terms); withheld == "" {
			got = copied.Annotations[copies.EndpointsAnnotation] + copied.Spec.ExternalName
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestKeepLanesLetsNoPortLeadElsewhere(t *testing.T) {
	entryFor := func(ports ...int32) *corev1.Service {
		service := &corev1.Service{}
		for _, port := range ports {
			service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Port: port})
		}
		entry, _ := EntryOf(service, EntryTerms{PrivateNodes: true})
		return entry
	}
	for _, ports := range [][]int32{{443, 80}, {8080, 80, 443}, {8080}, {1, 2, 3, 4, 80}} {
		existing, entry := entryFor(80, 443), entryFor(ports...)
		KeepLanes(entry, existing)
		numbers := map[int32]string{}
		for _, port := range entry.Spec.Ports {
			if numbers[port.Port] != "" || port.Port >= firstEntryPort+maxEntryPorts {
				t.Errorf("%v: %s has port %d", ports, port.Name, port.Port)
			}
			numbers[port.Port] = port.Name
		}
		for _, port := range existing.Spec.Ports {
			if stays := slices.ContainsFunc(entry.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == port.Name }); stays && numbers[port.Port] != port.Name {
				t.Errorf("%v: port %d was %s and is %s", ports, port.Port, port.Name, numbers[port.Port])
			}
		}
	}
}
