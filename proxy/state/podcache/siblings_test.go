package podcache

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestSiblingsShareOnlyWhatIsEqual(t *testing.T) {
	relatives := newSiblings()
	var pods []*corev1.Pod
	for _, text := range []string{
		`{metadata: {labels: {a: "1"}}, spec: {tolerations: [{key: gpu}], containers: [{env: [{name: RANK, value: "0"}]}, {args: [x]}]}}`,
		`{metadata: {labels: {a: "2"}}, spec: {tolerations: [{key: gpu}], containers: [{env: [{name: RANK, value: "1"}]}], volumes: [{name: v}]}}`,
	} {
		pod := &corev1.Pod{}
		if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
			t.Fatal(err)
		}
		want := pod.DeepCopy()
		relatives.adopt(pod)
		if diff := cmp.Diff(want, pod); diff != "" {
			t.Errorf("the pod changed (-before +after):\n%s", diff)
		}
		pods = append(pods, pod)
	}
	if &pods[0].Spec.Tolerations[0] != &pods[1].Spec.Tolerations[0] {
		t.Error("equal tolerations are kept twice")
	}
}
