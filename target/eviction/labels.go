package eviction

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// SetupLabels adds to mgr the controller that keeps v1alpha1.BudgetLabel on the delegates.
func SetupLabels(mgr ctrl.Manager, clusterID types.UID) error {
	l := labeller{mgr.GetClient(), clusterID}
	return ctrl.NewControllerManagedBy(mgr).Named("budget-labels").
		For(&corev1.Pod{}, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&policyv1.PodDisruptionBudget{}, handler.EnqueueRequestsFromMapFunc(l.delegatesBeside), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		Complete(l)
}

type labeller struct {
	client.Client
	clusterID types.UID
}

func (l labeller) delegatesBeside(ctx context.Context, budget client.Object) (requests []ctrl.Request) {
	var pods corev1.PodList
	if err := l.List(ctx, &pods, client.InNamespace(budget.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot find the delegates beside a PodDisruptionBudget")
	}
	for i := range pods.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&pods.Items[i])})
	}
	return requests
}

func (l labeller) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var pod corev1.Pod
	var budgets policyv1.PodDisruptionBudgetList
	if err := l.Get(ctx, request.NamespacedName, &pod, client.UnsafeDisableDeepCopy); err != nil || !atWork(&pod) {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := l.List(ctx, &budgets, client.InNamespace(pod.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, err
	}
	wanted := standingOf(&pod, budgets.Items, l.clusterID).label()
	if wanted == pod.Labels[v1alpha1.BudgetLabel] {
		return ctrl.Result{}, nil
	}
	value := []byte("null")
	if wanted != "" {
		value, _ = json.Marshal(wanted) // Strings always encode.
	}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"uid":%q,"labels":{%q:%s}}}`, pod.UID, v1alpha1.BudgetLabel, value))
	return ctrl.Result{}, client.IgnoreNotFound(l.Patch(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}, patch))
}

// atWork reports whether a pod is a delegate, or a candidate, that has not begun to end.
func atWork(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "PodChaperon" && pod.DeletionTimestamp == nil && !podstatus.Terminal(&pod.Status)
}
