// Package serving tests what a service needs when its replicas are in several clusters, against
// the lab. test/e2e/traffic sends real requests.
package serving

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

var one, two *lab.Cluster

func TestMain(m *testing.M) {
	fixture.Main(m, lab.Options{Targets: 2}, func(l *lab.Lab) { one, two = l.Targets[0], l.Targets[1] })
}

// deploy creates the Deployment web, each of whose replicas needs a device.
func deploy(f *fixture.Fixture, replicas int32, options ...fixture.PodOption) *appsv1.Deployment {
	f.Helper()
	template, selector := f.Template("web", append(options, f.NeedsDevice())...)
	deployment := &appsv1.Deployment{ObjectMeta: f.Meta("web"), Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: template}}
	f.Create(f.Source, deployment)
	return deployment
}

// runWeb runs a pod labelled app=web in a target, and returns it once it is Ready.
func runWeb(f *fixture.Fixture, name string, target *lab.Cluster, options ...fixture.PodOption) *corev1.Pod {
	f.Helper()
	pod := f.Submit(name, append([]fixture.PodOption{fixture.OnlyIn(target), fixture.Labelled("app", "web")}, options...)...)
	f.Await(f.Source, pod, "is Ready", func() error {
		return fixture.Want(fixture.Ready(pod), "%s %v", fixture.Message(pod), pod.Status.Conditions)
	})
	return pod
}

// delegatesIn returns those that run, and are staying.
func delegatesIn(f *fixture.Fixture, target *lab.Cluster) []corev1.Pod {
	f.Helper()
	return slices.DeleteFunc(f.Pods(target, client.HasLabels{v1alpha1.SourceIDLabel}), func(pod corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
	})
}

func awaitDelegates(f *fixture.Fixture, inOne, inTwo int) {
	f.Helper()
	f.Eventually("the replicas run", func() error {
		a, b := len(delegatesIn(f, one)), len(delegatesIn(f, two))
		return fixture.Want(a == inOne && b == inTwo, "the targets run %d and %d, want %d and %d", a, b, inOne, inTwo)
	})
}

// awaitOutput waits until kubectl prints some words, in any order.
func awaitOutput(f *fixture.Fixture, cluster *lab.Cluster, want string, args ...string) {
	f.Helper()
	sorted := func(text string) []string { return slices.Sorted(strings.FieldsSeq(text)) }
	f.Eventually(fmt.Sprint("kubectl ", args, " in ", cluster.Name, " prints ", want), func() error {
		got, err := f.Try("kubectl", append([]string{"--context", cluster.Name, "--namespace", f.Namespace}, args...)...)
		return fixture.Want(err == nil && slices.Equal(sorted(got), sorted(want)), "it prints %q", got)
	})
}
