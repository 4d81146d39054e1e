package simulation

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// apiServer has kube-apiserver's rules for pods, and the CRD's for chaperons.
type apiServer struct {
	pods      *store[*corev1.Pod]
	chaperons *store[*v1alpha1.PodChaperon]
	now       func() time.Time
}

func newAPIServer(cluster string, now func() time.Time) *apiServer {
	return &apiServer{
		pods:      newStore[*corev1.Pod](cluster + "-pod-"),
		chaperons: newStore[*v1alpha1.PodChaperon](cluster + "-chaperon-"),
		now:       now,
	}
}

func (s *apiServer) createPod(pod *corev1.Pod) error {
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
	return s.pods.create(pod)
}

func (s *apiServer) updatePodStatus(want precondition, status *corev1.PodStatus) error {
	return s.pods.update(want, func(pod *corev1.Pod) error {
		pod.Status = *status
		return nil
	})
}

func bindable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0
}

func (s *apiServer) bind(want precondition, node string) error {
	return s.pods.update(want, func(pod *corev1.Pod) error {
		if !bindable(pod) {
			return errConflict
		}
		pod.Spec.NodeName, pod.Status.NominatedNodeName = node, ""
		podstatus.Set(&pod.Status, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}, s.now())
		return nil
	})
}

func (s *apiServer) removeGates(want precondition) error {
	return s.pods.update(want, func(pod *corev1.Pod) error {
		if len(pod.Spec.SchedulingGates) == 0 {
			return errUnchanged
		}
		pod.Spec.SchedulingGates = nil
		return nil
	})
}

func (s *apiServer) removeFinalizers(want precondition) error {
	return s.pods.update(want, func(pod *corev1.Pod) error {
		if len(pod.Finalizers) == 0 {
			return errUnchanged
		}
		pod.Finalizers = nil
		return nil
	})
}

// deletePod gives grace only to a pod that a kubelet has to stop. A second
// deletion can only shorten it.
func (s *apiServer) deletePod(want precondition, requested *int64) error {
	return s.pods.update(want, func(pod *corev1.Pod) error {
		since, grace := s.now(), ptr.Deref(requested, corev1.DefaultTerminationGracePeriodSeconds)
		switch current := pod.DeletionGracePeriodSeconds; {
		case current != nil && (requested == nil || grace >= *current):
			return errUnchanged
		case current != nil:
			since = pod.DeletionTimestamp.Add(-time.Duration(*current) * time.Second)
		case pod.Spec.NodeName == "" || podstatus.Terminal(&pod.Status):
			grace = 0
		}
		pod.DeletionTimestamp = new(metav1.NewTime(since.Add(time.Duration(grace) * time.Second)))
		pod.DeletionGracePeriodSeconds = &grace
		return nil
	})
}

func (s *apiServer) createChaperon(chaperon *v1alpha1.PodChaperon) error {
	chaperon.CreationTimestamp = metav1.NewTime(s.now())
	return s.chaperons.create(chaperon)
}

// patchChaperon is a merge patch of the spec's fields that are set.
func (s *apiServer) patchChaperon(want precondition, patch v1alpha1.PodChaperonSpec) error {
	return s.chaperons.update(want, func(chaperon *v1alpha1.PodChaperon) error {
		switch spec := &chaperon.Spec; {
		case patch.Release != "" && spec.Release == "":
			spec.Release = patch.Release
		case patch.Release != "" && spec.Release != patch.Release:
			return errInvalid
		case patch.Withdraw && !spec.Withdraw:
			spec.Withdraw = true
		case patch.Stop != nil && (spec.Stop == nil || patch.Stop.GracePeriodSeconds != nil && !ptr.Equal(spec.Stop.GracePeriodSeconds, patch.Stop.GracePeriodSeconds)):
			spec.Stop = patch.Stop
		default:
			return errUnchanged
		}
		return nil
	})
}

func (s *apiServer) updateChaperonStatus(want precondition, status v1alpha1.PodChaperonStatus) error {
	return s.chaperons.update(want, func(chaperon *v1alpha1.PodChaperon) error {
		chaperon.Status = status
		return nil
	})
}

// deleteChaperon leaves a chaperon that is deleted in the foreground to the
// garbage collector, which is the only way in which one gets a finalizer.
func (s *apiServer) deleteChaperon(want precondition, propagation metav1.DeletionPropagation) error {
	return s.chaperons.update(want, func(chaperon *v1alpha1.PodChaperon) error {
		if chaperon.DeletionTimestamp != nil {
			return errUnchanged
		}
		chaperon.DeletionTimestamp, chaperon.DeletionGracePeriodSeconds = new(metav1.NewTime(s.now())), new(int64(0))
		if propagation == metav1.DeletePropagationForeground {
			chaperon.Finalizers = []string{metav1.FinalizerDeleteDependents}
		}
		return nil
	})
}
