package classes

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestTheSweepRemovesOnlyOldCopiesThatNoPodNames(t *testing.T) {
	ours := map[string]string{v1alpha1.SourceIDLabel: "source"}
	old := metav1.NewTime(time.Now().Add(-2 * sweepInterval))
	cluster := fake.NewClientBuilder().WithObjects(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "delegate", Labels: ours},
		Spec:       corev1.PodSpec{PriorityClassName: "used", RuntimeClassName: new("used")},
	})
	classes := []metav1.ObjectMeta{
		{Name: "used", Labels: ours, CreationTimestamp: old}, {Name: "unused", Labels: ours, CreationTimestamp: old},
		{Name: "new", Labels: ours, CreationTimestamp: metav1.Now()}, {Name: "own", CreationTimestamp: old},
	}
	for _, class := range classes {
		cluster.WithObjects(&schedulingv1.PriorityClass{ObjectMeta: class}, &nodev1.RuntimeClass{ObjectMeta: class})
	}
	k := &Keeper{client: cluster.Build()}
	if err := k.sweep(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, class := range classes {
		for _, kind := range []client.Object{&schedulingv1.PriorityClass{}, &nodev1.RuntimeClass{}} {
			if left, err := k.find(t.Context(), class.Name, kind); err != nil || (left == nil) != (class.Name == "unused") {
				t.Errorf("%T %s: got %v, %v", kind, class.Name, left, err)
			}
		}
	}
}
