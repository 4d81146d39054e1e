package follow

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/copies"
)

// copiedSpec holds a digest of a copy's spec as it was sent, before the target's admission.
const copiedSpec = "outrigger.dev/copied-spec"

// kind says how the objects of one kind are copied. Copies stay unstructured, so that they
// keep fields which are newer than this program.
type kind struct {
	// content are the top-level fields to copy.
	content []string
	// generalize, if set, removes what holds in one cluster only.
	generalize func(*unstructured.Unstructured)
	// immutable are the fields that Kubernetes lets no update change.
	immutable []string
	// classField is a field of the spec that a cluster defaults only on creation.
	classField string
	// accessory objects may be missing without keeping the pod from a target.
	accessory bool
}

var kinds = map[copies.Kind]kind{
	copies.ConfigMaps: {content: []string{"data", "binaryData"}},
	copies.Secrets:    {content: []string{"type", "data"}, generalize: generalizeSecret, immutable: []string{"type"}},
	// What an account adds to its pods, it has added in the source already.
	copies.ServiceAccounts: {},
	copies.ClaimTemplates:  {content: []string{"spec"}, immutable: []string{"spec"}},
	copies.Services: {
		content: []string{"spec"}, generalize: generalizeService, classField: "loadBalancerClass", accessory: true,
		immutable: []string{"spec.clusterIP", "spec.clusterIPs[0]", "spec.loadBalancerClass"},
	},
	copies.Ingresses:       {content: []string{"spec"}, classField: "ingressClassName", accessory: true},
	copies.ServiceExports:  {content: []string{"spec"}, accessory: true},
	copies.NetworkPolicies: {content: []string{"spec"}},
	copies.Budgets:         {content: []string{"spec"}},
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

// contentOf returns the parts of an object that would be the same in any cluster.
func (k kind) contentOf(object *unstructured.Unstructured) map[string]any {
	general := object.DeepCopy()
	if k.generalize != nil {
		k.generalize(general)
	}
	maps.DeleteFunc(general.Object, func(field string, _ any) bool { return !slices.Contains(k.content, field) })
	return general.Object
}

func (k kind) alike(a, b *unstructured.Unstructured) bool {
	return equality.Semantic.DeepEqual(k.contentOf(a), k.contentOf(b))
}

// needsReplacing reports whether an update failed only on fields that no update can change. A
// policy's refusal names none of them, whatever its words are, and must not be got round.
func (k kind) needsReplacing(err error) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil {
		return false
	}
	causes := refusal.ErrStatus.Details.Causes
	return len(causes) > 0 && !slices.ContainsFunc(causes, func(cause metav1.StatusCause) bool {
		return cause.Type != metav1.CauseTypeFieldValueInvalid || !slices.Contains(k.immutable, cause.Field)
	})
}

// copyOf returns an original's copy. It keeps what the target has added to an existing
// copy, which may be nil.
func (k kind) copyOf(original, existing *unstructured.Unstructured, marks copies.Marks, excludedKeys []string) *unstructured.Unstructured {
	result := &unstructured.Unstructured{Object: map[string]any{}}
	if existing != nil {
		result = existing.DeepCopy()
	}
	result.SetGroupVersionKind(original.GroupVersionKind())

	content := k.contentOf(original)
	current := existing != nil && k.alike(original, existing)
	if spec, found := content["spec"]; found {
		encoded, _ := json.Marshal(spec) // It was decoded from JSON.
		digest := copies.Digest(encoded)
		marks.Annotations = labels.Merge(marks.Annotations, labels.Set{copiedSpec: digest})
		current = current || result.GetAnnotations()[copiedSpec] == digest
	}
	if !current {
		k.replaceContent(result, content)
	}
	copies.SetMetadata(result, original, marks, excludedKeys)
	return result
}

func (k kind) replaceContent(object *unstructured.Unstructured, content map[string]any) {
	class, _, _ := unstructured.NestedString(object.Object, "spec", k.classField)
	maps.DeleteFunc(object.Object, func(field string, _ any) bool { return slices.Contains(k.content, field) })
	maps.Copy(object.Object, content)
	// Only a Service of type LoadBalancer may have a class.
	if spec, ok := content["spec"].(map[string]any); ok && class != "" && spec[k.classField] == nil &&
		(spec["type"] == nil || spec["type"] == string(corev1.ServiceTypeLoadBalancer)) {
		spec[k.classField] = class
	}
}
