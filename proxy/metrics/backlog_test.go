package metrics

import (
	"fmt"
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// waits is a pod that asks for two of a resource.
func waits(namespace string, age time.Duration, name corev1.ResourceName, e *reason.Explanation) Waiting {
	return Waiting{Explanation: e, Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, CreationTimestamp: metav1.NewTime(now.Add(-age))},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{name: resource.MustParse("2")}}}}},
	}}
}

func TestTally(t *testing.T) {
	const gpu = "nvidia.com/gpu"
	stuck, scaling, inLine := told(reason.Exhausted, reason.OutOfStock), told(reason.ScaleUp, ""), told(reason.InLine, "")
	for _, row := range []struct {
		name string
		pods []Waiting
		want map[backlogKey]backlog
	}{
		{"GPUs of any make add up", []Waiting{waits("a", time.Hour, gpu, nil), waits("a", 0, "amd.com/gpu", nil), waits("a", 0, "cpu", nil)},
			map[backlogKey]backlog{{"a", Answer}: {3, 4, time.Hour}}},
		{"a line waits for what its head does", []Waiting{waits("a", 0, gpu, stuck), waits("b", 0, gpu, inLine)},
			map[backlogKey]backlog{{"a", OutOfStock}: {1, 2, 0}, {"b", OutOfStock}: {1, 2, 0}}},
		{"unless it moves somewhere", []Waiting{waits("a", 0, gpu, stuck), waits("b", 0, gpu, scaling), waits("b", 0, gpu, inLine)},
			map[backlogKey]backlog{{"a", OutOfStock}: {1, 2, 0}, {"b", ScaleUp}: {1, 2, 0}, {"b", Line}: {1, 2, 0}}},
		{"another line is no concern of it", []Waiting{waits("a", 0, gpu, stuck), waits("b", 0, gpu, &reason.Explanation{Awaits: reason.InLine, Line: "other"})},
			map[backlogKey]backlog{{"a", OutOfStock}: {1, 2, 0}, {"b", Line}: {1, 2, 0}}},
	} {
		if got := tally(row.pods, now); !maps.Equal(got, row.want) {
			t.Errorf("%s: got %v, want %v", row.name, got, row.want)
		}
	}
}

func TestAFloodOfNamespacesIsBoundedAndDisplacesNone(t *testing.T) {
	const flood = 1000
	pods := []Waiting{waits("team", time.Hour, "cpu", nil)}
	for i := range flood {
		pods = append(pods, waits(fmt.Sprint("flood-", i), time.Minute, corev1.ResourceName(fmt.Sprint("gpu.example.com/", i)), nil))
	}
	got, rest := tally(pods, now), float64(flood+1-maxNamespaces)
	if len(got) != maxNamespaces+1 || got[backlogKey{"team", Answer}].pods != 1 || got[backlogKey{otherNamespaces, Answer}] != (backlog{rest, 2 * rest, time.Minute}) {
		t.Errorf("got %v", got)
	}
}
