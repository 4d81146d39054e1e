package topology

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Select returns the selector of a pod's peers, or nil if it has none. The services
// are those of its namespace, and siblings are the labels that it shares with pods like it.
func (p Peers) Select(pod *corev1.Pod, services []*corev1.Service, siblings labels.Set) (*metav1.LabelSelector, error) {
	if p.Selector != nil {
		return p.Selector, nil
	}
	services = slices.DeleteFunc(slices.Clone(services), func(service *corev1.Service) bool {
		if p.Service != "" {
			return service.Name != p.Service || len(service.Spec.Selector) == 0
		}
		return len(service.Spec.Selector) == 0 || !labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
	})
	switch {
	case len(services) > 0:
		broadest := slices.MinFunc(services, func(a, b *corev1.Service) int {
			return cmp.Or(cmp.Compare(len(a.Spec.Selector), len(b.Spec.Selector)), cmp.Compare(a.Name, b.Name))
		})
		return &metav1.LabelSelector{MatchLabels: broadest.Spec.Selector}, nil
	case p.Service != "":
		return nil, fmt.Errorf("topology.peers.service names %q, and there is no such Service with a selector: create it", p.Service)
	case len(siblings) > 0:
		return &metav1.LabelSelector{MatchLabels: siblings}, nil
	default:
		return nil, nil
	}
}
