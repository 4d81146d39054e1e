package chaperon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/apierror"
	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/injection"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// unfit is why this cluster cannot run a pod, although its API server might admit it.
type unfit struct{ error }

var dryRun = metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict, DryRun: []string{metav1.DryRunAll}}

func (r *reconciler) hold(ctx context.Context, v View) error {
	pod, err := HeldPod(v.Chaperon)
	if err != nil {
		return r.take(ctx, v, Refused(v, err))
	}
	if v.Chaperon.Spec.Gang != nil {
		if refusal, err := r.joinGang(ctx, v.Chaperon); refusal != nil {
			return r.take(ctx, v, Refused(v, refusal))
		} else if err != nil {
			return err
		}
	}
	created, err := r.admit(ctx, v.Chaperon, pod)
	if err == nil {
		// The reply is as good as the watch event, and sooner.
		v.Pod, v.Events, v.ScaleUp = created, nil, nil
		if step := Next(v); step.Action == Report {
			return r.take(ctx, v, step)
		}
		return nil
	}
	nameTaken := apierrors.IsAlreadyExists(err) && (v.Pod != nil || r.isAnothers(ctx, pod))
	if _, refused := errors.AsType[unfit](err); refused || nameTaken || apierror.IsRefusal(err) || errors.Is(err, errUnsupported) {
		return r.take(ctx, v, Refused(v, err))
	}
	return err
}

// isAnothers reports whether someone else's pod has the name. The cache does not hold those.
func (r *reconciler) isAnothers(ctx context.Context, wanted *corev1.Pod) bool {
	var pod corev1.Pod
	return r.live.Get(ctx, client.ObjectKeyFromObject(wanted), &pod) == nil && !Owned(&pod)
}

// admit fits a pod to this cluster, and creates it.
func (r *reconciler) admit(ctx context.Context, chaperon *v1alpha1.PodChaperon, pod *corev1.Pod) (*corev1.Pod, error) {
	if missing, err := r.classes.Provide(ctx, chaperon, pod); err != nil {
		return nil, err
	} else if missing != nil {
		return nil, unfit{missing}
	}
	if err := r.leaveVolcanoGroup(ctx, pod); err != nil {
		return nil, err
	}
	pod, err := r.withOwnInjections(ctx, pod, chaperon.Spec.Injections, chaperon.Spec.DisplacedInjections)
	if err != nil {
		return nil, err
	}
	if node := chaperon.Spec.NodeName; node != "" {
		if err := r.tryOnNode(ctx, pod, node); err != nil {
			return nil, err
		}
	}
	return r.createUnchanged(ctx, pod)
}

// tryOnNode lets admission judge the nodeName, which a held pod cannot have.
func (r *reconciler) tryOnNode(ctx context.Context, pod *corev1.Pod, name string) error {
	var node corev1.Node
	if err := r.client.Get(ctx, client.ObjectKey{Name: name}, &node); client.IgnoreNotFound(err) != nil {
		return err
	} else if err != nil || metav1.HasLabel(node.ObjectMeta, v1alpha1.VirtualNodeLabel) {
		return unfit{fmt.Errorf("it has no node %s", name)}
	}
	trial := pod.DeepCopy()
	trial.Spec.NodeName, trial.Spec.SchedulingGates = name, nil
	_, err := r.try(ctx, trial)
	return err
}

// try returns a pod as admission would leave it.
func (r *reconciler) try(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	if onlyRestoresDots(&pod.Spec) {
		pod = pod.DeepCopy()
		pod.Spec.HostnameOverride = nil // An older cluster would refuse it.
	}
	return r.strict.Pods(pod.Namespace).Create(ctx, pod, dryRun)
}

// withOwnInjections takes out what the source injected, where this cluster injects its own or it cannot work here.
func (r *reconciler) withOwnInjections(ctx context.Context, pod *corev1.Pod, injected []v1alpha1.Injection, displaced []string) (*corev1.Pod, error) {
	if len(injected) == 0 {
		return pod, nil
	}
	admitted, err := r.try(ctx, injection.Without(pod, injected...))
	if err != nil {
		return nil, err
	}
	var leftOut []v1alpha1.Injection
	for _, row := range injected {
		replaced := injection.Has(&admitted.Spec, row)
		if replaced || row.SourceOnly {
			leftOut = append(leftOut, row)
		} else if slices.Contains(displaced, row.Name) {
			return nil, unfit{fmt.Errorf("it has its own objects for %s, which differ from the source's, and does not inject %[1]s into this pod: turn that on in its namespace there", row.Name)}
		}
		if !replaced && row.SourceOnly && row.Identity {
			if own, err := r.hasOwnAccount(ctx, admitted); err != nil {
				return nil, err
			} else if !own {
				return nil, unfit{fmt.Errorf("the pod would have no identity there, as %s works only in the source: create the ServiceAccount %s in that cluster, with an identity of its cloud",
					row.Name, admitted.Spec.ServiceAccountName)}
			}
		}
	}
	return injection.Without(pod, leftOut...), nil
}

// hasOwnAccount reports whether someone in this cluster has provided the pod's ServiceAccount.
func (r *reconciler) hasOwnAccount(ctx context.Context, pod *corev1.Pod) (bool, error) {
	var accounts corev1.ServiceAccountList
	err := r.live.List(ctx, &accounts, client.InNamespace(pod.Namespace), client.MatchingFields{metav1.ObjectNameField: pod.Spec.ServiceAccountName})
	return slices.ContainsFunc(accounts.Items, func(account corev1.ServiceAccount) bool {
		// Every namespace has the default account, whether anyone has thought of it or not.
		return !copies.Is(&account) && (account.Name != "default" || len(account.Annotations) > 0)
	}), err
}
