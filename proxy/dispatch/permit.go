package dispatch

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"outrigger.dev/outrigger/internal/apierror"
	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// permit answers a target that wants to evict a delegate, by evicting the proxy pod. The source's API server then
// debits the budget for the whole fleet in one write, and the deletion stops the delegate.
func (d *Dispatcher) permit(ctx context.Context, l *lane, pod *corev1.Pod, chaperon *v1alpha1.PodChaperon) error {
	request := chaperon.Status.Eviction
	grace := request.GracePeriodSeconds
	if grace != nil {
		grace = new(max(*grace, 1)) // With none, the proxy pod would be gone before its delegate.
	}
	err := d.evict(ctx, pod, grace)
	refusal, answered := errors.AsType[*apierrors.StatusError](err)
	refused := apierrors.IsTooManyRequests(err) || apierror.IsRefusal(err) && !apierrors.IsNotFound(err)
	if !answered || !refused {
		return err
	}
	words := refusal.Error()
	if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
		words = cause.Message
	}
	return d.patch(ctx, l, chaperon, specPatch{EvictionRefusal: &v1alpha1.EvictionRefusal{ID: request.ID, Message: text.Truncate(words, text.MaxMessage)}})
}

// Evict evicts a proxy pod, if its disruption budget allows.
func (d *Dispatcher) Evict(ctx context.Context, pod *corev1.Pod) error {
	return d.evict(ctx, pod, nil)
}

// evict adds a check of its own to the API server's. A pod in a self target is there twice, and its budget counts both.
func (d *Dispatcher) evict(ctx context.Context, pod *corev1.Pod, gracePeriodSeconds *int64) error {
	var doubled []*corev1.Pod
	for _, entry := range d.State.PlacedIn(pod.Namespace) {
		if target := d.Fleet.Get(entry.Claim.Node); target != nil && target.Spec.Self {
			doubled = append(doubled, entry.Pod)
		}
	}
	if len(doubled) == 0 || !podstatus.IsTrue(&pod.Status, corev1.PodReady) || pod.DeletionTimestamp != nil {
		return d.writer.Evict(ctx, pod, gracePeriodSeconds)
	}
	// The check and the eviction are two requests, so no other may come between them.
	if err := d.evicting.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.evicting.Release(1)
	budgets, err := d.Client.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range budgets.Items {
		if budget := &budgets.Items[i]; copies.Chooses(budget.Spec.Selector, pod.Labels) {
			if needs, has := countedOnce(budget, doubled); has <= needs {
				return apierrors.NewTooManyRequests(fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently", budget.Name, needs, has), 0)
			}
		}
	}
	return d.writer.Evict(ctx, pod, gracePeriodSeconds)
}

// countedOnce returns how many healthy pods a budget needs and has, without the delegates of some proxy pods.
func countedOnce(budget *policyv1.PodDisruptionBudget, doubled []*corev1.Pod) (needs, has int) {
	status := budget.Status
	// An eviction debits only disruptionsAllowed. The controller recounts later.
	expected, has := int(status.ExpectedPods), int(min(status.CurrentHealthy, status.DesiredHealthy+status.DisruptionsAllowed))
	for _, pod := range doubled {
		if copies.Chooses(budget.Spec.Selector, pod.Labels) {
			if expected--; podstatus.IsTrue(&pod.Status, corev1.PodReady) {
				has--
			}
		}
	}
	// The API server has validated both values.
	if budget.Spec.MaxUnavailable != nil {
		unavailable, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MaxUnavailable, expected, true)
		return max(0, expected-unavailable), has
	}
	needs, _ = intstr.GetScaledValueFromIntOrPercent(budget.Spec.MinAvailable, expected, true)
	return needs, has
}
