package placement

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/chaos/history"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// awaitLimit waits until a target's summary has the limit that its autoscaler shows.
func awaitLimit(f *fixture.Fixture, target *lab.Cluster, pool lab.Pool) {
	f.Helper()
	summary := &v1alpha1.ClusterSummary{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterSummaryName}}
	f.Await(target, summary, "has the pool's limit", func() error {
		groups := summary.Status.NodeGroups
		return fixture.Want(slices.Contains(groups, v1alpha1.NodeGroup{Name: pool.Shape.Pool, MaxNodes: int32(pool.Max)}), "it has %v", groups)
	})
}

func TestGroupBuysNoNodesWherePoolsAreTooSmall(t *testing.T) {
	f := setUp(t)
	shape := f.DeviceShape(1)
	for target, most := range map[*lab.Cluster]int{one: 2, two: 3} {
		pool := lab.Pool{Shape: shape, Max: most}
		f.Autoscale(pool, target)
		awaitLimit(f, target, pool)
		// The autoscaler's status does not say what a pool's nodes are like.
		f.EditTarget(target, func(object *v1alpha1.ClusterTarget) {
			object.Spec.ScaleUp.Pools = []v1alpha1.DeclaredPool{{Name: shape.Pool, NodeShape: v1alpha1.NodeShape{Allocatable: shape.Resources, Taints: shape.Taints}}}
		})
	}
	events := f.Record()
	pods := submitGroup(f, 4, fixture.OnlyIn(one, two))
	f.AwaitMessage(pods[0], "[target-1: at their limit, its pools would hold 2 of 4 pods]", "[target-2: at their limit, its pools would hold 3 of 4 pods]")
	if slices.ContainsFunc(events(), func(e history.Event) bool { return e.Kind == history.Copy }) {
		t.Error("an autoscaler was shown a pod")
	}

	t.Log("One limit is raised")
	two.Autoscaler.SetPools(lab.Pool{Shape: shape, Max: 4})
	awaitAllIn(f, pods, two)
	if nodes := f.NodesOf(shape); len(nodes) != 4 {
		t.Errorf("the targets added %v, want 4 nodes", nodes)
	}
}

var provisioningRequests = schema.GroupVersionKind{Group: "autoscaling.x-k8s.io", Version: "v1", Kind: "ProvisioningRequest"}

func requestsIn(f *fixture.Fixture, target *lab.Cluster) []unstructured.Unstructured {
	f.Helper()
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(provisioningRequests)
	f.Must(target.Client.List(f.Ctx, &list, client.InNamespace(f.Namespace)))
	return list.Items
}

// awaitRequest waits until a group of like pods waits for its one request, and returns that.
func awaitRequest(f *fixture.Fixture, target *lab.Cluster, pods []*corev1.Pod) *unstructured.Unstructured {
	f.Helper()
	f.AwaitMessage(pods[0], "Waiting for "+target.Name+" to add a node", "asked for by the ProvisioningRequest")
	requests := requestsIn(f, target)
	if len(requests) != 1 {
		f.Fatalf("%s has %d requests, want 1", target.Name, len(requests))
	}
	template := &corev1.PodTemplate{ObjectMeta: f.Meta(requests[0].GetName() + "-0")}
	want := map[string]any{
		"provisioningClassName": "best-effort-atomic-scale-up.autoscaling.x-k8s.io",
		"podSets":               []any{map[string]any{"count": int64(len(pods)), "podTemplateRef": map[string]any{"name": template.Name}}},
	}
	if diff := cmp.Diff(want, requests[0].Object["spec"]); diff != "" {
		f.Errorf("the request (-want +got):\n%s", diff)
	}
	f.Must(f.Reload(target, template))
	if devices := template.Template.Spec.Containers[0].Resources.Requests[f.Device]; devices.Value() != 1 {
		f.Errorf("its template asks for %s devices, want 1", &devices)
	}
	return &requests[0]
}

// answer does the autoscaler's part.
func answer(f *fixture.Fixture, target *lab.Cluster, request *unstructured.Unstructured, condition, message string) {
	f.Helper()
	f.Must(target.Client.Patch(f.Ctx, request, client.RawPatch(types.MergePatchType,
		fmt.Appendf(nil, `{"status": {"conditions": [{"type": %q, "status": "True", "message": %q}]}}`, condition, message))))
}

func wantNoneUngated(f *fixture.Fixture, events []history.Event, target *lab.Cluster) {
	f.Helper()
	if i := slices.IndexFunc(events, func(e history.Event) bool { return e.Kind == history.Copy && e.Cluster == target.Name && !e.Gated }); i >= 0 {
		f.Errorf("a pod could ask for a node by itself: %s", events[i])
	}
}

func TestGroupAsksForAllItsNodesAtOnce(t *testing.T) {
	fleet := setUp(t)
	fleet.ServeKind(one, provisioningRequests)
	// The agent remembers for a minute that its cluster did not serve them.
	fleet.Kill(one, lab.Agent)()
	fleet.AwaitFleet()

	t.Run("Provisioned", func(t *testing.T) {
		f := fleet.For(t)
		events := f.Record()
		pods := submitGroup(f, 4, fixture.OnlyIn(one))
		request := awaitRequest(f, one, pods)
		wantNoneUngated(f, events(), one)

		answer(f, one, request, "Provisioned", "")
		f.AddNode(one, f.DeviceShape(4))
		for _, pod := range pods {
			if used := f.AwaitRunningIn(pod, one).Annotations["autoscaling.x-k8s.io/consume-provisioning-request"]; used != request.GetName() {
				t.Errorf("%s uses the request %q, want %s", pod.Name, used, request.GetName())
			}
		}
		f.Clear()
		f.AwaitGone(one, request)
	})

	t.Run("Failed", func(t *testing.T) {
		f := fleet.For(t)
		f.Autoscale(lab.Pool{Shape: f.DeviceShape(4), Max: 1}, two)
		events := f.Record()
		pods := submitGroup(f, 4, prefers(one))
		request := awaitRequest(f, one, pods)

		answer(f, one, request, "Failed", "out of stock")
		awaitAllIn(f, pods, two)
		wantNoneUngated(f, events(), one)
		f.AwaitGone(one, request)
	})
}
