package conformance

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/lab"
)

// addTwin gives the source a simulated node with the real node's name, size and address. The suite
// does not start without an untainted node, and some specs pin their pods to the one that they find.
func addTwin(t *testing.T, source *lab.Cluster, node *realnode.Node) {
	original, err := node.Cluster.Clientset.CoreV1().Nodes().Get(t.Context(), node.Name, metav1.GetOptions{})
	must(t, err)
	// The garbage collector's specs start as many pods as the nodes seem to hold.
	shape := lab.Shape{Pool: "twin", Resources: original.Status.Allocatable}.With(corev1.ResourcePods, "30")
	must(t, source.AddNode(t.Context(), node.Name, shape))
	addresses, err := json.Marshal(map[string]any{"status": map[string]any{"addresses": original.Status.Addresses}})
	must(t, err)
	_, err = source.Clientset.CoreV1().Nodes().Patch(t.Context(), node.Name, types.MergePatchType, addresses, metav1.PatchOptions{}, "status")
	must(t, err)
}

// mirrorNodeEdits repeats on the real node what the scheduler's specs do to a node of the source,
// to prepare it for their pods: they label it, and give it a made-up resource. A pod's selector and
// requests choose a node in the target, so that is where an administrator would do the same.
func mirrorNodeEdits(t *testing.T, source *lab.Cluster, node *realnode.Node) {
	patch := func(section, field string, changes map[string]any, subresource ...string) {
		if len(changes) == 0 {
			return
		}
		data, err := json.Marshal(map[string]any{section: map[string]any{field: changes}})
		if err == nil {
			_, err = node.Cluster.Clientset.CoreV1().Nodes().Patch(t.Context(), node.Name, types.MergePatchType, data, metav1.PatchOptions{}, subresource...)
		}
		if err != nil && t.Context().Err() == nil {
			t.Errorf("repeating a spec's edit on the real node: %v", err)
		}
	}
	factory := informers.NewSharedInformerFactory(source.Clientset, 0)
	_, err := factory.Core().V1().Nodes().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(oldObject, newObject any) {
		before, after := oldObject.(*corev1.Node), newObject.(*corev1.Node)
		patch("metadata", "labels", changes(specLabels(before), specLabels(after)))
		// A spec gives its resource to the twin, or to the node that a pod has run on. When the virtual
		// node merely comes to show the real node's, this changes nothing.
		patch("status", "capacity", changes(extendedResources(before), extendedResources(after)), "status")
	}})
	must(t, err)
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	factory.WaitForCacheSync(t.Context().Done())
}

func specLabels(node *corev1.Node) map[string]string {
	labels := map[string]string{}
	for key, value := range node.Labels {
		if key == "node" || strings.Contains(key, "e2e") {
			labels[key] = value
		}
	}
	return labels
}

func extendedResources(node *corev1.Node) map[string]string {
	resources := map[string]string{}
	for name, quantity := range node.Status.Capacity {
		if v1helper.IsExtendedResourceName(name) {
			resources[string(name)] = quantity.String()
		}
	}
	return resources
}

// changes returns the merge patch from one map to another.
func changes(before, after map[string]string) map[string]any {
	patch := map[string]any{}
	for key := range before {
		if _, kept := after[key]; !kept {
			patch[key] = nil
		}
	}
	for key, value := range after {
		if old, had := before[key]; !had || old != value {
			patch[key] = value
		}
	}
	return patch
}

// countsOnlyUntaintedNodes matches the spec that fills every untainted node, and counts no pod on any other.
func countsOnlyUntaintedNodes(spec string) bool {
	return strings.Contains(spec, "validates resource limits of pods that are allowed to run")
}

// offerOnlyTheVirtualNode cordons the twin, and makes the virtual node's taint a preference, as its operator may.
func offerOnlyTheVirtualNode(t *testing.T, source *lab.Cluster) {
	nodes := source.Clientset.CoreV1().Nodes()
	all, err := nodes.List(t.Context(), metav1.ListOptions{})
	must(t, err)
	for _, node := range all.Items {
		patch := `{"spec": {"unschedulable": true}}`
		if metav1.HasLabel(node.ObjectMeta, v1alpha1.VirtualNodeLabel) {
			patch = `{"spec": {"taints": [{"key": "` + v1alpha1.VirtualNodeTaintKey + `", "effect": "PreferNoSchedule"}]}}`
		}
		_, err := nodes.Patch(t.Context(), node.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		must(t, err)
	}
}
