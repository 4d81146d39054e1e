package follow

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/toggle"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/follow/exposure"
	"outrigger.dev/outrigger/proxy/placement/group"
)

// surroundings are the objects of a namespace that choose pods.
type surroundings struct {
	services, exposed []*corev1.Service
	// exported reports whether the source has a ServiceExport.
	exported  func(copies.Ref) bool
	ingresses []*networkingv1.Ingress
	policies  []*networkingv1.NetworkPolicy
	budgets   []*policyv1.PodDisruptionBudget
}

// needs returns what should be in a target for a pod. It goes by the proxy pod and
// never by a chaperon, or a target could ask for any Secret.
func (s *surroundings) needs(pod *corev1.Pod) []copies.Ref {
	refs, added := copies.ReferredToBy(pod), sets.New[copies.Ref]()
	add := func(kind copies.Kind, name string) {
		if ref := (copies.Ref{Kind: kind, Namespace: pod.Namespace, Name: name}); !added.Has(ref) {
			refs, added = append(refs, ref), added.Insert(ref)
		}
	}
	if token := (copies.Ref{Kind: copies.Secrets, Namespace: pod.Namespace, Name: TokenName(pod)}); token.Name != "" && !slices.Contains(refs, token) {
		refs = append(refs, token)
	}
	for _, service := range s.services {
		if !copies.Selects(service, pod) || staysHome(service) {
			continue
		}
		if add(copies.Services, service.Name); s.exported(copies.Ref{Kind: copies.ServiceExports, Namespace: pod.Namespace, Name: service.Name}) {
			add(copies.ServiceExports, service.Name)
		}
		for _, ingress := range s.ingresses {
			if publishable(ingress) && copies.Backends(&ingress.Spec).Has(service.Name) {
				add(copies.Ingresses, ingress.Name)
			}
		}
	}
	return refs
}

// joinsMembers reports whether a need is a Service without which a pod's group would hang.
func (s *surroundings) joinsMembers(ref copies.Ref, pod *corev1.Pod) bool {
	return ref.Kind == copies.Services && slices.ContainsFunc(s.services, func(service *corev1.Service) bool {
		return service.Name == ref.Name && group.FindsMembersBy(service, pod)
	})
}

// lasting returns those of the copies that stay with no pod, so that they keep their addresses:
// the published ones, and the Services behind those.
func (s *surroundings) lasting(present map[copies.Ref]metav1.Object) (refs []copies.Ref) {
	published := func(ref copies.Ref, original metav1.Object) bool {
		return present[ref] != nil && present[ref].GetLabels()[copies.PublishedLabel] != "" && publishable(original)
	}
	backends := sets.New[string]()
	for _, ingress := range s.ingresses {
		if ref := (copies.Ref{Kind: copies.Ingresses, Namespace: ingress.Namespace, Name: ingress.Name}); published(ref, ingress) {
			refs, backends = append(refs, ref), backends.Union(copies.Backends(&ingress.Spec))
		}
	}
	for _, service := range s.services {
		ref := copies.Ref{Kind: copies.Services, Namespace: service.Namespace, Name: service.Name}
		selects := service.Spec.Type != corev1.ServiceTypeExternalName && len(service.Spec.Selector) > 0
		if selects && (published(ref, service) || present[ref] != nil && backends.Has(service.Name)) {
			refs = append(refs, ref)
		}
	}
	return refs
}

func staysHome(original metav1.Object) bool {
	return toggle.Off(original, v1alpha1.FollowAnnotation)
}

func publishable(original metav1.Object) bool {
	return exposure.Asked(original) && !staysHome(original)
}

// TokenName returns the Secret with a pod's credentials for the source's API, or ""
// for a pod that has not asked for any.
func TokenName(pod *corev1.Pod) string {
	if !toggle.On(pod, v1alpha1.SourceAPIAnnotation) {
		return ""
	}
	return names.SourceToken(pod.Name, pod.UID)
}

// protects reports whether a policy or a budget selects a pod.
func (s *surroundings) protects(pod *corev1.Pod) bool {
	return len(s.policiesOf(pod)) > 0 ||
		slices.ContainsFunc(s.budgets, func(budget *policyv1.PodDisruptionBudget) bool {
			return copies.Chooses(budget.Spec.Selector, pod.Labels)
		})
}

func (s *surroundings) policiesOf(pod *corev1.Pod) []*networkingv1.NetworkPolicy {
	return slices.DeleteFunc(slices.Clone(s.policies), func(policy *networkingv1.NetworkPolicy) bool {
		return !copies.Chooses(&policy.Spec.PodSelector, pod.Labels)
	})
}

// leadsToService reports whether a copy must wait for that of a Service.
func leadsToService(ref copies.Ref) bool {
	return ref.Kind == copies.Ingresses || ref.Kind == copies.ServiceExports
}
