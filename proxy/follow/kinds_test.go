package follow

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestCopyOf(t *testing.T) {
	for _, tc := range []struct {
		name                     string
		kind                     *kind
		original, existing, want string
	}{
		{"only content, labels and annotations are copied", configMaps,
			`{metadata: {name: a, uid: u, finalizers: [f], ownerReferences: [{name: o}], labels: {app: x},
  annotations: {team: ml, kubectl.kubernetes.io/last-applied-configuration: "{}"}}, immutable: true, data: {k: v}}`, "",
			`{metadata: {name: a, labels: {app: x, mark: set}, annotations: {team: ml, outrigger.dev/copied-annotations: team, outrigger.dev/copied-labels: app}}, data: {k: v}}`},
		{"what the target added stays, and what the source removed goes", configMaps,
			`{metadata: {name: a}, binaryData: {k: dg==}}`,
			`{metadata: {name: a, uid: u, annotations: {theirs: x, team: ml, outrigger.dev/copied-annotations: team}}, data: {k: v}}`,
			`{metadata: {name: a, uid: u, labels: {mark: set}, annotations: {theirs: x}}, binaryData: {k: dg==}}`},
		{"labels likewise", configMaps, `{metadata: {name: a}}`,
			`{metadata: {name: a, labels: {theirs: x, app: x}, annotations: {outrigger.dev/copied-labels: app}}}`,
			`{metadata: {name: a, labels: {theirs: x, mark: set}}}`},
		{"a changed Ingress keeps the class that the target gave it", ingresses,
			`{metadata: {name: a}, spec: {rules: [{host: new}]}}`, `{metadata: {name: a}, spec: {ingressClassName: theirs, rules: [{host: old}]}}`,
			`{metadata: {name: a, labels: {mark: set}}, spec: {ingressClassName: theirs, rules: [{host: new}]}}`},
		{"a token becomes plain data", secrets, `{metadata: {name: a}, type: kubernetes.io/service-account-token}`, "", `{metadata: {name: a, labels: {mark: set}}, type: Opaque}`},
		{"a Service loses its addresses", services,
			`{metadata: {name: a}, spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], healthCheckNodePort: 30001, ports: [{port: 80, nodePort: 30000}], future: kept}, status: {}}`, "",
			`{metadata: {name: a, labels: {mark: set}}, spec: {ports: [{port: 80}], future: kept}}`},
		{"but not the target's", services,
			`{metadata: {name: a}, spec: {clusterIP: 10.0.0.1}}`, `{metadata: {name: a}, spec: {clusterIP: 10.9.9.9}}`,
			`{metadata: {name: a, labels: {mark: set}}, spec: {clusterIP: 10.9.9.9}}`},
		{"a headless one stays so", services, `{metadata: {name: a}, spec: {clusterIP: None, clusterIPs: [None]}}`, "", `{metadata: {name: a, labels: {mark: set}}, spec: {clusterIP: None}}`},
	} {
		var existing *unstructured.Unstructured
		if tc.existing != "" {
			existing = &unstructured.Unstructured{Object: parse[map[string]any](t, tc.existing)}
		}
		got := tc.kind.copyOf(&unstructured.Unstructured{Object: parse[map[string]any](t, tc.original)}, existing, labels.Set{"mark": "set"}).Object
		delete(got, "apiVersion")
		delete(got, "kind")
		unstructured.RemoveNestedField(got, "metadata", "labels", copyOfLabel)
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
	original := &unstructured.Unstructured{Object: parse[map[string]any](t, "{metadata: {name: a}, spec: {type: LoadBalancer}}")}
	admitted := services.copyOf(original, nil, nil)
	admitted.Object["spec"].(map[string]any)["trafficDistribution"] = "PreferClose"
	if diff := cmp.Diff(admitted, services.copyOf(original, admitted, nil)); diff != "" {
		t.Errorf("the copy would be rewritten (-is +would be):\n%s", diff)
	}
}

func TestACloneOfACopyIsNotOurs(t *testing.T) {
	o := &Outpost{session: &fleet.Session{Labels: labels.Set{"mark": "set"}}}
	object := secrets.copyOf(&unstructured.Unstructured{Object: parse[map[string]any](t, "metadata: {name: a}")}, nil, o.session.Labels)
	if !o.owns(object) {
		t.Error("the copy is not ours")
	}
	if object.SetName("clone"); o.owns(object) {
		t.Error("its clone is ours")
	}
}

func TestAPlainPodNeedsNothing(t *testing.T) {
	pod := parse[corev1.Pod](t, "spec: {serviceAccountName: default, volumes: [{projected: {sources: [{configMap: {name: kube-root-ca.crt}}]}}]}")
	around := &surroundings{services: []*corev1.Service{{}}}
	if got := around.needs(&pod); len(got) > 0 {
		t.Errorf("it needs %v", got)
	}
}

func TestBarred(t *testing.T) {
	remote, self := &fleet.Member{Node: "remote"}, &fleet.Member{Node: "self", Spec: v1alpha1.TargetSpec{Self: true}}
	for claim, want := range map[string]string{
		"{}":                     "remote self",
		"spec: {volumeName: pv}": "self",
		"{metadata: {annotations: {outrigger.dev/volume: Follow}}, spec: {volumeName: pv}}":      "remote self",
		"{metadata: {annotations: {outrigger.dev/volume-node: remote}}, spec: {volumeName: pv}}": "remote",
		"metadata: {annotations: {outrigger.dev/volume: shared}}":                                "",
	} {
		var open []string
		for _, target := range []*fleet.Member{remote, self} {
			if Barred(new(parse[corev1.PersistentVolumeClaim](t, claim)), target) == "" {
				open = append(open, target.Node)
			}
		}
		if got := strings.Join(open, " "); got != want {
			t.Errorf("%s: its pods may use %q, want %q", claim, got, want)
		}
	}
}
