package apiserver

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/podstatus"
)

// evict deletes a pod if its budget allows, and debits that. A pod that is not Ready is free while the budget is met.
func (c *Cluster) evict(k *kind, pod *corev1.Pod, options metav1.DeleteOptions) error {
	if err := checkPreconditions(k, pod, ptr.Deref(cmp.Or(options.Preconditions, &metav1.Preconditions{}).UID, ""), ""); err != nil {
		return err
	}
	budgets := kindOf(&policyv1.PodDisruptionBudget{})
	for _, object := range c.objects[budgets] {
		switch budget := object.(*policyv1.PodDisruptionBudget); {
		case pod.Status.Phase != corev1.PodRunning, pod.DeletionTimestamp != nil:
		case budget.Namespace != pod.Namespace, !copies.Chooses(budget.Spec.Selector, pod.Labels):
		case !podstatus.IsTrue(&pod.Status, corev1.PodReady) && budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy:
		case budget.Status.DisruptionsAllowed == 0, budget.Status.ObservedGeneration < budget.Generation:
			return apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
		default:
			debited := budget.DeepCopy()
			debited.Status.DisruptionsAllowed--
			c.replace(budgets, budget, debited)
		}
	}
	c.remove(k, pod, options.GracePeriodSeconds)
	return nil
}

// RecountBudgets does the work of the disruption controller, for budgets that have a number as minAvailable.
func (c *Cluster) RecountBudgets() {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	budgets := kindOf(&policyv1.PodDisruptionBudget{})
	for _, before := range c.objects[budgets] {
		budget := before.(*policyv1.PodDisruptionBudget).DeepCopy()
		status := policyv1.PodDisruptionBudgetStatus{ObservedGeneration: budget.Generation, DesiredHealthy: budget.Spec.MinAvailable.IntVal}
		for _, object := range c.objects[kindOf(&corev1.Pod{})] {
			if pod := object.(*corev1.Pod); pod.Namespace == budget.Namespace && copies.Chooses(budget.Spec.Selector, pod.Labels) {
				if status.ExpectedPods++; pod.DeletionTimestamp == nil && podstatus.IsTrue(&pod.Status, corev1.PodReady) {
					status.CurrentHealthy++
				}
			}
		}
		status.DisruptionsAllowed = max(0, status.CurrentHealthy-status.DesiredHealthy)
		budget.Status = status
		c.replace(budgets, before, budget)
	}
}
