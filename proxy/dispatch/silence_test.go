package dispatch

import (
	"math"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestOutlook(t *testing.T) {
	since := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	tolerates := func(seconds *int64) *corev1.Pod {
		toleration := corev1.Toleration{Key: v1alpha1.UnreachableTaintKey, Operator: corev1.TolerationOpExists, TolerationSeconds: seconds}
		return &corev1.Pod{Spec: corev1.PodSpec{Tolerations: []corev1.Toleration{toleration}}}
	}
	for _, row := range []struct {
		name string
		pod  *corev1.Pod
		want string
	}{
		{"the usual toleration", tolerates(new(int64(300))), "given up at 2026-01-01T12:05:00Z"},
		{"none", &corev1.Pod{}, "given up at 2026-01-01T12:00:00Z"},
		{"a negative one", tolerates(new(int64(-5))), "given up at 2026-01-01T12:00:00Z"},
		{"one with no end", tolerates(nil), "never given up"},
		{"one that would overflow", tolerates(new(int64(math.MaxInt64))), "never given up"},
		{"a pod that is being deleted", &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.NewTime(since))}}, "Its deletion waits"},
	} {
		if got := outlook(row.pod, since); !strings.Contains(got, row.want) {
			t.Errorf("%s: got %q, want %q", row.name, got, row.want)
		}
	}
}
