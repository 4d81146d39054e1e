package allocatable

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"outrigger.dev/outrigger/internal/schedulerconfig"
)

func TestScores(t *testing.T) {
	defaults, err := ArgsOf(&config.KubeSchedulerProfile{})
	if err != nil {
		t.Fatal(err)
	}
	type weights = []schedulerconfig.Weight
	for _, tc := range []struct {
		name string
		args Args
		want string
	}{
		{"the smallest by default", defaults, "[100 75 0]"},
		{"the largest", Args{Mode: Most, Resources: defaults.Resources}, "[0 25 100]"},
		{"by devices", Args{Mode: Most, Resources: weights{{Name: "a.io/gpu", Weight: 1}}}, "[100 0 50]"},
		{"by a weight that overflows an integer", Args{Mode: Most, Resources: weights{{Name: "memory", Weight: 1 << 62}}}, "[0 25 100]"},
		{"by what no node has", Args{Mode: Least, Resources: weights{{Name: "b.io/nic", Weight: 1}}}, "[0 0 0]"},
	} {
		p := &plugin{tc.args}
		var scores fwk.NodeScoreList
		for _, size := range [][3]string{{"4", "16Gi", "8"}, {"8", "32Gi", "0"}, {"20", "80Gi", "4"}} {
			node := framework.NewNodeInfo()
			node.SetNode(&corev1.Node{Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
				"cpu": resource.MustParse(size[0]), "memory": resource.MustParse(size[1]), "a.io/gpu": resource.MustParse(size[2]),
			}}})
			score, _ := p.Score(t.Context(), nil, nil, node)
			scores = append(scores, fwk.NodeScore{Score: score})
		}
		p.NormalizeScore(t.Context(), nil, nil, scores)
		if got := fmt.Sprint([]int64{scores[0].Score, scores[1].Score, scores[2].Score}); got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
	}
}
