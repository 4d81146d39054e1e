package chaperon

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/resources"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/target/provisioning"
)

// provision puts off the step that opens a pod's gate, while the nodes of its group are being asked for.
func (r *reconciler) provision(ctx context.Context, v View, step Step) (Step, error) {
	if v.Chaperon == nil || v.Chaperon.Spec.Provisioning == nil {
		return step, nil
	}
	name := types.NamespacedName{Namespace: v.Chaperon.Namespace, Name: v.Chaperon.Spec.Provisioning.Name}
	if (step.Action == Withdraw || step.Action == Delete) && hasGate(v.Pod) {
		return step, r.requests.Cancel(ctx, name)
	}
	if step.Action != Ungate {
		return afterRequest(v, step), nil
	}
	answer, err := r.requests.Ask(ctx, name, func() ([]*corev1.Pod, bool) { return r.askingWith(ctx, v.Chaperon) })
	return provisioned(v, answer), err
}

// provisioned returns the step for a released pod that is behind the gate.
func provisioned(v View, answer provisioning.Answer) Step {
	switch {
	case answer.Gathering:
		return Step{RecheckIn: provisioning.GatheringPoll}
	case answer.Waits != nil:
		step := report(v, v1alpha1.PodChaperonStatus{
			Phase: v1alpha1.ChaperonWaiting, PodUID: v.Pod.UID, Reason: v1alpha1.ReasonUnschedulable, ScaleUp: answer.Waits,
			Message: "its nodes are asked for by the ProvisioningRequest " + v.Chaperon.Spec.Provisioning.Name,
		})
		step.RecheckIn = provisioning.Poll
		return step
	default:
		return Step{Action: Ungate, Annotations: answer.Annotations}
	}
}

// askingWith returns the pods of a chaperon's request, or nil while some are missing. It reports false once one
// has passed its gate, and for pods that their scheduler is about to hold back.
func (r *reconciler) askingWith(ctx context.Context, own *v1alpha1.PodChaperon) (pods []*corev1.Pod, held bool) {
	var chaperons v1alpha1.PodChaperonList
	if r.client.List(ctx, &chaperons, client.InNamespace(own.Namespace), client.UnsafeDisableDeepCopy) != nil {
		return nil, true
	}
	for i := range chaperons.Items {
		other, pod := &chaperons.Items[i], &corev1.Pod{}
		if other.Spec.Provisioning == nil || other.Spec.Provisioning.Name != own.Spec.Provisioning.Name || takenBack(other) || other.Status.Phase.Final() ||
			r.client.Get(ctx, client.ObjectKeyFromObject(other), pod, client.UnsafeDisableDeepCopy) != nil {
			continue
		}
		if pods = append(pods, pod); !hasGate(pod) {
			return nil, false
		}
	}
	if len(pods) < int(own.Spec.Provisioning.Pods) {
		return nil, true
	}
	if pastQuota(r.quotas.List(), pods) {
		return nil, false
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods, true
}

// pastQuota reports whether an ElasticQuota would hold some pods back, whatever nodes came. Those
// that can take their share back may still need a node to do it on. The default scheduler enforces none.
func pastQuota(quotas []*elasticquota.ElasticQuota, pods []*corev1.Pod) bool {
	rules, usage := elasticquota.RulesOf(quotas), elasticquota.UsageIn(quotas)
	namespace, requests := pods[0].Namespace, resources.RequestsOf(pods...)
	return pods[0].Spec.SchedulerName != corev1.DefaultSchedulerName &&
		len(rules.Excesses(usage, namespace, requests)) > 0 && !rules.Guarantees(usage, namespace, requests)
}

// afterRequest amends the step for a pod that is past its gate.
func afterRequest(v View, step Step) Step {
	if v.Pod == nil || v.Pod.Spec.NodeName != "" || v.Pod.DeletionTimestamp != nil || step.Action != Report && step.Action != Rest {
		return step
	}
	// The source would take a pod that is Held again, so long after its release, for one that no scheduler answers.
	if said := v.Chaperon.Status.ScaleUp; step.Status.Phase == v1alpha1.ChaperonHeld && step.Status.Reason == "" && said != nil && said.Requested {
		return Step{}
	}
	if waits := unschedulable(v.Pod); waits != nil && step.Action == Rest && provisioning.Consumes(v.Pod) {
		left := waits.LastTransitionTime.Add(provisioning.Booking).Sub(v.Now)
		if left <= 0 {
			return Step{Action: LeaveRequest}
		}
		step.RecheckIn = min(cmp.Or(step.RecheckIn, left), left)
	}
	return step
}
