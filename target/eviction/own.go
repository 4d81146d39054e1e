package eviction

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/podstatus"
)

// The source's permit ends a pod whatever this cluster's own budget says. So that one is debited before the source is
// asked, as the API server would do it. Afterwards would be too late: the pod's replacement may count against it by then.

// debitOwn returns a function that undoes the debit. The disruption controller does so too, after two minutes.
func (g *Gate) debitOwn(ctx context.Context, own []*policyv1.PodDisruptionBudget, pod *corev1.Pod) (refund func() error, _ error) {
	switch len(own) {
	case 0:
		return func() error { return nil }, nil
	case 1:
		var entry metav1.Time
		refund = func() error {
			return g.editStatus(ctx, own[0], func(budget *policyv1.PodDisruptionBudget) error {
				// A later eviction of the pod may have taken the debit over.
				if budget.Status.DisruptedPods[pod.Name].Time.Equal(entry.Time) {
					delete(budget.Status.DisruptedPods, pod.Name)
				}
				return nil
			})
		}
		return refund, g.editStatus(ctx, own[0], func(budget *policyv1.PodDisruptionBudget) error {
			entry = metav1.Now().Rfc3339Copy()
			if last := budget.Status.DisruptedPods[pod.Name]; !entry.After(last.Time) {
				entry = metav1.NewTime(last.Add(time.Second))
			}
			return debit(budget, pod, entry)
		})
	default:
		return nil, errors.New("it has more than one PodDisruptionBudget in this cluster")
	}
}

func debit(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod, now metav1.Time) error {
	status := &budget.Status
	met := status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0
	_, again := status.DisruptedPods[pod.Name]
	switch {
	case !podstatus.IsTrue(&pod.Status, corev1.PodReady) && (met || ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow):
		return nil
	case again:
	case status.DisruptionsAllowed <= 0, status.ObservedGeneration < budget.Generation:
		return fmt.Errorf("it would violate the disruption budget %s of this cluster", budget.Name)
	default:
		status.DisruptionsAllowed--
	}
	if status.DisruptedPods == nil {
		status.DisruptedPods = map[string]metav1.Time{}
	}
	status.DisruptedPods[pod.Name] = now
	return nil
}

func (g *Gate) editStatus(ctx context.Context, of *policyv1.PodDisruptionBudget, edit func(*policyv1.PodDisruptionBudget) error) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var budget policyv1.PodDisruptionBudget
		if err := g.Client.Get(ctx, client.ObjectKeyFromObject(of), &budget); err != nil {
			return err
		}
		if err := edit(&budget); err != nil {
			return err
		}
		return g.Client.Status().Update(ctx, &budget)
	})
}
