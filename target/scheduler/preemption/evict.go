package preemption

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler/util"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// evict carries out a plan. It stops awaiting the victims that were not bound yet: those only go back to the
// queue, and may be bound again.
func (p *Preemptor) evict(ctx context.Context, plugin string, pod *corev1.Pod, plan *plan) error {
	requeued, errs := make([]bool, len(plan.victims)), make([]error, len(plan.victims))
	p.profile.Parallelizer().Until(ctx, len(plan.victims), func(i int) {
		victim, why := plan.victims[i], "preempting to accommodate a higher priority pod"
		if plan.reclaims && victim.Namespace != pod.Namespace {
			why = "preempting a pod that borrows under its ElasticQuota, as another namespace takes back its min"
		}
		if requeued[i] = p.requeue(plugin, victim, why); !requeued[i] {
			errs[i] = client.IgnoreNotFound(p.delete(ctx, victim, pod.Spec.SchedulerName+": "+why))
		}
		if errs[i] == nil {
			p.profile.EventRecorder().Eventf(victim, nil, corev1.EventTypeNormal, "Preempted", "Preempting", "Preempted by pod %s on node %s: %s", pod.UID, victim.Spec.NodeName, why)
		}
	}, plugin)
	plan.awaited = slices.DeleteFunc(plan.awaited, func(awaited *corev1.Pod) bool {
		i := slices.Index(plan.victims, awaited)
		return i >= 0 && requeued[i]
	})
	return errors.Join(errs...)
}

// requeue reports whether a victim was stopped on its way to being bound.
func (p *Preemptor) requeue(plugin string, victim *corev1.Pod, why string) bool {
	if waiting := p.profile.GetWaitingPod(victim.UID); waiting != nil {
		return waiting.Preempt(plugin, why)
	}
	binding := p.profile.GetPodInPreBind(victim.UID)
	return binding != nil && binding.CancelPod(why)
}

func (p *Preemptor) delete(ctx context.Context, victim *corev1.Pod, why string) error {
	status := victim.Status.DeepCopy()
	podutil.UpdatePodCondition(status, &corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler, Message: why,
		ObservedGeneration: podutil.CalculatePodConditionObservedGeneration(&victim.Status, victim.Generation, corev1.DisruptionTarget),
	})
	if err := util.PatchPodStatus(ctx, p.profile.ClientSet(), victim.Name, victim.Namespace, &victim.Status, status); err != nil {
		return err
	}
	return p.profile.ClientSet().CoreV1().Pods(victim.Namespace).Delete(ctx, victim.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(victim.UID))})
}
