package virtualnode

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestCordoned(t *testing.T) {
	tainted := func(key string, effect corev1.TaintEffect) corev1.NodeSpec {
		return corev1.NodeSpec{Taints: []corev1.Taint{{Key: key, Effect: effect}}}
	}
	for name, tc := range map[string]struct {
		node      corev1.NodeSpec
		tolerated string
		want      bool
	}{
		"as it was made":       {tainted(v1alpha1.VirtualNodeTaintKey, corev1.TaintEffectNoSchedule), "other", false},
		"cordoned":             {corev1.NodeSpec{Unschedulable: true}, "other", true},
		"which the pod bears":  {corev1.NodeSpec{Unschedulable: true}, corev1.TaintNodeUnschedulable, false},
		"an operator's taint":  {tainted("maintenance", corev1.TaintEffectNoSchedule), "other", true},
		"that it tolerates":    {tainted("maintenance", corev1.TaintEffectNoSchedule), "maintenance", false},
		"only a preference":    {tainted("maintenance", corev1.TaintEffectPreferNoSchedule), "other", false},
		"its target is silent": {tainted(v1alpha1.UnreachableTaintKey, corev1.TaintEffectNoExecute), "other", false},
		"the proxy was down":   {tainted(corev1.TaintNodeUnreachable, corev1.TaintEffectNoSchedule), "other", false},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: tc.tolerated, Operator: corev1.TolerationOpExists}}}}
		if got := Cordoned(&corev1.Node{Spec: tc.node}, pod); (got != "") != tc.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
