package containers

import (
	"context"
	"errors"
	"regexp"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// startMetricsServers leaves out the simulated nodes, which have no kubelet to ask.
var startMetricsServers = sync.OnceValue(func() error {
	return errors.Join(
		startMetricsServer(context.Background(), target, "4443", corev1.LabelHostname+"="+node.Name),
		startMetricsServer(context.Background(), shared.Source, "4444", v1alpha1.TargetLabel))
})

func TestTopAndAutoscalerSeeRealUse(t *testing.T) {
	f := parallel(t)
	k := kubectl{f: f}
	// The limit keeps the burner small, and makes its use known. It holds 4 MiB, as top rounds down.
	template, selector := f.Template("burner", realnode.Shell("head -c 4194304 /dev/zero > /dev/shm/ballast; while :; do :; done"),
		container(f, "resources: {requests: {cpu: 10m}, limits: {cpu: 50m}}"))
	burner := &appsv1.Deployment{ObjectMeta: f.Meta("burner"), Spec: appsv1.DeploymentSpec{Selector: selector, Template: template}}
	f.Create(f.Source, burner)
	f.Must(startMetricsServers())
	f.AwaitRollout(burner)
	began, pod := time.Now(), &f.Pods(f.Source)[0]

	awaitMetrics(f, target, f.Delegate(pod, target))
	t.Logf("from Running to metrics in the target: %s", time.Since(began))
	awaitMetrics(f, f.Source, pod)
	t.Logf("to metrics in the source: %s", time.Since(began))

	// From 10m to 99m: around the limit, and not off by a unit.
	k.awaitOutput(`^`+pod.Name+` +[1-9]\dm +[1-9]\d?Mi`, "top", "pod", "--no-headers")
	k.awaitOutput(`(?m)^`+regexp.QuoteMeta(fixture.NodeOf(target))+` +[1-9]\d*m +\d+% +[1-9]\d*Mi`, "top", "node", "--no-headers")

	k.run("autoscale", "deployment", burner.Name, "--min=1", "--max=2", "--cpu=50%")
	f.Await(f.Source, burner, "is scaled up", func() error {
		return fixture.Want(burner.Status.AvailableReplicas == 2, "it has %d of %d replicas", burner.Status.AvailableReplicas, *burner.Spec.Replicas)
	})
	t.Logf("to a second replica: %s", time.Since(began))
}

func awaitMetrics(f *fixture.Fixture, cluster *lab.Cluster, pod *corev1.Pod) {
	f.Helper()
	f.Eventually(cluster.Name+" has metrics for "+pod.Name, func() error {
		return cluster.Clientset.Discovery().RESTClient().Get().AbsPath("/apis/metrics.k8s.io/v1beta1/namespaces", pod.Namespace, "pods", pod.Name).Do(f.Ctx).Error()
	})
}
