package provisioning

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// conditionsOf reads a list such as "Accepted=True Provisioned=False".
func conditionsOf(list string) (conditions []metav1.Condition) {
	for word := range strings.FieldsSeq(list) {
		kind, status, _ := strings.Cut(word, "=")
		conditions = append(conditions, metav1.Condition{Type: kind, Status: metav1.ConditionStatus(status), Message: "of " + kind})
	}
	return conditions
}

func describe(a Answer) string {
	switch {
	case a.Gathering:
		return "gathers"
	case a.Waits != nil && a.Waits.Requested:
		return string(a.Waits.Outlook)
	case a.Waits != nil:
		return "waits, and does not say behind what"
	case a.Annotations != nil:
		return "uses " + a.Annotations["autoscaling.x-k8s.io/consume-provisioning-request"]
	default:
		return "goes alone"
	}
}

func TestAnswerTo(t *testing.T) {
	created := time.Unix(1000, 0)
	for _, tc := range []struct {
		conditions string
		age        time.Duration
		want, said string
		outcome    outcome
	}{
		{"", acceptance - time.Second, "Scaling", "", keep},
		{"", acceptance, "goes alone", "", ignored},
		{"Accepted=True", time.Hour, "Scaling", "", keep},
		{"Accepted=True Provisioned=False", time.Hour, "Cannot", "of Provisioned", keep},
		{"Accepted=True Provisioned=True", 0, "uses outrigger-a", "", keep},
		{"Provisioned=True BookingExpired=True", time.Hour, "goes alone", "", keep},
		{"Provisioned=True CapacityRevoked=True", time.Hour, "goes alone", "", keep},
		{"Provisioned=False Failed=True", retryAfter - time.Second, "Cannot", "of Failed", keep},
		{"Provisioned=False Failed=True", retryAfter, "Cannot", "of Failed", spent},
	} {
		r := &request{ObjectMeta: metav1.ObjectMeta{Name: "outrigger-a", CreationTimestamp: metav1.NewTime(created)}}
		r.Status.Conditions = conditionsOf(tc.conditions)
		answer, outcome := answerTo(r, created.Add(tc.age))
		if describe(answer) != tc.want || outcome != tc.outcome || tc.said != "" && answer.Waits.Message != tc.said {
			t.Errorf("%q after %s: got %s (%+v) and outcome %d, want %s and %d", tc.conditions, tc.age, describe(answer), answer.Waits, outcome, tc.want, tc.outcome)
		}
	}
}

// podsWithGPUs returns a pod for each number. They differ in all that tells like pods apart.
func podsWithGPUs(counts ...int64) (pods []*corev1.Pod) {
	for i, count := range counts {
		name := fmt.Sprint("pod-", i)
		pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name)}, Spec: corev1.PodSpec{
			Hostname: name, NodeSelector: map[string]string{"gpu": "l4"}, Tolerations: []corev1.Toleration{{Key: "spot"}},
			SchedulingGates: []corev1.PodSchedulingGate{{Name: "outrigger.dev/held"}}, Volumes: []corev1.Volume{{Name: name}},
			Containers: []corev1.Container{{
				Name: "main", Image: "train", Args: []string{"confidential"}, Env: []corev1.EnvVar{{Name: "confidential", Value: name}}, VolumeMounts: []corev1.VolumeMount{{Name: name}},
				Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(count, resource.DecimalSI)}},
			}},
		}})
	}
	return pods
}

func TestLikePodsShareATemplate(t *testing.T) {
	r, templates := requestFor("outrigger-a", podsWithGPUs(8, 0, 8, 8))
	var got []string
	for i, set := range r.Spec.PodSets {
		template, spec := templates[i], templates[i].Template.Spec
		gpus := spec.Containers[0].Resources.Limits["nvidia.com/gpu"]
		got = append(got, fmt.Sprintf("%d of %s: %s %s on %s", set.Count, set.PodTemplateRef.Name, &gpus, spec.NodeSelector["gpu"], spec.Tolerations[0].Key))
		if template.Name != set.PodTemplateRef.Name || template.Namespace != "team" || template.OwnerReferences[0].UID != "pod-0" {
			t.Errorf("the template is %+v", template.ObjectMeta)
		}
		if encoded, _ := json.Marshal(template); strings.Contains(string(encoded), "confidential") || spec.SchedulingGates != nil {
			t.Errorf("the template has too much: %s", encoded)
		}
	}
	if diff := cmp.Diff([]string{"3 of outrigger-a-0: 8 l4 on spot", "1 of outrigger-a-1: 0 l4 on spot"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if r.Namespace != "team" || r.OwnerReferences[0].UID != "pod-0" || r.Spec.ProvisioningClassName != "best-effort-atomic-scale-up.autoscaling.x-k8s.io" {
		t.Errorf("the request is %+v", r)
	}
}

func TestARequestHasNoMoreKindsOfPodThanItsSchemaAllows(t *testing.T) {
	var counts []int64
	for kinds := 1; kinds <= maxPodSets+1; kinds++ {
		counts = append(counts, int64(kinds))
		if r, _ := requestFor("outrigger-a", podsWithGPUs(counts...)); (r != nil) != (kinds <= maxPodSets) {
			t.Errorf("%d kinds: got %v", kinds, r)
		}
	}
}
