package exposure

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/toggle"
)

const (
	awsScheme = "service.beta.kubernetes.io/aws-load-balancer-scheme"
	awsType   = "service.beta.kubernetes.io/aws-load-balancer-type"
	albScheme = "alb.ingress.kubernetes.io/scheme"
	awsPublic = "internet-facing"
	// ingressClass is the annotation that came before spec.ingressClassName, and that GKE still needs.
	ingressClass = "kubernetes.io/ingress.class"
)

// cloud is how one cloud is asked for an internal load balancer.
type cloud struct {
	// internal are the annotations for a Service, and formerly other ones that have the same effect.
	internal, formerly labels.Set
	// acrossRegions let clients in other regions reach an internal one, and public ask for one that is not internal.
	acrossRegions, public labels.Set
	// internalClasses are the values of loadBalancerClass under which such a Service is internal.
	internalClasses []string
	// internalTypes are the values of awsType under which it is.
	internalTypes []string
	// An Ingress is internal if it has one of ingressClasses, and internalIngress.
	ingressClasses  []string
	internalIngress labels.Set
}

// clouds are by the scheme of their nodes' provider IDs.
var clouds = map[string]cloud{
	"aws": {
		// The cloud controller reads the first, and the load balancer controller the second.
		internal:        labels.Set{"service.beta.kubernetes.io/aws-load-balancer-internal": "true", awsScheme: "internal"},
		formerly:        labels.Set{"service.beta.kubernetes.io/aws-load-balancer-internal": "0.0.0.0/0"},
		public:          labels.Set{awsScheme: awsPublic},
		internalClasses: []string{"service.k8s.aws/nlb", "eks.amazonaws.com/nlb"},
		internalTypes:   []string{"external", "nlb-ip"},
		ingressClasses:  []string{"alb"}, internalIngress: labels.Set{albScheme: "internal"},
	},
	"azure": {
		internal:       labels.Set{"service.beta.kubernetes.io/azure-load-balancer-internal": "true"},
		ingressClasses: []string{"azure-application-gateway", "azure/application-gateway"}, internalIngress: labels.Set{"appgw.ingress.kubernetes.io/use-private-ip": "true"},
	},
	"gce": {
		internal:        labels.Set{"networking.gke.io/load-balancer-type": "Internal"},
		formerly:        labels.Set{"cloud.google.com/load-balancer-type": "Internal"},
		acrossRegions:   labels.Set{"networking.gke.io/internal-load-balancer-allow-global-access": "true"},
		internalClasses: []string{"networking.gke.io/l4-regional-internal"},
		ingressClasses:  []string{"gce-internal"}, internalIngress: labels.Set{ingressClass: "gce-internal"},
	},
}

// keepsInternal reports whether a Service's load balancer is internal in this cloud.
func (c cloud) keepsInternal(service *unstructured.Unstructured) bool {
	annotations := service.GetAnnotations()
	for _, marks := range []labels.Set{c.internal, c.formerly} {
		for key, value := range marks {
			if strings.EqualFold(annotations[key], value) {
				return true
			}
		}
	}
	byDefault := slices.Contains(c.internalClasses, specField(service, "loadBalancerClass")) || slices.Contains(c.internalTypes, annotations[awsType])
	return byDefault && annotations[awsScheme] != awsPublic
}

// Clouds have dozens of marks, and all but a few use these words. To take something else
// for a mark only keeps a copy private.
var (
	saysInternal = regexp.MustCompile(`(?i)internal|intranet|private|disable-public`)
	isInternal   = regexp.MustCompile(`(?i)^(internal|intranet|private)$|"inner"`)
	// These have such a word, and mean something else.
	notMarks = []string{"load-balancer.hetzner.cloud/use-private-ip", "load-balancer.hetzner.cloud/disable-private-ingress"}
)

// internalAnnotation returns the first annotation that asks for an internal address, or "".
func internalAnnotation(object metav1.Object) string {
	annotations := object.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		name, value := path.Base(key), annotations[key]
		// external-dns's internal-hostname says nothing of the load balancer.
		if strings.HasPrefix(key, "external-dns.") || key == corev1.LastAppliedConfigAnnotation || slices.Contains(notMarks, key) {
			continue
		}
		if saysInternal.MatchString(name) && !toggle.IsNo(value) || isInternal.MatchString(value) {
			return "the annotation " + key
		}
	}
	return ""
}

// internalMarkOfService says what marks a Service as internal, or returns "".
func internalMarkOfService(service *unstructured.Unstructured) string {
	class, annotations := specField(service, "loadBalancerClass"), service.GetAnnotations()
	// AWS's load balancer controller makes an internal one unless it is told otherwise.
	byDefault := annotations[awsScheme] != awsPublic
	switch {
	case saysInternal.MatchString(class), byDefault && slices.Contains(clouds["aws"].internalClasses, class):
		return "its class " + class
	case byDefault && slices.Contains(clouds["aws"].internalTypes, annotations[awsType]):
		return "the annotation " + awsType
	default:
		return internalAnnotation(service)
	}
}

// internalMarkOfIngress says what marks an Ingress as internal, or returns "".
func internalMarkOfIngress(ingress *unstructured.Unstructured) string {
	if class := classOf(ingress); saysInternal.MatchString(class) || class == "alb" && ingress.GetAnnotations()[albScheme] != awsPublic {
		return "its class " + class
	}
	return internalAnnotation(ingress)
}

func classOf(ingress *unstructured.Unstructured) string {
	return cmp.Or(ingress.GetAnnotations()[ingressClass], specField(ingress, "ingressClassName"))
}
