package follow

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// What a copy remembers of its original.
const (
	// copiedLabels and copiedAnnotations list the keys that came from the source, so
	// that they can be told from those that the target's controllers add.
	copiedLabels      = "outrigger.dev/copied-labels"
	copiedAnnotations = "outrigger.dev/copied-annotations"
	// copiedSpec is a digest of the spec as it was sent, before the target's admission.
	copiedSpec = "outrigger.dev/copied-spec"
	// copyOfLabel is a digest of the object's name. It tells a copy from someone's clone of one.
	copyOfLabel = "outrigger.dev/copy-of"
)

// kind is a kind of object that follows pods. Copies stay unstructured, so that they
// keep fields which are newer than this program.
type kind struct {
	name     string
	resource schema.GroupVersionResource
	// content are the top-level fields to copy.
	content []string
	// generalize, if set, removes what holds in one cluster only.
	generalize func(*unstructured.Unstructured)
	// classField is a field of the spec that a cluster defaults only on creation.
	classField string
	// accessory objects may be missing without keeping the pod from a target.
	accessory bool
}

var (
	configMaps = &kind{name: "ConfigMap", resource: corev1.SchemeGroupVersion.WithResource("configmaps"), content: []string{"data", "binaryData"}}
	secrets    = &kind{name: "Secret", resource: corev1.SchemeGroupVersion.WithResource("secrets"), content: []string{"type", "data"}, generalize: generalizeSecret}
	// What an account adds to its pods, it has added in the source already.
	serviceAccounts = &kind{name: "ServiceAccount", resource: corev1.SchemeGroupVersion.WithResource("serviceaccounts")}
	claimTemplates  = &kind{name: "ResourceClaimTemplate", resource: resourcev1.SchemeGroupVersion.WithResource("resourceclaimtemplates"), content: []string{"spec"}}
	services        = &kind{name: "Service", resource: corev1.SchemeGroupVersion.WithResource("services"), content: []string{"spec"}, generalize: generalizeService, classField: "loadBalancerClass", accessory: true}
	ingresses       = &kind{name: "Ingress", resource: networkingv1.SchemeGroupVersion.WithResource("ingresses"), content: []string{"spec"}, classField: "ingressClassName", accessory: true}

	// kept are the kinds whose copies are kept current, and go with their last user.
	kept = []*kind{configMaps, secrets, serviceAccounts, claimTemplates, services, ingresses}

	// A claim is made once, and stays.
	volumeClaims = &kind{name: "PersistentVolumeClaim", resource: corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), content: []string{"spec"}, generalize: generalizeClaim}
)

// key names an object, in both clusters.
type key struct {
	kind            *kind
	namespace, name string
}

func (k key) String() string {
	return k.kind.name + " " + k.name
}

// generalizeSecret keeps a target from deleting a token as one that it did not issue.
func generalizeSecret(secret *unstructured.Unstructured) {
	if secret.Object["type"] == string(corev1.SecretTypeServiceAccountToken) {
		secret.Object["type"] = string(corev1.SecretTypeOpaque)
	}
}

func generalizeService(service *unstructured.Unstructured) {
	spec, _ := service.Object["spec"].(map[string]any)
	if spec["clusterIP"] != corev1.ClusterIPNone {
		delete(spec, "clusterIP")
	}
	for _, field := range []string{"clusterIPs", "externalIPs", "loadBalancerIP", "healthCheckNodePort", "ipFamilies", "ipFamilyPolicy"} {
		delete(spec, field)
	}
	ports, _ := spec["ports"].([]any)
	for _, port := range ports {
		if port, ok := port.(map[string]any); ok {
			delete(port, "nodePort")
		}
	}
}

func generalizeClaim(claim *unstructured.Unstructured) {
	unstructured.RemoveNestedField(claim.Object, "spec", "volumeName")
}

