// Package pricing tests models of GPU, prices and moves against the lab.
package pricing

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

var one, two *lab.Cluster

func TestMain(m *testing.M) {
	fixture.Main(m, lab.Options{Targets: 2}, func(l *lab.Lab) { one, two = l.Targets[0], l.Targets[1] })
}

// shape returns a pool of nodes with so many of the test's device, and labels in pairs.
func shape(f *fixture.Fixture, pool string, devices int, labels ...string) lab.Shape {
	s := f.DeviceShape(devices)
	s.Pool, s.Labels = pool, map[string]string{}
	for i := 0; i < len(labels); i += 2 {
		s.Labels[labels[i]] = labels[i+1]
	}
	return s
}

// declare merges YAML into a target's spec until the test ends.
func declare(f *fixture.Fixture, target *lab.Cluster, spec string) {
	f.Helper()
	f.EditTarget(target, func(object *v1alpha1.ClusterTarget) { f.Must(yaml.UnmarshalStrict([]byte(spec), &object.Spec)) })
	object := f.ClusterTarget(target)
	f.Await(f.Source, object, "has been seen", func() error {
		return fixture.Want(object.Status.Conditions[0].ObservedGeneration == object.Generation, "not yet")
	})
}

// usePolicy returns the namespace's one PlacementPolicy, once it is in effect.
func usePolicy(f *fixture.Fixture, fields string) *v1alpha1.PlacementPolicy {
	f.Helper()
	f.Apply(f.Source, `{apiVersion: outrigger.dev/v1alpha1, kind: PlacementPolicy, metadata: {name: policy}, spec: {podSelector: {matchLabels: {app: web}}, `+fields+`}}`)
	policy := &v1alpha1.PlacementPolicy{ObjectMeta: f.Meta("policy")}
	f.Await(f.Source, policy, "is in effect", func() error {
		return fixture.Want(len(policy.Status.Conditions) > 0 && policy.Status.Conditions[0].ObservedGeneration == policy.Generation, "not yet")
	})
	return policy
}

// runsOn submits a pod that needs one device, and fails unless its delegate runs on a node.
func runsOn(f *fixture.Fixture, name string, target *lab.Cluster, node *corev1.Node, options ...fixture.PodOption) *corev1.Pod {
	f.Helper()
	pod := f.Submit(name, append(options, f.NeedsDevice())...)
	if delegate := f.AwaitRunningIn(pod, target); delegate.Spec.NodeName != node.Name {
		f.Fatalf("%s runs on %s, want %s", name, delegate.Spec.NodeName, node.Name)
	}
	return pod
}

func plugin(f *fixture.Fixture, args ...string) string {
	f.Helper()
	return f.Run("kubectl-outrigger", append(args, "--namespace", f.Namespace)...)
}
