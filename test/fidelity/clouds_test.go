package fidelity

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// inject acts as the clouds' webhooks do: it adds a token's volume and variables, but keeps those that exist.
func inject(f *fixture.Fixture, cluster *lab.Cluster, volume, variable string) {
	f.Helper()
	f.Mutate(cluster, fmt.Sprintf("!object.spec.?volumes.orValue([]).exists(v, v.name == %q)", volume), fmt.Sprintf(`[
JSONPatch{op: "add", path: "/spec/volumes/-", value: Object.spec.volumes{name: %[1]q, emptyDir: Object.spec.volumes.emptyDir{}}},
JSONPatch{op: "add", path: "/spec/containers/0/volumeMounts/-", value: Object.spec.containers.volumeMounts{name: %[1]q, mountPath: "/token"}}] +
(has(object.spec.containers[0].env) ? [] : [JSONPatch{op: "add", path: "/spec/containers/0/env", value: []}]) +
[%[2]q, "AWS_REGION"].filter(name, !object.spec.containers[0].?env.orValue([]).exists(e, e.name == name)).map(name,
JSONPatch{op: "add", path: "/spec/containers/0/env/-", value: Object.spec.containers.env{name: name, value: %[3]q}})`, volume, variable, cluster.Name),
		func(trial *corev1.Pod) bool { return len(trial.Spec.Volumes) == 2 })
}

func wantVariables(f *fixture.Fixture, delegate *corev1.Pod, want map[string]string) {
	f.Helper()
	got := map[string]string{}
	for _, variable := range delegate.Spec.Containers[0].Env {
		got[variable.Name] = variable.Value
	}
	if diff := cmp.Diff(want, got); diff != "" {
		f.Errorf("the variables of %s (-want +got):\n%s", delegate.Name, diff)
	}
}

func ownRegion(pod *corev1.Pod) {
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "AWS_REGION", Value: "own"}}
}

func TestTheTargetsOwnIdentityWins(t *testing.T) {
	for name, test := range map[string]struct{ here, there, variable string }{
		"IRSA":  {"aws-iam-token", "aws-iam-token", "AWS_ROLE_ARN"},
		"Azure": {"azure-workload-identity-reserved-1", "azure-workload-identity-reserved-2", "AZURE_CLIENT_ID"},
	} {
		t.Run(name, func(t *testing.T) {
			f := fixture.Parallel(t)
			inject(f, f.Source, test.here, test.variable)
			inject(f, one, test.there, test.variable)
			wantVariables(f, f.AwaitRunningIn(f.Submit("replaced", ownRegion, fixture.OnlyIn(one)), one), map[string]string{test.variable: one.Name, "AWS_REGION": "own"})
			wantVariables(f, f.AwaitRunningIn(f.Submit("kept", ownRegion, fixture.OnlyIn(two)), two), map[string]string{test.variable: f.Source.Name, "AWS_REGION": "own"})
		})
	}
}

func TestAPodGoesNowhereWithoutAnIdentity(t *testing.T) {
	f := fixture.Parallel(t)
	inject(f, f.Source, "eks-pod-identity-token", "AWS_CONTAINER_CREDENTIALS_FULL_URI")
	f.Create(f.Source, &corev1.ServiceAccount{ObjectMeta: f.Meta("trainer")})
	f.Create(two, &corev1.ServiceAccount{ObjectMeta: f.Meta("trainer")})
	account := f.Spec("serviceAccountName: trainer")
	f.AwaitMessage(f.Submit("refused", account, fixture.OnlyIn(one)), "no identity there", "EKS Pod Identity", "ServiceAccount trainer")
	wantVariables(f, f.AwaitRunningIn(f.Submit("own", account, fixture.OnlyIn(two)), two), map[string]string{})
}

func TestTheTargetsOwnSidecarWins(t *testing.T) {
	f := fixture.Parallel(t)
	for _, cluster := range []*lab.Cluster{f.Source, one} {
		f.Create(cluster, &corev1.ConfigMap{ObjectMeta: f.Meta("istio-ca-root-cert"), Data: map[string]string{"root-cert.pem": cluster.Name}})
		f.Mutate(cluster, "!object.spec.containers.exists(c, c.name == 'istio-proxy')", fmt.Sprintf(`[
JSONPatch{op: "add", path: "/spec/containers/-", value: Object.spec.containers{name: "istio-proxy", image: %q}},
JSONPatch{op: "add", path: "/spec/volumes/-", value: Object.spec.volumes{name: "istiod-ca-cert", configMap: Object.spec.volumes.configMap{name: "istio-ca-root-cert"}}}]`, cluster.Name),
			func(trial *corev1.Pod) bool { return len(trial.Spec.Containers) == 2 })
	}
	pod := f.Submit("pod", fixture.OnlyIn(one))
	if containers := f.AwaitRunningIn(pod, one).Spec.Containers; len(containers) != 2 || containers[1].Image != one.Name {
		t.Errorf("the delegate has %+v", containers)
	}
	awaitReady(f, f.Source, pod, true)

	t.Log("The source's does not get another mesh's certificate")
	f.Create(two, &corev1.ConfigMap{ObjectMeta: f.Meta("istio-ca-root-cert"), Data: map[string]string{"root-cert.pem": two.Name}})
	f.AwaitMessage(f.Submit("kept", fixture.OnlyIn(two)), "does not inject Istio")
}

func TestAPodFromGKERunsElsewhere(t *testing.T) {
	f := fixture.Parallel(t)
	f.AwaitRunningIn(f.Submit("pod", fixture.OnlyIn(one), f.Spec("schedulerName: gke.io/optimize-utilization-scheduler")), one)
}

func TestATaintThatTheTargetsAdmissionToleratesHidesNoRoom(t *testing.T) {
	f := fixture.Parallel(t)
	f.AddDevices(two, 1)
	f.Mutate(two, "true", fmt.Sprintf(`[JSONPatch{op: "add", path: "/spec/tolerations/-", value: Object.spec.tolerations{key: %q, operator: "Exists", effect: "NoSchedule"}}]`, f.Device),
		func(trial *corev1.Pod) bool { return len(trial.Spec.Tolerations) == 3 })
	// Or else it would wait for target-1 to grow.
	f.AwaitRunningIn(f.Submit("pod", fixture.Needs(f.Device, "1")), two)
}
