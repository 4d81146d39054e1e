package chaperon

import (
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"outrigger.dev/outrigger/internal/sizes"
)

func TestAnyStatusIsMadeToFit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 50 {
		message := strings.Repeat("&", 1<<random.IntN(15))
		status := &corev1.PodStatus{Phase: corev1.PodFailed, Message: message, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Message: message}}}
		for range 1 << random.IntN(7) {
			status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: message}}})
		}
		got := fitted(status.DeepCopy())
		if sizes.Of(got) > sizes.Status || got.Phase != status.Phase || len(got.ContainerStatuses) != len(status.ContainerStatuses) {
			t.Fatalf("a status of %d bytes came to %d, with the phase %q and %d containers", sizes.Of(status), sizes.Of(got), got.Phase, len(got.ContainerStatuses))
		}
		if sizes.Of(status) <= sizes.Status && !equality.Semantic.DeepEqual(status, got) {
			t.Fatalf("a status of only %d bytes was cut", sizes.Of(status))
		}
	}
}
