package integration

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestExamples(t *testing.T) {
	demo := fixture.NewIn(t, shared, "demo")

	t.Run("gpu-job", func(t *testing.T) {
		f := demo.For(t)
		f.Autoscale(lab.Pool{Shape: lab.GPU, Max: 1}, f.Targets...)
		f.Run("kubectl", "apply", "-f", fixture.Example("gpu-job.yaml"))
		f.AwaitJob(&batchv1.Job{ObjectMeta: f.Meta("train")}, batchv1.JobComplete)
		if nodes := f.NodesOf(lab.GPU); len(nodes) != 1 {
			t.Errorf("the targets added %v, want one node", nodes)
		}
	})

	t.Run("spread", func(t *testing.T) {
		f := demo.For(t)
		// Another namespace's Target is not a place to spread to.
		joinNamespace(fixture.Alone(t), one)
		f.Run("kubectl", "apply", "-f", fixture.Example("spread.yaml"))
		f.AwaitRollout(&appsv1.Deployment{ObjectMeta: f.Meta("web")})
		for _, target := range f.Targets {
			if count := len(f.Pods(target)); count != 2 {
				t.Errorf("%s runs %d pods, want 2", target.Name, count)
			}
		}
	})

	t.Run("declared-pools", func(t *testing.T) {
		f := demo.For(t)
		f.EditTarget(three, func(*v1alpha1.ClusterTarget) {})
		f.Run("kubectl", "patch", "clustertarget", three.Name, "--type", "merge", "--patch-file", fixture.Example("declared-pools.yaml"))
		f.AwaitReady(f.ClusterTarget(three), "Connected")
		pod := f.Submit("large", fixture.Needs(lab.ResourceGPU, "8"), func(pod *corev1.Pod) {
			pod.Spec.NodeSelector = map[string]string{"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}
			pod.Spec.Tolerations = []corev1.Toleration{{Key: string(lab.ResourceGPU), Operator: corev1.TolerationOpExists}}
		})
		if target, _ := f.AwaitCandidate(pod); target != three {
			t.Errorf("the pod waits in %s, but %s declares its pool", target.Name, three.Name)
		}
	})

	t.Run("values-pack", func(t *testing.T) {
		f := demo.For(t)
		values, err := lab.ReadValues(fixture.Example("values-pack.yaml"))
		f.Must(err)
		f.Reinstall(values)
		perNode := burst(f, 4, fixture.Needs("cpu", "2"), fixture.Needs("memory", "8Gi"))
		if diff := cmp.Diff([]int{4}, slices.Collect(maps.Values(perNode))); diff != "" {
			t.Errorf("pods per target (-want +got):\n%s", diff)
		}
	})
}
