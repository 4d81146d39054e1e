package exposure

import (
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// nowhere is the backend of a path whose Service is not in the target. No Service has the name.
var nowhere = networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: "outrigger-not-in-this-cluster", Port: networkingv1.ServiceBackendPort{Number: 80}}}

// OfIngress plans an Ingress's copy. The existing copy may be nil.
func OfIngress(original, existing *unstructured.Unstructured, terms Terms) (Plan, error) {
	mark, cloud := internalMarkOfIngress(original), clouds[terms.Cloud]
	// It would lose its address, only because its target has yet to be upgraded.
	undecided := terms.Cloud == "" && existing != nil && internalMarkOfIngress(existing) != ""
	switch {
	case !Asked(original):
		return Plan{}, nil
	case terms.Forbidden:
		return Plan{Withheld: forbidden}, nil
	case mark != "" && !undecided && !slices.Contains(cloud.ingressClasses, classOf(original)):
		return Plan{Withheld: fmt.Sprintf("it is marked internal, by %s, and its class is not one that Outrigger knows to be internal there", mark)}, nil
	case !terms.Bound && existing == nil:
		return Plan{Early: true}, nil
	}

	var typed networkingv1.Ingress
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(original.Object, &typed); err != nil {
		return Plan{}, err
	}
	if confine(&typed.Spec, terms.Backends); typed.Spec.DefaultBackend == nil && len(typed.Spec.Rules) == 0 {
		return Plan{Withheld: "none of its Services has been copied there"}, nil
	}
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&typed.Spec)
	plan := Plan{Object: original.DeepCopy(), Published: true}
	plan.Object.Object["spec"] = spec
	if mark != "" {
		plan.Internal = labels.Merge(nil, cloud.internalIngress)
		if class, found := original.GetAnnotations()[ingressClass]; found {
			plan.Internal[ingressClass] = class
		}
		plan.Replace = existing != nil && internalMarkOfIngress(existing) == ""
	}
	return plan, err
}

// confine takes out the paths that lead to other Services than the given ones, as the target
// may have its own of those names. A path whose requests would then go to a wrong backend leads nowhere instead.
func confine(spec *networkingv1.IngressSpec, services sets.Set[string]) {
	ours := func(backend *networkingv1.IngressBackend) bool {
		return backend != nil && backend.Service != nil && services.Has(backend.Service.Name)
	}
	if !ours(spec.DefaultBackend) {
		spec.DefaultBackend = nil
	}
	all := spec.DeepCopy().Rules
	captured := func(host, path string) bool {
		return spec.DefaultBackend != nil || slices.ContainsFunc(all, func(rule networkingv1.IngressRule) bool {
			return rule.HTTP != nil && covers(rule.Host, host) && slices.ContainsFunc(rule.HTTP.Paths, func(other networkingv1.HTTPIngressPath) bool {
				return ours(&other.Backend) && mayMatch(other, path)
			})
		})
	}
	spec.Rules = slices.DeleteFunc(spec.Rules, func(rule networkingv1.IngressRule) bool {
		if rule.HTTP == nil {
			return spec.DefaultBackend == nil
		}
		var kept []networkingv1.HTTPIngressPath
		for _, path := range rule.HTTP.Paths {
			if ours(&path.Backend) {
				kept = append(kept, path)
			} else if path.Backend = nowhere; captured(rule.Host, path.Path) {
				kept = append(kept, path)
			}
		}
		rule.HTTP.Paths = kept
		return len(kept) == 0
	})
}

func covers(pattern, host string) bool {
	suffix, wildcard := strings.CutPrefix(pattern, "*")
	return pattern == "" || pattern == host || wildcard && strings.HasSuffix(host, suffix)
}

func mayMatch(rule networkingv1.HTTPIngressPath, path string) bool {
	return ptr.Deref(rule.PathType, "") == networkingv1.PathTypeImplementationSpecific || strings.HasPrefix(path, strings.TrimSuffix(rule.Path, "/"))
}
