package chaperon

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/json"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	// gate keeps a pod from every scheduler until the source releases it.
	gate = "outrigger.dev/held"
	// finalizer keeps a deleted pod until the chaperon says whether it was bound.
	finalizer = "outrigger.dev/chaperon"
	// ownScheduler is that of a pod which the agent binds. No scheduler has the name.
	ownScheduler = names.Agent
)

var chaperonKind = v1alpha1.GroupVersion.WithKind("PodChaperon")

// HeldPod builds the pod for a chaperon. A field that the agent does not know is
// an error, because the pod would silently run without it.
func HeldPod(chaperon *v1alpha1.PodChaperon) (*corev1.Pod, error) {
	template := &corev1.PodTemplateSpec{}
	unknown, err := json.UnmarshalStrict(chaperon.Spec.Template.Raw, template, json.DisallowUnknownFields)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, fmt.Errorf("the agent cannot read the pod: %w", err)
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       chaperon.Namespace,
			Name:            chaperon.Name,
			Labels:          template.Labels,
			Annotations:     template.Annotations,
			Finalizers:      []string{finalizer},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(chaperon, chaperonKind)},
		},
		Spec: template.Spec,
	}
	for _, key := range []string{v1alpha1.SourceIDLabel, v1alpha1.SourceNodeLabel} {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, key, chaperon.Labels[key])
	}
	if chaperon.Spec.UnderNetworkPolicies {
		pod.Labels[v1alpha1.NetworkPoliciesLabel] = "true"
	}
	// If this cluster is a source too, its webhook would leave the delegate with no volume.
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
			delete(volume.Ephemeral.VolumeClaimTemplate.Labels, tie.EphemeralLabel)
		}
	}
	pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: gate})
	if chaperon.Spec.ReadinessGated {
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: v1alpha1.SourceReadyGate})
	}
	if chaperon.Spec.NodeName != "" {
		pod.Spec.SchedulerName = ownScheduler
	}
	// In a target that is a source too, nothing would run a pod that its scheduler bound to a virtual node.
	if affinity.ToleratesVirtualNodes(&pod.Spec) {
		affinity.AvoidVirtualNodes(&pod.Spec)
	}
	return pod, nil
}

// Owned reports whether a pod is, or looks like, one that the agent made. The
// agent needs the whole of such a pod, and only the requests of any other.
func Owned(pod *corev1.Pod) bool {
	_, labelled := pod.Labels[v1alpha1.SourceIDLabel]
	return labelled || madeByAgent(pod)
}

func madeByAgent(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return hasFinalizer(pod) || owner != nil && owner.Kind == chaperonKind.Kind && owner.APIVersion == v1alpha1.GroupVersion.String()
}

func hasFinalizer(pod *corev1.Pod) bool {
	return slices.Contains(pod.Finalizers, finalizer)
}

func hasGate(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: gate})
}
