package election

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestASelectorIsRestatedOnlyInItsOwnWords(t *testing.T) {
	old, written := labels.Set{"virtual": "true"}, labels.Set{"a": "1", "admitted": "1"}
	for edited, want := range map[string]bool{
		"a=1,admitted=1": true, "virtual=true,a=1,admitted=1": true, "virtual=true,a=1": true,
		"virtual=true,a=2": false, "virtual=true,a=1,queue=x": false, "a=1": false,
	} {
		selector, err := labels.ConvertSelectorToLabelsMap(edited)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, edited, want, restatesSelector(selector, old, written))
	}
}

func TestATimedTolerationHoldsOnTheVirtualNodeToo(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Tolerations: []corev1.Toleration{
		{Key: "timed", Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(5))},
		{Key: "dedicated", Effect: corev1.TaintEffectNoExecute},
	}}}
	written := slices.Clone(pod.Spec.Tolerations)
	if err := Elect(pod, []string{"proxy"}); err != nil {
		t.Fatal(err)
	}
	expect(t, "the timed one", &written[0], FindToleration(pod.Spec.Tolerations, "timed"))
	expect(t, "the other is left out", true, FindToleration(pod.Spec.Tolerations, "dedicated") == nil)
	if err := Restore(pod); err != nil {
		t.Fatal(err)
	}
	expect(t, "the delegate's", written, pod.Spec.Tolerations)
}
