package translate

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func expect(t *testing.T, what string, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func templateOf(t *testing.T, pod string) *corev1.PodTemplateSpec {
	t.Helper()
	proxy := parse[corev1.Pod](t, pod)
	if err := election.Elect(proxy, []string{"proxy"}); err != nil {
		t.Fatal(err)
	}
	before := proxy.DeepCopy()
	template, err := Template(proxy)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "the cached pod", before, proxy)
	return template
}

func TestTemplate(t *testing.T) {
	got := templateOf(t, `
metadata:
  name: train
  labels: {app: train}
  annotations: {note: kept, outrigger.dev/elect: "", kubectl.kubernetes.io/last-applied-configuration: "{}"}
  finalizers: [batch.kubernetes.io/job-tracking]
  ownerReferences: [{kind: Workflow, controller: true}]
spec:
  nodeSelector: {gpu: h100}
  priorityClassName: high
  priority: 10
  preemptionPolicy: Never
  overhead: {cpu: 1}
  ephemeralContainers: [{name: debug}]
  readinessGates: [{conditionType: balancer}]
  initContainers: [{env: [{valueFrom: {fieldRef: {fieldPath: metadata.name}}}], volumeMounts: [{name: kube-api-access-x}]}]
  containers: [{env: [{valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}, {valueFrom: {}}], volumeMounts: [{name: kube-api-access-x}, {name: a}]}]
  volumes:
  - {name: kube-api-access-x, projected: {}}
  - {name: a, downwardAPI: {items: [{fieldRef: {fieldPath: metadata.name}}]}}
  - {name: b, projected: {sources: [{downwardAPI: {items: [{fieldRef: {fieldPath: metadata.name}}]}}]}}`)
	expect(t, "template", parse[corev1.PodTemplateSpec](t, `
metadata:
  labels: {app: train}
  annotations: {note: kept, outrigger.dev/source-pod: train}
spec:
  hostname: train
  nodeSelector: {gpu: h100}
  priorityClassName: high
  initContainers: [{env: [{valueFrom: {fieldRef: &name {fieldPath: "metadata.annotations['outrigger.dev/source-pod']"}}}]}]
  containers: [{env: [{valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}, {valueFrom: {}}], volumeMounts: [{name: a}]}]
  volumes:
  - {name: a, downwardAPI: {items: [{fieldRef: *name}]}}
  - {name: b, projected: {sources: [{downwardAPI: {items: [{fieldRef: *name}]}}]}}`), got)
}

func TestAPodWithNoTokenGetsNone(t *testing.T) {
	expect(t, "automountServiceAccountToken", new(false), templateOf(t, "metadata: {name: a}").Spec.AutomountServiceAccountToken)
}

func TestHostname(t *testing.T) {
	long := strings.Repeat("a", 62)
	for _, tc := range []struct{ name, pod, spec, want string }{
		{"the user's is kept", "web-0", "hostname: own", "hostname: own"},
		{"the host's network has the host's", "web-0", "hostNetwork: true", "hostNetwork: true"},
		{"a long name is cut as a kubelet cuts it", long + "-tail", "", "hostname: " + long},
		{"a dot needs the override", "a.b", "", "{hostname: a-b, hostnameOverride: a.b}"},
		{"which an FQDN rules out", "a.b", "setHostnameAsFQDN: true", "{hostname: a-b, setHostnameAsFQDN: true}"},
	} {
		got := templateOf(t, "{metadata: {name: "+tc.pod+"}, spec: {"+tc.spec+"}}").Spec
		got.AutomountServiceAccountToken = nil
		expect(t, tc.name, parse[corev1.PodSpec](t, tc.want), &got)
	}
}

func TestADelegateBlocksScaleDownAsItsPodWould(t *testing.T) {
	const job = "ownerReferences: [{kind: Job, controller: true}], "
	for _, tc := range []struct{ name, metadata, volume, want string }{
		{"a bare pod blocks", "", "", ""},
		{"a Job's does not", job, "", "true"},
		{"unless its user says so", job + "annotations: {" + safeToEvict + `: "false"}`, "", "false"},
		{"or it is a system pod", job + "namespace: kube-system", "", ""},
		{"or it has local storage", job, "{name: tmp, emptyDir: {}}", ""},
		{"which memory is not", job, "{name: tmp, emptyDir: {medium: Memory}}", "true"},
		{"nor a volume marked as disposable", job + "annotations: {" + safeToEvictLocalVolumes + `: "a,tmp"}`, "{name: tmp, hostPath: {}}", "true"},
	} {
		expect(t, tc.name, tc.want, templateOf(t, "{metadata: {"+tc.metadata+"}, spec: {volumes: ["+tc.volume+"]}}").Annotations[safeToEvict])
	}
}

func TestAPodThatTalksToTheSourceSeesItsUIDThere(t *testing.T) {
	for annotation, want := range map[string]string{"true": "metadata.annotations['outrigger.dev/source-pod-uid']", "false": "metadata.uid"} {
		proxy := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "pod", UID: "proxy", Annotations: map[string]string{v1alpha1.SourceAPIAnnotation: annotation}},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Env: []corev1.EnvVar{
				{Name: "UID", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.uid"}}},
			}}}},
		}
		if err := election.Elect(proxy, []string{"proxy"}); err != nil {
			t.Fatal(err)
		}
		template, err := Template(proxy)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, "the field", want, template.Spec.Containers[0].Env[0].ValueFrom.FieldRef.FieldPath)
		expect(t, "the annotation", annotation == "true", template.Annotations[v1alpha1.SourcePodUIDAnnotation] == "proxy")
	}
}
