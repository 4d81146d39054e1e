package follow

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/internal/copies"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func object(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	return &unstructured.Unstructured{Object: parse[map[string]any](t, text)}
}

func TestCopyOf(t *testing.T) {
	for _, tc := range []struct {
		name                     string
		kind                     copies.Kind
		original, existing, want string
	}{
		{"only content, labels and annotations are copied", copies.ConfigMaps,
			`{metadata: {name: a, uid: u, finalizers: [f], ownerReferences: [{name: o}], labels: {app: x},
  annotations: {team: ml, kubectl.kubernetes.io/last-applied-configuration: "{}"}}, immutable: true, data: {k: v}}`, "",
			`{metadata: {name: a, labels: {app: x, mark: set}, annotations: {team: ml, outrigger.dev/copied-annotations: team, outrigger.dev/copied-labels: app}}, data: {k: v}}`},
		{"what the target added stays, and what the source removed goes", copies.ConfigMaps,
			`{metadata: {name: a}, binaryData: {k: dg==}}`,
			`{metadata: {name: a, uid: u, annotations: {theirs: x, team: ml, outrigger.dev/copied-annotations: team}}, data: {k: v}}`,
			`{metadata: {name: a, uid: u, labels: {mark: set}, annotations: {theirs: x}}, binaryData: {k: dg==}}`},
		{"labels likewise", copies.ConfigMaps, `{metadata: {name: a}}`,
			`{metadata: {name: a, labels: {theirs: x, app: x}, annotations: {outrigger.dev/copied-labels: app}}}`,
			`{metadata: {name: a, labels: {theirs: x, mark: set}}}`},
		{"a changed Ingress keeps the class that the target gave it", copies.Ingresses,
			`{metadata: {name: a}, spec: {rules: [{host: new}]}}`, `{metadata: {name: a}, spec: {ingressClassName: theirs, rules: [{host: old}]}}`,
			`{metadata: {name: a, labels: {mark: set}}, spec: {ingressClassName: theirs, rules: [{host: new}]}}`},
		{"a token becomes plain data", copies.Secrets, `{metadata: {name: a}, type: kubernetes.io/service-account-token}`, "", `{metadata: {name: a, labels: {mark: set}}, type: Opaque}`},
		{"a Service loses its addresses", copies.Services,
			`{metadata: {name: a}, spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], healthCheckNodePort: 30001, ports: [{port: 80, nodePort: 30000}], future: kept}, status: {}}`, "",
			`{metadata: {name: a, labels: {mark: set}}, spec: {ports: [{port: 80}], future: kept}}`},
		{"but not the target's", copies.Services,
			`{metadata: {name: a}, spec: {clusterIP: 10.0.0.1}}`, `{metadata: {name: a}, spec: {clusterIP: 10.9.9.9}}`,
			`{metadata: {name: a, labels: {mark: set}}, spec: {clusterIP: 10.9.9.9}}`},
		{"a headless one stays so", copies.Services, `{metadata: {name: a}, spec: {clusterIP: None, clusterIPs: [None]}}`, "", `{metadata: {name: a, labels: {mark: set}}, spec: {clusterIP: None}}`},
	} {
		var existing *unstructured.Unstructured
		if tc.existing != "" {
			existing = object(t, tc.existing)
		}
		got := kinds[tc.kind].copyOf(object(t, tc.original), existing, copies.Marks{Labels: labels.Set{"mark": "set"}}, nil).Object
		delete(got, "apiVersion")
		delete(got, "kind")
		unstructured.RemoveNestedField(got, "metadata", "labels", "outrigger.dev/copy-of")
		unstructured.RemoveNestedField(got, "metadata", "annotations", copiedSpec)
		if annotations, _, _ := unstructured.NestedMap(got, "metadata", "annotations"); len(annotations) == 0 {
			unstructured.RemoveNestedField(got, "metadata", "annotations")
		}
		if diff := cmp.Diff(parse[map[string]any](t, tc.want), got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.name, diff)
		}
	}
}

func TestWhatAdmissionDidToASpecIsNotUndone(t *testing.T) {
	original, services := object(t, "{metadata: {name: a}, spec: {type: LoadBalancer}}"), kinds[copies.Services]
	admitted := services.copyOf(original, nil, copies.Marks{}, nil)
	admitted.Object["spec"].(map[string]any)["trafficDistribution"] = "PreferClose"
	if diff := cmp.Diff(admitted, services.copyOf(original, admitted, copies.Marks{}, nil)); diff != "" {
		t.Errorf("the copy would be rewritten (-is +would be):\n%s", diff)
	}
}

func TestOnlyAnImmutableFieldReplacesACopy(t *testing.T) {
	invalid := func(errs ...*field.Error) *apierrors.StatusError {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, "web", errs)
	}
	class := field.Invalid(field.NewPath("spec", "loadBalancerClass"), "other", "may not change once set")
	byPolicy := invalid()
	byPolicy.ErrStatus.Details.Causes = []metav1.StatusCause{{Message: "spec.loadBalancerClass is immutable"}}
	for name, tc := range map[string]struct {
		err  error
		want bool
	}{
		"success":                      {nil, false},
		"Kubernetes' own rule":         {invalid(class), true},
		"that, and another fault":      {invalid(class, field.Required(field.NewPath("spec", "ports"), "")), false},
		"another field, in such words": {invalid(field.Invalid(field.NewPath("metadata", "labels"), "team", "field is immutable")), false},
		"an admission policy":          {byPolicy, false},
		"a webhook":                    {apierrors.NewForbidden(schema.GroupResource{}, "web", class), false},
		"no cause":                     {invalid(), false},
	} {
		if got := kinds[copies.Services].needsReplacing(tc.err); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAPlainPodNeedsNothing(t *testing.T) {
	pod := parse[corev1.Pod](t, "spec: {serviceAccountName: default, volumes: [{projected: {sources: [{configMap: {name: kube-root-ca.crt}}]}}]}")
	around := &surroundings{services: []*corev1.Service{{}}}
	if got := around.needs(&pod); len(got) > 0 {
		t.Errorf("it needs %v", got)
	}
}
