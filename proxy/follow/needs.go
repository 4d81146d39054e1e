package follow

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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
	services  []*corev1.Service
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
		add(copies.Services, service.Name)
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

// bystander is an object that chooses a pod, and has no effect on its delegate.
type bystander struct {
	metav1.Object
	kind string
}

// leftBehind returns the policies that choose a pod. A copy of a NetworkPolicy could
// open what the target's own have closed, and one of a budget would count a part of the pods.
func (s *surroundings) leftBehind(pod *corev1.Pod) []bystander {
	chooses := func(selector *metav1.LabelSelector) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		return err == nil && parsed.Matches(labels.Set(pod.Labels))
	}
	var found []bystander
	for _, policy := range s.policies {
		if chooses(&policy.Spec.PodSelector) {
			found = append(found, bystander{policy, "NetworkPolicy"})
		}
	}
	for _, budget := range s.budgets {
		if chooses(budget.Spec.Selector) {
			found = append(found, bystander{budget, "PodDisruptionBudget"})
		}
	}
	return found
}
