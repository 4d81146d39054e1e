package install

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// replicas counts the chart's defaults: two of the proxy and two of the agent.
const replicas = 4

func TestHelmInstallsAndUpgradesUnderARunningPod(t *testing.T) {
	f := fixture.New(t, shared)
	unpackRelease(f)

	start := time.Now()
	install(f)
	t.Logf("helm install: %s", time.Since(start))
	plugin(f, "join", f.Source.Name)

	pod, delegate := runPod(f, "before")
	wantHealthy(f, ownPods(f))
	f.Must(fixture.Contains(plugin(f, "check"), "Outrigger "+version, "read those of"))

	start = time.Now()
	helm(f, "upgrade", "--reset-then-reuse-values", "--set", "source.podAnnotations.upgraded=yes,target.podAnnotations.upgraded=yes")
	f.Eventually("the old replicas are gone", func() error {
		for _, own := range ownPods(f) {
			if own.Annotations["upgraded"] != "yes" {
				return fmt.Errorf("%s is left", own.Name)
			}
		}
		return nil
	})
	t.Logf("helm upgrade: %s", time.Since(start))

	// Once this runs, the new leaders have seen the first pod too.
	runPod(f, "after")
	wantHealthy(f, ownPods(f))
	wantUndisturbed(f, pod)
	wantUndisturbed(f, delegate)

	runGPUJob(f, f.Targets[0])

	plugin(f, "uninstall", "--yes")
	f.Run("helm", "uninstall", "outrigger", "--namespace", lab.Namespace)
	f.AwaitGone(f.Source, delegate)
	f.AwaitGone(f.Source, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName}})
}

// runGPUJob runs the example in another cluster, whose GPU pool is at zero.
func runGPUJob(f *fixture.Fixture, target *lab.Cluster) {
	f.Helper()
	f.Use(unpackProgram(f))
	f.Must(target.Reinstall(f.Ctx, nil))
	url, err := node.Expose(target)
	f.Must(err)
	plugin(f, "join", target.Name, "--server", url)
	// Or the Job could wait in the source, which has no autoscaler.
	self := f.ClusterTarget(f.Source)
	f.Edit(f.Source, self, func() { self.Spec.ScaleUp.Enabled = new(false) })

	f.Run("kubectl", "create", "namespace", "demo", "--context", target.Name)
	f.Run("kubectl", "label", "namespace", "demo", "outrigger.dev/enabled=true", "--context", target.Name)
	f.Run("kubectl", "apply", "--filename", filepath.Join(root(f), "examples", "gpu-job.yaml"))
	f.AwaitJob(&batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "demo", Name: "train"}}, batchv1.JobComplete)
	if added := f.NodesOf(lab.GPU); len(added) != 1 {
		f.Errorf("the GPU nodes are %v, want one", added)
	}
}

// runPod returns a proxy pod and its delegate, once the container has printed something.
func runPod(f *fixture.Fixture, name string) (pod, delegate *corev1.Pod) {
	f.Helper()
	pod = f.Submit(name, realnode.Shell("echo started; sleep infinity"))
	f.Await(f.Source, pod, "is Ready", func() error {
		return fixture.Want(fixture.Ready(pod), "it is %s: %s", pod.Status.Phase, fixture.Message(pod))
	})
	delegate = f.AwaitRunningIn(pod, f.Source)
	f.Eventually(delegate.Name+" prints", func() error { return fixture.Contains(f.Kubectl("logs", delegate.Name), "started") })
	return pod, delegate
}

func wantHealthy(f *fixture.Fixture, own []corev1.Pod) {
	f.Helper()
	if len(own) != replicas {
		f.Errorf("Outrigger has %d pods, want %d", len(own), replicas)
	}
	for _, pod := range own {
		if pod.Spec.NodeName != node.Name || !fixture.Ready(&pod) || pod.Status.ContainerStatuses[0].RestartCount > 0 {
			f.Errorf("%s, on %q, has %+v", pod.Name, pod.Spec.NodeName, pod.Status)
		}
	}
}

// wantUndisturbed compares the status too. That has the container's ID and restarts, and the
// time at which each condition last changed.
func wantUndisturbed(f *fixture.Fixture, before *corev1.Pod) {
	f.Helper()
	after := before.DeepCopy()
	f.Must(f.Reload(f.Source, after))
	if after.UID != before.UID || after.DeletionTimestamp != nil {
		f.Errorf("%s was deleted", before.Name)
	}
	if diff := cmp.Diff(before.Status, after.Status); diff != "" {
		f.Errorf("the status of %s changed (-before +after):\n%s", before.Name, diff)
	}
}
