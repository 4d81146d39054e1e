package summary

import (
	"fmt"
	"math/rand"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestALoadForgetsItsHistory(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	nodes, pool := diverseCluster(random, 10, 5)
	huge := pod(nodes[0].Name, "memory=7Ei", delegate)
	pool = append(pool, huge, huge, nil, nil, pod("", "cpu=1"), pod(nodes[0].Name, "cpu=1", finished))

	inventory, load, current := NewInventory(nodes), &Load{}, make([]*corev1.Pod, 20)
	set := func(i int, pod *corev1.Pod) {
		current[i] = pod
		load.Set(types.NamespacedName{Name: fmt.Sprint(i)}, pod)
	}
	for range 500 {
		set(random.Intn(len(current)), pool[random.Intn(len(pool))])
		expect(t, "the summary", firstSummary(nodes, current...), Summarize(Options{}, v1alpha1.ClusterSummaryStatus{}, inventory, load, nil, epoch))
	}
	for i := range current {
		set(i, nil)
	}
	expect(t, "what is kept of no pods", 0, len(load.nodes)+len(load.counted))
}
