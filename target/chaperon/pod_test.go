package chaperon

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestHeldPod(t *testing.T) {
	chaperon := given{}.view().Chaperon
	chaperon.Labels = map[string]string{v1alpha1.SourceIDLabel: "source", v1alpha1.SourceNodeLabel: "outrigger-a"}
	chaperon.Spec.Template.Raw = []byte(`{"metadata": {"namespace": "other", "name": "other", "finalizers": ["other"],
		"labels": {"app": "train", "outrigger.dev/source-id": "other"}, "annotations": {"note": "kept"}}}`)
	want := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: "train", Finalizers: []string{"outrigger.dev/chaperon"},
			Labels:      map[string]string{"app": "train", v1alpha1.SourceIDLabel: "source", v1alpha1.SourceNodeLabel: "outrigger-a"},
			Annotations: map[string]string{"note": "kept"},
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "outrigger.dev/v1alpha1", Kind: "PodChaperon", Name: "train", UID: "chaperon", Controller: new(true), BlockOwnerDeletion: new(true)},
			},
		},
		Spec: corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: "outrigger.dev/held"}}},
	}
	if diff := cmp.Diff(want, mustHold(t, chaperon)); diff != "" {
		t.Errorf("pod (-want +got):\n%s", diff)
	}
}

func TestAPodThatToleratesEverythingAvoidsVirtualNodes(t *testing.T) {
	chaperon := given{}.view().Chaperon
	chaperon.Spec.Template.Raw = []byte(`{"spec": {"tolerations": [{"operator": "Exists"}]}}`)
	want := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: v1alpha1.VirtualNodeLabel, Operator: corev1.NodeSelectorOpDoesNotExist},
	}}}}
	if diff := cmp.Diff(want, affinity.RequiredNodes(&mustHold(t, chaperon).Spec)); diff != "" {
		t.Errorf("required nodes (-want +got):\n%s", diff)
	}
}

func TestATemplateThatCannotBeReadInFullIsRefused(t *testing.T) {
	for template, cause := range map[string]string{`{"spec": {"containers": 5}}`: "containers", `{"spec": {"teleport": true}}`: `unknown field "spec.teleport"`} {
		chaperon := given{}.view().Chaperon
		chaperon.Spec.Template.Raw = []byte(template)
		if _, err := HeldPod(chaperon); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gives %v, want %s", template, err, cause)
		}
	}
}

func mustHold(t *testing.T, chaperon *v1alpha1.PodChaperon) *corev1.Pod {
	t.Helper()
	pod, err := HeldPod(chaperon)
	if err != nil {
		t.Fatal(err)
	}
	return pod
}
