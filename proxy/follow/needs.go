package follow

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Each cluster makes these for itself, in every namespace.
const rootCA, defaultAccount = "kube-root-ca.crt", "default"

// surroundings are the objects of a namespace that choose pods.
type surroundings struct {
	services  []*corev1.Service
	ingresses []*networkingv1.Ingress
	policies  []*networkingv1.NetworkPolicy
	budgets   []*policyv1.PodDisruptionBudget
}

// needs returns what should be in a target for a pod. It goes by the proxy pod and
// never by a chaperon, or a target could ask for any Secret.
func (s *surroundings) needs(pod *corev1.Pod) []key {
	var keys []key
	add := func(kind *kind) func(string) bool {
		return func(name string) bool {
			k := key{kind, pod.Namespace, name}
			if name != "" && !k.madeByEachCluster() && !slices.Contains(keys, k) {
				keys = append(keys, k)
			}
			return true
		}
	}
	podutil.VisitPodConfigmapNames(pod, add(configMaps))
	podutil.VisitPodSecretNames(pod, add(secrets))
	add(serviceAccounts)(pod.Spec.ServiceAccountName)
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.ResourceClaimTemplateName != nil {
			add(claimTemplates)(*claim.ResourceClaimTemplateName)
		}
	}
	add(secrets)(TokenName(pod))

	for _, service := range s.services {
		if len(service.Spec.Selector) == 0 || !labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			continue
		}
		add(services)(service.Name)
		for _, ingress := range s.ingresses {
			if leadsTo(ingress, service.Name) {
				add(ingresses)(ingress.Name)
			}
		}
	}
	return keys
}

func (k key) madeByEachCluster() bool {
	return k.kind == configMaps && k.name == rootCA || k.kind == serviceAccounts && k.name == defaultAccount
}

// TokenName returns the Secret with a pod's credentials for the source's API, or ""
// for a pod that has not asked for any.
func TokenName(pod *corev1.Pod) string {
	if !metav1.HasAnnotation(pod.ObjectMeta, v1alpha1.SourceAPIAnnotation) {
		return ""
	}
	return names.SourceToken(pod.Name, pod.UID)
}

func leadsTo(ingress *networkingv1.Ingress, service string) bool {
	is := func(backend *networkingv1.IngressBackend) bool {
		return backend != nil && backend.Service != nil && backend.Service.Name == service
	}
	return is(ingress.Spec.DefaultBackend) || slices.ContainsFunc(ingress.Spec.Rules, func(rule networkingv1.IngressRule) bool {
		return rule.HTTP != nil && slices.ContainsFunc(rule.HTTP.Paths, func(path networkingv1.HTTPIngressPath) bool { return is(&path.Backend) })
	})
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
