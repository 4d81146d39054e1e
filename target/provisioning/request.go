// Package provisioning asks Cluster Autoscaler for all the nodes of a group at once, with a ProvisioningRequest.
// The group's pods stay behind their gate until it says yes, so it buys all or none.
package provisioning

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	class = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
	// maxPodSets is the limit of the schema.
	maxPodSets = 32
	// acceptance is how long the autoscaler has to take up a request. The CRD may be there while the feature is off.
	acceptance = 45 * time.Second
	// retryAfter is the age at which a request that has failed for good makes way for a new one.
	retryAfter = 5 * time.Minute
)

// The autoscaler orders no node for a pod with these annotations, as its request has done so.
const (
	ConsumeAnnotation = "autoscaling.x-k8s.io/consume-provisioning-request"
	ClassAnnotation   = "autoscaling.x-k8s.io/provisioning-class-name"
)

// Booking is how long the autoscaler keeps a request's nodes for its pods.
const Booking = 10 * time.Minute

// Consumes reports whether a pod waits for the nodes of a request of ours.
func Consumes(pod *corev1.Pod) bool {
	return pod.Annotations[ClassAnnotation] == class
}

var kind = schema.GroupVersionKind{Group: "autoscaling.x-k8s.io", Version: "v1", Kind: "ProvisioningRequest"}

// request is the part of a ProvisioningRequest that we use.
type request struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ProvisioningClassName string   `json:"provisioningClassName"`
		PodSets               []podSet `json:"podSets"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status,omitzero"`
}

type podSet struct {
	PodTemplateRef corev1.LocalObjectReference `json:"podTemplateRef"`
	Count          int                         `json:"count"`
}

// Answer is what a held pod is to do. The zero value lets it go ahead by itself.
type Answer struct {
	// Gathering says that other pods of the request have yet to be made.
	Gathering bool
	// Waits is set while the autoscaler has not said yes.
	Waits *v1alpha1.ScaleUpVerdict
	// Annotations let the pod use the nodes that were ordered. Without them, more would be.
	Annotations map[string]string
}

// outcome is what to do about a request.
type outcome int

const (
	keep outcome = iota
	// ignored requests are deleted, and their pods ask in the usual way.
	ignored
	// spent requests are deleted, and made again.
	spent
)

// answerTo reads a request's conditions.
func answerTo(r *request, now time.Time) (Answer, outcome) {
	conditions, age := r.Status.Conditions, now.Sub(r.CreationTimestamp.Time)
	waits := func(outlook v1alpha1.ScaleUpOutlook, words string) Answer {
		return Answer{Waits: &v1alpha1.ScaleUpVerdict{Outlook: outlook, Requested: true, Message: text.Truncate(words, text.MaxMessage)}}
	}
	switch provisioned := meta.FindStatusCondition(conditions, "Provisioned"); {
	case meta.IsStatusConditionTrue(conditions, "BookingExpired"), meta.IsStatusConditionTrue(conditions, "CapacityRevoked"):
		return Answer{}, keep
	case meta.IsStatusConditionTrue(conditions, "Failed") && age >= retryAfter:
		return waits(v1alpha1.ScaleUpCannot, meta.FindStatusCondition(conditions, "Failed").Message), spent
	case meta.IsStatusConditionTrue(conditions, "Failed"):
		return waits(v1alpha1.ScaleUpCannot, meta.FindStatusCondition(conditions, "Failed").Message), keep
	case provisioned != nil && provisioned.Status == metav1.ConditionTrue:
		return Answer{Annotations: map[string]string{ConsumeAnnotation: r.Name, ClassAnnotation: class}}, keep
	case provisioned != nil:
		return waits(v1alpha1.ScaleUpCannot, provisioned.Message), keep
	case len(conditions) == 0 && age >= acceptance:
		return Answer{}, ignored
	default:
		return waits(v1alpha1.ScaleUpScaling, "asked for the nodes of the whole group"), keep
	}
}

// requestFor returns a request for some held pods, and its templates. It returns nil if they are of too many kinds.
func requestFor(name string, pods []*corev1.Pod) (*request, []*corev1.PodTemplate) {
	r := &request{ObjectMeta: metav1.ObjectMeta{Namespace: pods[0].Namespace, Name: name}}
	r.SetGroupVersionKind(kind)
	r.Spec.ProvisioningClassName = class
	// Nothing but the garbage collector would clear up after an agent that was removed.
	r.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pods[0].Name, UID: pods[0].UID}}
	var templates []*corev1.PodTemplate
	for _, pod := range pods {
		spec := outline(&pod.Spec)
		i := slices.IndexFunc(templates, func(t *corev1.PodTemplate) bool { return equality.Semantic.DeepEqual(t.Template.Spec, spec) })
		if i < 0 {
			if i = len(templates); i == maxPodSets {
				return nil, nil
			}
			templates = append(templates, &corev1.PodTemplate{
				ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: fmt.Sprint(name, "-", i), OwnerReferences: r.OwnerReferences},
				Template:   corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: spec},
			})
			r.Spec.PodSets = append(r.Spec.PodSets, podSet{PodTemplateRef: corev1.LocalObjectReference{Name: templates[i].Name}})
		}
		r.Spec.PodSets[i].Count++
	}
	return r, templates
}

// outline keeps what decides on which nodes a pod fits. The rest tells like pods apart, and may be confidential.
func outline(spec *corev1.PodSpec) corev1.PodSpec {
	sized := func(containers []corev1.Container) (outlined []corev1.Container) {
		for _, c := range containers {
			outlined = append(outlined, corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy})
		}
		return outlined
	}
	return corev1.PodSpec{
		InitContainers: sized(spec.InitContainers), Containers: sized(spec.Containers), Resources: spec.Resources, Overhead: spec.Overhead,
		ResourceClaims: spec.ResourceClaims, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		TopologySpreadConstraints: spec.TopologySpreadConstraints, PriorityClassName: spec.PriorityClassName, HostNetwork: spec.HostNetwork,
	}
}