// staysBehind reports whether an annotation describes the original, or would have
// a deployment tool in the target take the copy for its own.
func staysBehind(annotation string) bool {
	domain, name, _ := strings.Cut(annotation, "/")
	return annotation == "cloud.google.com/neg-status" || slices.Contains([]string{
		"kubectl.kubernetes.io", "outrigger.dev", "pv.kubernetes.io", "volume.kubernetes.io", "volume.beta.kubernetes.io", "meta.helm.sh", "argocd.argoproj.io",
	}, domain) || domain == "ingress.kubernetes.io" && slices.Contains([]string{
		"backends", "url-map", "forwarding-rule", "target-proxy", "https-forwarding-rule", "https-target-proxy", "redirect-url-map", "ssl-cert", "static-ip",
	}, name)
}

// contentOf returns the parts of an object that would be the same in any cluster.
func (k *kind) contentOf(object *unstructured.Unstructured) map[string]any {
	general := object.DeepCopy()
	if k.generalize != nil {
		k.generalize(general)
	}
	maps.DeleteFunc(general.Object, func(field string, _ any) bool { return !slices.Contains(k.content, field) })
	return general.Object
}

func (k *kind) alike(a, b *unstructured.Unstructured) bool {
	return equality.Semantic.DeepEqual(k.contentOf(a), k.contentOf(b))
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:10])
}

func nameDigest(object metav1.Object) string {
	return digest([]byte(object.GetNamespace() + "/" + object.GetName()))
}

// copyOf returns an original's copy, with the given labels added. It keeps what the
// target has added to an existing copy, which may be nil.
func (k *kind) copyOf(original, existing *unstructured.Unstructured, marks labels.Set) *unstructured.Unstructured {
	result := &unstructured.Unstructured{Object: map[string]any{}}
	if existing != nil {
		result = existing.DeepCopy()
	}
	result.SetGroupVersionKind(k.resource.GroupVersion().WithKind(k.name))
	result.SetNamespace(original.GetNamespace())
	result.SetName(original.GetName())

	before, content, notes := result.GetAnnotations(), k.contentOf(original), labels.Set{}
	current := existing != nil && k.alike(original, existing)
	if spec, found := content["spec"]; found {
		encoded, _ := json.Marshal(spec) // It was decoded from JSON.
		notes[copiedSpec] = digest(encoded)
		current = current || before[copiedSpec] == notes[copiedSpec]
	}
	if !current {
		k.replaceContent(result, content)
	}

	annotations := original.GetAnnotations()
	maps.DeleteFunc(annotations, func(name, _ string) bool { return staysBehind(name) })
	notes[copiedLabels] = strings.Join(slices.Sorted(maps.Keys(original.GetLabels())), ",")
	notes[copiedAnnotations] = strings.Join(slices.Sorted(maps.Keys(annotations)), ",")
	marks = labels.Merge(marks, labels.Set{copyOfLabel: nameDigest(original)})
	result.SetLabels(overlay(result.GetLabels(), before[copiedLabels], original.GetLabels(), marks))
	result.SetAnnotations(overlay(before, before[copiedAnnotations], annotations, notes))
	return result
}

func (k *kind) replaceContent(object *unstructured.Unstructured, content map[string]any) {
	class, _, _ := unstructured.NestedString(object.Object, "spec", k.classField)
	maps.DeleteFunc(object.Object, func(field string, _ any) bool { return slices.Contains(k.content, field) })
	maps.Copy(object.Object, content)
	// Only a Service of type LoadBalancer may have a class.
	if spec, ok := content["spec"].(map[string]any); ok && class != "" && spec[k.classField] == nil &&
		(spec["type"] == nil || spec["type"] == string(corev1.ServiceTypeLoadBalancer)) {
		spec[k.classField] = class
	}
}

// overlay replaces the keys that were copied before, which are separated by commas,
// with the original's, and sets those of ours that have a value.
func overlay(present labels.Set, copied string, original, ours labels.Set) labels.Set {
	result := labels.Merge(present, nil)
	for name := range strings.SplitSeq(copied, ",") {
		delete(result, name)
	}
	maps.Copy(result, original)
	for name, value := range ours {
		if result[name] = value; value == "" {
			delete(result, name)
		}
	}
	if len(result) == 0 {
		return nil
	}
	return result
}
