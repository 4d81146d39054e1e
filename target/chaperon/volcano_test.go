package chaperon

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// oneAnswer answers every read alike.
type oneAnswer struct {
	client.Reader
	err error
}

func (a oneAnswer) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return a.err
}

func TestLeavingAVolcanoGroup(t *testing.T) {
	const usual, newer = "scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"
	missing, noVolcano, down := apierrors.NewNotFound(schema.GroupResource{}, "a"), &meta.NoKindMatchError{}, errors.New("no answer")
	for _, tc := range []struct {
		name, annotation, scheduler string
		answer                      error
		stays                       bool
		wantScheduler               string
		wantErr                     error
	}{
		{"a pod with no group", "other", "volcano", down, true, "volcano", nil},
		{"the PodGroup is here", usual, "volcano", nil, true, "volcano", nil},
		{"only Volcano is", usual, "volcano", missing, false, "volcano", nil},
		{"by the other annotation", newer, "volcano", missing, false, "volcano", nil},
		{"neither is", usual, "volcano", noVolcano, false, "", nil},
		{"another scheduler stays", usual, "own", noVolcano, false, "own", nil},
		{"the cluster does not say", usual, "volcano", down, true, "volcano", down},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{tc.annotation: "a", "own": "kept"}}, Spec: corev1.PodSpec{SchedulerName: tc.scheduler}}
		err := (&reconciler{live: oneAnswer{err: tc.answer}}).leaveVolcanoGroup(t.Context(), pod)
		if !errors.Is(err, tc.wantErr) || metav1.HasAnnotation(pod.ObjectMeta, tc.annotation) != tc.stays || pod.Annotations["own"] == "" || pod.Spec.SchedulerName != tc.wantScheduler {
			t.Errorf("%s: got %v, the scheduler %q and %v", tc.name, pod.Annotations, pod.Spec.SchedulerName, err)
		}
	}
}
