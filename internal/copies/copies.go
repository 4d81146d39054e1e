// Package copies is what the source, the agent and the plugin must agree on about the objects
// that follow pods: their kinds, how to know one, and which a pod refers to.
package copies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/apierror"
)

// Kind is a kind of object that follows pods.
type Kind struct {
	Name     string
	Resource schema.GroupVersionResource
}

// The kinds that follow pods.
var (
	ConfigMaps      = Kind{"ConfigMap", corev1.SchemeGroupVersion.WithResource("configmaps")}
	Secrets         = Kind{"Secret", corev1.SchemeGroupVersion.WithResource("secrets")}
	ServiceAccounts = Kind{"ServiceAccount", corev1.SchemeGroupVersion.WithResource("serviceaccounts")}
	ClaimTemplates  = Kind{"ResourceClaimTemplate", resourcev1.SchemeGroupVersion.WithResource("resourceclaimtemplates")}
	Services        = Kind{"Service", corev1.SchemeGroupVersion.WithResource("services")}
	Ingresses       = Kind{"Ingress", networkingv1.SchemeGroupVersion.WithResource("ingresses")}
	ServiceExports  = Kind{"ServiceExport", schema.GroupVersionResource{Group: "multicluster.x-k8s.io", Version: "v1alpha1", Resource: "serviceexports"}}
	NetworkPolicies = Kind{"NetworkPolicy", networkingv1.SchemeGroupVersion.WithResource("networkpolicies")}
	Budgets         = Kind{"PodDisruptionBudget", policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets")}
	VolumeClaims    = Kind{"PersistentVolumeClaim", corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")}

	// Disposable are the kinds whose copies hold nothing that their originals lack.
	Disposable = []Kind{ConfigMaps, Secrets, ServiceAccounts, ClaimTemplates, Services, Ingresses, ServiceExports, NetworkPolicies, Budgets}
	// All adds the claims, whose copies hold data.
	All = append(slices.Clip(Disposable), VolumeClaims)
)

// GroupVersionKind returns the type of the kind's objects.
func (k Kind) GroupVersionKind() schema.GroupVersionKind {
	return k.Resource.GroupVersion().WithKind(k.Name)
}

// Protective reports whether the kind's copies protect one source's delegates, and are of no use to another's.
func (k Kind) Protective() bool {
	return k == NetworkPolicies || k == Budgets
}

// Ref names an object, in both clusters.
type Ref struct {
	Kind            Kind
	Namespace, Name string
}

func (r Ref) String() string {
	return r.Kind.Name + " " + r.Name
}

// Each cluster makes these for itself, in every namespace.
const (
	RootCA         = "kube-root-ca.crt"
	DefaultAccount = "default"
)

// MadeByEachCluster reports whether the object is neither copied nor removed.
func (r Ref) MadeByEachCluster() bool {
	return r.Kind == ConfigMaps && r.Name == RootCA || r.Kind == ServiceAccounts && r.Name == DefaultAccount
}

// ReferredToBy returns the disposable objects that a pod's spec names, each once.
func ReferredToBy(pod *corev1.Pod) []Ref {
	var refs []Ref
	seen := sets.New[Ref]()
	add := func(kind Kind) func(string) bool {
		return func(name string) bool {
			if ref := (Ref{kind, pod.Namespace, name}); name != "" && !ref.MadeByEachCluster() && !seen.Has(ref) {
				refs, seen = append(refs, ref), seen.Insert(ref)
			}
			return true
		}
	}
	podutil.VisitPodConfigmapNames(pod, add(ConfigMaps))
	podutil.VisitPodSecretNames(pod, add(Secrets))
	add(ServiceAccounts)(pod.Spec.ServiceAccountName)
	for _, claim := range pod.Spec.ResourceClaims {
		add(ClaimTemplates)(ptr.Deref(claim.ResourceClaimTemplateName, ""))
	}
	return refs
}

// Selects reports whether a Service leads to a pod.
func Selects(service *corev1.Service, pod *corev1.Pod) bool {
	return service.Spec.Type != corev1.ServiceTypeExternalName && len(service.Spec.Selector) > 0 &&
		labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

// Chooses reports whether a selector matches some labels. One that is nil or malformed matches none.
func Chooses(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

// Narrowed returns a selector that also requires some labels. It takes nil for one that requires nothing.
func Narrowed(selector *metav1.LabelSelector, required labels.Set) *metav1.LabelSelector {
	narrowed := cmp.Or(selector.DeepCopy(), &metav1.LabelSelector{})
	for _, key := range slices.Sorted(maps.Keys(required)) {
		// To replace a value would select pods that the selector did not.
		if own, found := narrowed.MatchLabels[key]; found && own != required[key] {
			narrowed.MatchExpressions = append(narrowed.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{own}})
		}
	}
	narrowed.MatchLabels = labels.Merge(narrowed.MatchLabels, required)
	return narrowed
}

// Backends returns the names of the Services that an Ingress leads to.
func Backends(ingress *networkingv1.IngressSpec) sets.Set[string] {
	services := sets.New[string]()
	add := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			services.Insert(backend.Service.Name)
		}
	}
	add(ingress.DefaultBackend)
	for _, rule := range ingress.Rules {
		for _, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			add(&path.Backend)
		}
	}
	return services
}

// List returns the metadata of the copies of one kind. A cluster that does not serve the kind has none.
func List(ctx context.Context, cluster client.Reader, kind Kind, options ...client.ListOption) ([]metav1.PartialObjectMetadata, error) {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(kind.GroupVersionKind())
	err := cluster.List(ctx, &list, append(slices.Clip(options), client.HasLabels{copyOfLabel})...)
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	return slices.DeleteFunc(list.Items, func(object metav1.PartialObjectMetadata) bool { return !Is(&object) }), err
}

// Refusal says that something a pod needs cannot be had in a target.
type Refusal struct {
	Cause error
}

// Refuse returns a Refusal with a formatted cause.
func Refuse(format string, args ...any) *Refusal {
	return &Refusal{fmt.Errorf(format, args...)}
}

func (r *Refusal) Error() string { return r.Cause.Error() }
func (r *Refusal) Unwrap() error { return r.Cause }

// RefusalOf returns nil for an error that may pass, and for none.
func RefusalOf(ref Ref, err error) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	if apierror.IsRefusal(err) {
		return Refuse("%s cannot be copied: %w", ref, err)
	}
	return nil
}

// ErrEarly means that the source's object may be on its way, so the target's own does not count yet.
var ErrEarly = errors.New("the pod may have come before its object")

// Early reports whether a pod is so new that the rest of its manifest may be yet to come.
func Early(pod *corev1.Pod, now time.Time) bool {
	return now.Sub(pod.CreationTimestamp.Time) < 10*time.Second
}
