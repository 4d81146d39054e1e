package election

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// numbered repeats an item of a JSON list, with # for its number.
func numbered(count int, item string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

func podWithSpec(t *testing.T, spec string) *corev1.Pod {
	pod := &corev1.Pod{}
	if err := json.Unmarshal([]byte(spec), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestLimits(t *testing.T) {
	const required = `{"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[%s]}}}}`
	for _, tc := range []struct {
		spec, item string
		limit      int
		constraint bool
	}{
		{`{"containers":[%s]}`, `{"name":"c#"}`, maxContainers, false},
		{`{"volumes":[%s]}`, `{"name":"v#"}`, maxVolumes, false},
		{`{"containers":[{"envFrom":[%s]}]}`, `{"configMapRef":{"name":"m#"}}`, maxReferences, false},
		{`{"tolerations":[%s]}`, `{"key":"t#","tolerationSeconds":1}`, maxTolerations, true},
		{`{"nodeSelector":{%s}}`, `"k#":""`, maxExpressions, true},
		{required, `{"matchFields":[{"key":"k#"}]}`, maxNodeTerms, true},
		{fmt.Sprintf(required, `{"matchExpressions":[%s]}`), `{"key":"k#"}`, maxExpressions, true},
		{fmt.Sprintf(required, `{"matchExpressions":[{"values":[%s]}]}`), `"#"`, maxValues, true},
		{`{"topologySpreadConstraints":[%s]}`, `{"topologyKey":"k#"}`, maxPodTerms, true},
		{`{"affinity":{"podAntiAffinity":{"preferredDuringSchedulingIgnoredDuringExecution":[%s]}}}`, `{"podAffinityTerm":{"topologyKey":"k#"}}`, maxPodTerms, true},
		{`{"affinity":{"podAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":[{"namespaceSelector":{"matchLabels":{%s}}}]}}}`, `"k#":""`, maxExpressions, true},
	} {
		for _, count := range []int{tc.limit, tc.limit + 1} {
			spec := fmt.Sprintf(tc.spec, numbered(count, tc.item))
			pods := map[string]*corev1.Pod{"spec": podWithSpec(t, spec)}
			if tc.constraint {
				pods["annotation"] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.TargetConstraintsAnnotation: spec}}}
				pods["record"] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{RecordAnnotation: `{"profile":"proxy","cluster":` + spec + "}"}}}
			}
			for where, pod := range pods {
				err := Elect(pod, []string{"proxy"})
				if err == nil {
					err = Elect(pod, []string{"proxy"}) // As after another webhook.
				}
				if refused := err != nil && strings.Contains(err.Error(), fmt.Sprint("the limit is ", tc.limit)); count > tc.limit && !refused || count == tc.limit && err != nil {
					t.Errorf("%d of %s in the %s: got the error %v", count, tc.item, where, err)
				}
			}
		}
	}
}

func TestAnEditCannotPassTheLimits(t *testing.T) {
	old := &corev1.Pod{}
	if err := Elect(old, []string{"proxy"}); err != nil {
		t.Fatal(err)
	}
	edited := old.DeepCopy()
	edited.Spec.Tolerations = append(edited.Spec.Tolerations, podWithSpec(t, `{"tolerations":[`+numbered(merged*maxTolerations, `{"key":"t#"}`)+`]}`).Spec.Tolerations...)
	if err := Amend(old, edited.DeepCopy()); err == nil || !strings.Contains(err.Error(), "tolerations") {
		t.Errorf("got the error %v", err)
	}
	if err := Amend(edited, edited.DeepCopy()); err != nil {
		t.Errorf("a pod that was stored past the limits cannot be edited: %v", err)
	}
}
