package translate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestTheSourceSeesItsOwnNames(t *testing.T) {
	patch := &v1alpha1.PodPatch{ResourceNames: []v1alpha1.ResourceRename{{From: "a.io/gpu", To: "b.io/gpu"}}}
	theirs := corev1.ResourceList{"cpu": resource.MustParse("1"), "b.io/gpu": resource.MustParse("2"), "a.io/gpu": resource.MustParse("3")}
	ours := corev1.ResourceList{"cpu": resource.MustParse("1"), "a.io/gpu": resource.MustParse("2")}
	status := StatusInSourceNames(&corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
		{AllocatedResources: theirs, Resources: &corev1.ResourceRequirements{Limits: theirs}},
	}}, patch).ContainerStatuses[0]
	summary := SummaryInSourceNames(&v1alpha1.ClusterSummaryStatus{
		Free: theirs, Sources: []v1alpha1.SourceUsage{{Requested: theirs}}, Pools: []v1alpha1.NodePool{{Room: []v1alpha1.NodeRoom{{Free: theirs}}}},
	}, patch)
	for i, got := range []corev1.ResourceList{status.AllocatedResources, status.Resources.Limits, summary.Free, summary.Sources[0].Requested, summary.Pools[0].Room[0].Free} {
		if !equality.Semantic.DeepEqual(got, ours) || len(theirs) != 3 {
			t.Errorf("list %d is %v, and the target's own %v", i, got, theirs)
		}
	}
}
