package workloads

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// scaleUpTimeout is how long survivors wait for a replacement. A node of the lab takes 3 s to come.
const scaleUpTimeout = 15 * time.Second

// runForLong stands in for a container that has work to do. In the lab, a Job's pod would succeed after a second.
const runForLong = `(has(object.metadata.annotations) ? [] : [JSONPatch{op: "add", path: "/metadata/annotations", value: {}}]) +
[JSONPatch{op: "add", path: "/metadata/annotations/" + jsonpatch.escapeKey("` + lab.RunForAnnotation + `"), value: "1h"}]`

// scene is a fixture whose namespace opts all its pods in, and whose targets have no GPU.
type scene struct {
	*fixture.Fixture
}

func newScene(t *testing.T) *scene {
	t.Helper()
	s := &scene{Fixture: fixture.Alone(t)}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}
	s.Edit(s.Source, namespace, func() { namespace.Labels[v1alpha1.ElectAllLabel] = "true" })
	s.Eventually("the namespace elects its pods", func() error {
		pod := s.Pod("trial", fixture.NotElected)
		s.Must(s.Source.Client.Create(s.Ctx, pod, client.DryRunAll))
		return fixture.Want(pod.Spec.SchedulerName != corev1.DefaultSchedulerName, "a pod keeps the default scheduler")
	})
	for _, target := range s.Targets {
		s.Mutate(target, "true", runForLong, func(pod *corev1.Pod) bool { return pod.Annotations[lab.RunForAnnotation] != "" })
		s.AwaitAllocatable(target, lab.ResourceGPU, 0)
	}
	return s
}

// growTo lets a target's autoscaler add so many GPU nodes, and declares that pool to the source.
func (s *scene) growTo(target *lab.Cluster, nodes int) {
	s.Helper()
	s.EditTarget(target, func(t *v1alpha1.ClusterTarget) {
		t.Spec.ScaleUp.Timeout = &metav1.Duration{Duration: scaleUpTimeout}
		t.Spec.ScaleUp.Pools = []v1alpha1.DeclaredPool{{Name: lab.GPU.Pool, NodeShape: v1alpha1.NodeShape{Allocatable: lab.GPU.Resources}}}
	})
	s.Autoscale(lab.Pool{Shape: lab.GPU, Max: nodes}, target)
	s.setLimit(target, nodes)
}

// setLimit changes the limit of a target's GPU pool, and waits until its agent has read that.
func (s *scene) setLimit(target *lab.Cluster, nodes int) {
	s.Helper()
	target.Autoscaler.SetPools(lab.Pool{Shape: lab.GPU, Max: nodes})
	summary := &v1alpha1.ClusterSummary{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterSummaryName}}
	s.Await(target, summary, "shows the pool's limit", func() error {
		groups := summary.Status.NodeGroups
		return fixture.Want(len(groups) == 1 && int(groups[0].MaxNodes) == nodes, "it shows %+v", groups)
	})
}

// prefer has pods try a target first, and wait for its autoscaler. Without that, the order would depend on
// the pools that the targets remember from earlier tests.
func (s *scene) prefer(target *lab.Cluster) {
	s.Helper()
	s.Apply(s.Source, fmt.Sprintf(`
apiVersion: outrigger.dev/v1alpha1
kind: PlacementPolicy
metadata: {name: preferred}
spec:
  podSelector: {}
  tiers:
  - {name: preferred, whenFull: Wait, targetSelector: {matchLabels: {%s: %s}}}
`, v1alpha1.TargetLabel, target.Name))
	s.Kubectl("wait", "--for=condition=Ready", "placementpolicy/preferred")
}

// submit applies a file of testdata in the source until the test ends. Each edit is given its last object.
func (s *scene) submit(file string, edits ...func(*unstructured.Unstructured)) {
	s.Helper()
	objects, err := readManifests(filepath.Join("testdata", file))
	s.Must(err)
	for _, edit := range edits {
		edit(objects[len(objects)-1])
	}
	s.Cleanup(func() {
		// The owners go first, or their controllers would replace the pods.
		for _, object := range slices.Backward(objects) {
			s.Must(client.IgnoreNotFound(s.Source.Client.Delete(s.Ctx, object, client.PropagationPolicy(metav1.DeletePropagationBackground))))
		}
		// Kueue keeps a group's deleted pods, in case they are replaced, for as long as it has their Workload.
		s.Kubectl("delete", "workloads.kueue.x-k8s.io", "--all", "--wait=false")
		for _, object := range objects {
			s.AwaitGone(s.Source, object)
		}
	})
	s.Must(s.Source.Apply(s.Ctx, s.Namespace, objects...))
}

// loseNode takes away a delegate's node, and its pods with it. Kubernetes' own collector would take a minute over them.
func (s *scene) loseNode(target *lab.Cluster, delegate corev1.Pod) {
	s.Helper()
	s.Delete(target, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: delegate.Spec.NodeName}})
	for _, pod := range s.Pods(target, client.MatchingFields{"spec.nodeName": delegate.Spec.NodeName}) {
		s.Delete(target, &pod, client.GracePeriodSeconds(0))
		s.AwaitGone(target, &pod)
	}
}

// gpuNodes counts a target's nodes that have a GPU.
func (s *scene) gpuNodes(target *lab.Cluster) int {
	s.Helper()
	var nodes corev1.NodeList
	s.Must(target.Client.List(s.Ctx, &nodes, client.MatchingLabels{lab.PoolLabel: lab.GPU.Pool}))
	return len(nodes.Items)
}
