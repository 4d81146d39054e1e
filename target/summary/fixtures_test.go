package summary

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

var epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// pairs parses "a=1 b=2".
func pairs(text string) map[string]string {
	parsed := map[string]string{}
	for field := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(field, "=")
		parsed[key] = value
	}
	return parsed
}

func resources(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, value := range pairs(text) {
		list[corev1.ResourceName(name)] = resource.MustParse(value)
	}
	return list
}

func node(name, size, labels string, edits ...func(*corev1.Node)) *corev1.Node {
	n := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: pairs(labels + " kubernetes.io/hostname=" + name)},
		Status: corev1.NodeStatus{
			Capacity: resources(size), Allocatable: resources(size),
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	for _, edit := range edits {
		edit(n)
	}
	return n
}

func tainted(key string, effect corev1.TaintEffect) func(*corev1.Node) {
	return func(n *corev1.Node) { n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: effect}) }
}

func container(name, requests string) corev1.Container {
	return corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Requests: resources(requests)}}
}

func pod(nodeName, requests string, edits ...func(*corev1.Pod)) *corev1.Pod {
	p := &corev1.Pod{Spec: corev1.PodSpec{NodeName: nodeName, Containers: []corev1.Container{container("main", requests)}}}
	for _, edit := range edits {
		edit(p)
	}
	return p
}

func delegate(p *corev1.Pod) {
	p.Labels = map[string]string{v1alpha1.SourceIDLabel: "hub", v1alpha1.SourceNodeLabel: "outrigger-a"}
}

func finished(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }

func loadOf(pods ...*corev1.Pod) *Load {
	load := &Load{}
	for i, pod := range pods {
		load.Set(types.NamespacedName{Name: fmt.Sprint(i)}, pod)
	}
	return load
}

func podChanged(before, after *corev1.Pod) bool {
	return loadOf(before).Set(types.NamespacedName{Name: "0"}, after)
}

func firstSummary(nodes []*corev1.Node, pods ...*corev1.Pod) v1alpha1.ClusterSummaryStatus {
	return Summarize(Options{}, v1alpha1.ClusterSummaryStatus{}, NewInventory(nodes), loadOf(pods...), nil, epoch)
}

func expect[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func poolSizes(status v1alpha1.ClusterSummaryStatus) []int32 {
	var sizes []int32
	for _, pool := range status.Pools {
		sizes = append(sizes, pool.Nodes)
	}
	return sizes
}
