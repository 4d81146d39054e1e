package injection

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestWithoutGivesWhatTheAuthorWrote(t *testing.T) {
	const managed = `managedFields: [{fieldsV1: {"f:spec": {"f:containers": {'k:{"name":"main"}': {"f:env": {".": {}, 'k:{"name":"AWS_REGION"}': {}}}}}}}]`
	const byHand = `{metadata: {managedFields: [{fieldsV1: {"f:spec": {"f:volumes": {'k:{"name":"aws-iam-token"}': {}}}}}]}, spec: {volumes: [{name: aws-iam-token}], containers: [{name: main}]}}`
	table, err := Load("")
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct{ admitted, written string }{
		"IRSA": {
			`{metadata: {` + managed + `}, spec: {volumes: [{name: aws-iam-token}], containers: [
			  {name: main, env: [{name: AWS_REGION}, {name: AWS_ROLE_ARN}], volumeMounts: [{name: aws-iam-token}]}]}}`,
			`{metadata: {` + managed + `}, spec: {containers: [{name: main, env: [{name: AWS_REGION}]}]}}`,
		},
		"Istio": {
			`{metadata: {annotations: {sidecar.istio.io/status: x, sidecar.istio.io/inject: "true"}}, spec: {initContainers: [{name: istio-init}], containers: [
			  {name: main, readinessProbe: {periodSeconds: 3, httpGet: {path: /app-health/main/readyz, port: 15020}}},
			  {name: istio-proxy, env: [{name: ISTIO_KUBE_APP_PROBERS, value: '{"/app-health/main/readyz": {"tcpSocket": {"port": 80}, "timeoutSeconds": 1}}'}]}]}}`,
			`{metadata: {annotations: {sidecar.istio.io/inject: "true"}}, spec: {containers: [{name: main, readinessProbe: {periodSeconds: 3, tcpSocket: {port: 80}}}]}}`,
		},
		"Linkerd": {
			`{metadata: {labels: {app: a, linkerd.io/control-plane-ns: x}}, spec: {volumes: [{name: linkerd-identity-token}], containers: [{name: linkerd-proxy}, {name: main}]}}`,
			`{metadata: {labels: {app: a}}, spec: {containers: [{name: main}]}}`,
		},
		"a gateway":                               {`{spec: {containers: [{name: istio-proxy}]}}`, `{spec: {containers: [{name: istio-proxy}]}}`},
		"a token that the author mounts":          {byHand, byHand},
		"a volume that only has a sidecar's name": {`{spec: {volumes: [{name: workload-certs}]}}`, `{spec: {volumes: [{name: workload-certs}]}}`},
	} {
		pod := parse(t, strings.ReplaceAll(test.admitted, "\t", " "))
		if diff := cmp.Diff(parse(t, test.written), Without(pod, table.Find(pod)...), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAnOperatorExtendsTheTable(t *testing.T) {
	load := func(content string) (Table, error) {
		path := filepath.Join(t.TempDir(), "injections.yaml")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return Load(path)
	}
	table, err := load("\ufeff- {name: Vault, containers: [vault-*]}\r\n- {name: Istio, containers: [envoy]}\r\n")
	if err != nil {
		t.Fatal(err)
	}
	if found := table.Find(parse(t, `spec: {containers: [{name: vault-agent}, {name: istio-proxy}]}`)); len(found) != 1 || found[0].Name != "Vault" {
		t.Errorf("found %+v", found)
	}
	for content, cause := range map[string]string{"- {name: Vault}": "item 1 needs", "- {name: Vault, container: [a]}": `unknown field "container"`} {
		if _, err := load(content); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", content, err)
		}
	}
}
