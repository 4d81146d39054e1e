package exposure

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/toggle"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// kube-proxy gives each address and port an equal share. So an entry has several lanes for each port of its Service, and the
// source lists one for each Ready replica. Their number is fixed, as a load balancer does not tell when a new port works.
const (
	maxLanes = 8
	// maxEntryPorts is below the 50 listeners that AWS allows.
	maxEntryPorts  = 40
	firstEntryPort = 24000
)

// Exposed reports whether a Service's owner wants its pods reached through entries, and that can be done.
func Exposed(service *corev1.Service) bool {
	return toggle.On(service, v1alpha1.ExposeAnnotation) && Unexposable(service) == ""
}

// Unexposable returns why a Service can have no entry in any target, or "".
func Unexposable(service *corev1.Service) string {
	switch {
	case len(service.Spec.Selector) == 0, service.Spec.Type == corev1.ServiceTypeExternalName:
		return "it selects no pods: give it a selector"
	case service.Spec.ClusterIP == corev1.ClusterIPNone:
		return "it is headless, and an entry leads to no single pod: expose a Service that has a cluster IP"
	case len(service.Spec.Ports) > maxEntryPorts:
		return fmt.Sprintf("it has over %d ports: split it", maxEntryPorts)
	case toggle.Off(service, v1alpha1.FollowAnnotation):
		return "it stays in the source, by its annotation " + v1alpha1.FollowAnnotation
	case formOf(service) == "":
		return fmt.Sprintf("%s is %q: write true, %s, %s or %s", v1alpha1.ExposeAnnotation, service.Annotations[v1alpha1.ExposeAnnotation],
			v1alpha1.ExposeNodePort, v1alpha1.ExposeLoadBalancer, v1alpha1.ExposePublic)
	default:
		return ""
	}
}

const private = "true"

// formOf returns "" for a value that it does not know. A misspelling must not choose how public an entry is.
func formOf(service *corev1.Service) string {
	value := cmp.Or(strings.TrimSpace(service.Annotations[v1alpha1.ExposeAnnotation]), private)
	for _, form := range []string{private, v1alpha1.ExposeNodePort, v1alpha1.ExposeLoadBalancer, v1alpha1.ExposePublic} {
		if strings.EqualFold(value, form) {
			return form
		}
	}
	return ""
}

// EntryTerms are what an entry depends on, besides its Service.
type EntryTerms struct {
	// Marks are the labels of the delegates that came through one virtual node.
	Marks labels.Set
	// Forbidden and Cloud are as in Terms.
	Forbidden bool
	Cloud     string
	// PrivateNodes is set if no node there is known to have an external address.
	PrivateNodes bool
}

// EntryOf plans the Service by which an exposed one is reached in a target, or says why it can have none there.
func EntryOf(service *corev1.Service, terms EntryTerms) (entry *corev1.Service, withheld string) {
	form := formOf(service)
	cloud, known := clouds[terms.Cloud]
	entry = &corev1.Service{Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, Selector: labels.Merge(service.Spec.Selector, terms.Marks),
		SessionAffinity: service.Spec.SessionAffinity, SessionAffinityConfig: service.Spec.SessionAffinityConfig, PublishNotReadyAddresses: service.Spec.PublishNotReadyAddresses,
	}}
	switch {
	case terms.Forbidden:
		return nil, forbidden
	case form == v1alpha1.ExposePublic:
		entry.Annotations, entry.Spec.LoadBalancerSourceRanges = cloud.public, service.Spec.LoadBalancerSourceRanges
	case form == v1alpha1.ExposeLoadBalancer, form == private && known:
		entry.Annotations = labels.Merge(cloud.internal, cloud.acrossRegions)
	case form == v1alpha1.ExposeNodePort, terms.PrivateNodes:
		entry.Spec.Type = corev1.ServiceTypeNodePort
	default:
		return nil, fmt.Sprintf("a node port may be open to anyone there, and Outrigger knows how to ask for an internal load balancer only on AWS, Azure and Google Cloud: "+
			"set %s to %s or %s if that is private enough", v1alpha1.ExposeAnnotation, v1alpha1.ExposeNodePort, v1alpha1.ExposeLoadBalancer)
	}
	// Each form has a name of its own, as some clouds leave a public load balancer as it is when it is marked later.
	name := names.Derived(service.Name+"-entry", terms.Marks.String(), string(entry.Spec.Type), labels.Set(entry.Annotations).String())
	entry.ObjectMeta = metav1.ObjectMeta{Namespace: service.Namespace, Name: name, Annotations: entry.Annotations}
	for _, port := range service.Spec.Ports {
		for lane := range min(maxLanes, maxEntryPorts/len(service.Spec.Ports)) {
			entry.Spec.Ports = append(entry.Spec.Ports, corev1.ServicePort{
				Name: laneName(port, lane), Protocol: port.Protocol, Port: firstEntryPort + int32(len(entry.Spec.Ports)), TargetPort: port.TargetPort,
			})
		}
	}
	return entry, ""
}

// KeepLanes renumbers an entry so that no port of the existing one comes to lead elsewhere, which its load balancer would hear of late.
func KeepLanes(entry, existing *corev1.Service) {
	numbers, kept, dropped := map[string]int32{}, sets.New[int32](), sets.New[int32]()
	for _, port := range existing.Spec.Ports {
		if slices.ContainsFunc(entry.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == port.Name }) {
			numbers[port.Name] = port.Port
			kept.Insert(port.Port)
		} else {
			dropped.Insert(port.Port)
		}
	}
	var free []int32
	for number := int32(firstEntryPort); number < firstEntryPort+maxEntryPorts; number++ {
		if !kept.Has(number) && !dropped.Has(number) {
			free = append(free, number)
		}
	}
	free = append(free, sets.List(dropped)...)
	for i := range entry.Spec.Ports {
		port := &entry.Spec.Ports[i]
		if port.Port = numbers[port.Name]; port.Port == 0 {
			port.Port, free = free[0], free[1:]
		}
	}
}

func laneName(port corev1.ServicePort, lane int) string {
	return fmt.Sprintf("%s-%d-%d", strings.ToLower(string(port.Protocol)), port.Port, lane)
}

// LanesOf returns the ports at which an entry, as its target has it, is reached for one port of its Service.
func LanesOf(entry *corev1.Service, port corev1.ServicePort) (lanes []int32) {
	for _, p := range entry.Spec.Ports {
		switch {
		case p.Name != laneName(port, len(lanes)):
		case entry.Spec.Type == corev1.ServiceTypeNodePort:
			lanes = append(lanes, p.NodePort)
		default:
			lanes = append(lanes, p.Port)
		}
	}
	return lanes
}
