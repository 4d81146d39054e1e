package summary

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAScaleForgetsThePodsThatANewListLacks(t *testing.T) {
	var scale Scale
	wakings := 0
	scale.observe(func() { wakings++ })
	named := func(name string) *corev1.Pod { return pod("a", "cpu=1", func(p *corev1.Pod) { p.Name = name }) }
	counted := func() (pods int) {
		scale.read(func(load *Load) { pods = len(load.counted) })
		return pods
	}

	scale.Restart()
	scale.See(named("stays"), false)
	scale.See(named("goes unseen"), false)
	scale.Complete()
	scale.See(named("comes"), false)
	expect(t, "pods and wakings", []int{3, 2}, []int{counted(), wakings})

	scale.Restart()
	scale.See(named("stays"), false)
	expect(t, "during a list", []int{3, 2}, []int{counted(), wakings})
	scale.Complete()
	expect(t, "after it", []int{1, 3}, []int{counted(), wakings})
	scale.See(named("stays"), true)
	expect(t, "after a deletion", []int{0, 4}, []int{counted(), wakings})
}
