package exposure

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// exposingKeys have a cloud, a tunnel or a mesh let others reach a Service, or are invalid on a ClusterIP.
var exposingKeys = []string{
	"*load-balancer*", "*loadbalancer*", "tailscale.com/*", "k8s.ngrok.com/*", "skupper.io/*", "getambassador.io/config",
	"service.cilium.io/global", "io.cilium/global-service", "mirror.linkerd.io/exported",
}

// OfService plans a Service's copy. The existing copy may be nil.
func OfService(original, existing *unstructured.Unstructured, terms Terms) Plan {
	service := original.DeepCopy()
	// This fails only for a selector that is no map.
	_ = unstructured.SetNestedField(service.Object, terms.SourceID, "spec", "selector", v1alpha1.SourceIDLabel)
	plan := Plan{Object: service, Replace: existing != nil && Headless(existing) != Headless(original)}

	var mark string
	if isLoadBalancer(original) {
		mark = internalMarkOfService(original)
	}
	cloud, known := clouds[terms.Cloud]
	switch {
	case !Asked(original), !Reachable(original):
	case terms.Forbidden:
		plan.Withheld = forbidden
	case mark != "" && terms.Cloud == "" && existing != nil && isLoadBalancer(existing) && internalMarkOfService(existing) != "":
		// It would lose its address, only because its target has yet to be upgraded.
		plan.Published = true
		return plan
	case mark != "" && !known:
		plan.Withheld = fmt.Sprintf("it is marked internal, by %s, and Outrigger knows how to ask for that only on AWS, Azure and Google Cloud", mark)
	case !terms.Bound && (existing == nil || !Reachable(existing)):
		plan.Early = true
	default:
		plan.Published = true
	}

	switch {
	case !plan.Published:
		plan.ExcludedKeys = exposingKeys
		spec := service.Object["spec"].(map[string]any)
		spec["type"] = string(corev1.ServiceTypeClusterIP)
		for _, field := range []string{"externalTrafficPolicy", "allocateLoadBalancerNodePorts", "loadBalancerClass", "loadBalancerSourceRanges"} {
			delete(spec, field)
		}
	case mark != "":
		// A class names a controller, which may pay these annotations no heed.
		if !slices.Contains(cloud.internalClasses, specField(service, "loadBalancerClass")) {
			unstructured.RemoveNestedField(service.Object, "spec", "loadBalancerClass")
		}
		plan.Internal = cloud.internal
		// Some clouds leave a public load balancer as it is when it is marked later.
		plan.Replace = plan.Replace || existing != nil && isLoadBalancer(existing) && !cloud.keepsInternal(existing)
	}
	return plan
}

// OfExport plans a ServiceExport's copy. It must not export a Service of the target's own.
func OfExport(original *unstructured.Unstructured, terms Terms) Plan {
	switch {
	case terms.Forbidden:
		return Plan{Withheld: forbidden}
	case !terms.Backends.Has(original.GetName()):
		return Plan{Withheld: "its Service has not followed"}
	default:
		return Plan{Object: original}
	}
}

func isLoadBalancer(service *unstructured.Unstructured) bool {
	return specField(service, "type") == string(corev1.ServiceTypeLoadBalancer)
}

// Reachable reports whether a Service's type lets others than the cluster's pods reach it.
func Reachable(service *unstructured.Unstructured) bool {
	return isLoadBalancer(service) || specField(service, "type") == string(corev1.ServiceTypeNodePort)
}

// Headless reports whether a Service has no cluster IP.
func Headless(service *unstructured.Unstructured) bool {
	return specField(service, "clusterIP") == corev1.ClusterIPNone
}
