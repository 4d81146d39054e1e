package chaperon

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/names"
)

const volcanoScheduler = "volcano"

// leaveVolcanoGroup takes a pod out of a Volcano PodGroup that this cluster does not have, for which Volcano would wait
// for ever. Where there is no Volcano at all, the pod goes to the default scheduler.
func (r *reconciler) leaveVolcanoGroup(ctx context.Context, pod *corev1.Pod) error {
	name := names.VolcanoGroup(pod)
	if name == "" {
		return nil
	}
	podGroup := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "scheduling.volcano.sh/v1beta1", Kind: "PodGroup"}}
	err := r.live.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, podGroup)
	if meta.IsNoMatchError(err) && pod.Spec.SchedulerName == volcanoScheduler {
		pod.Spec.SchedulerName = ""
	}
	if !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
		return err
	}
	for _, key := range names.VolcanoGroupAnnotations {
		delete(pod.Annotations, key)
	}
	return nil
}
