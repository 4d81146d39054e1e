// Package placeholder makes and reads the pod that holds room for one that is to move. It is an ordinary proxy pod,
// so the protocol, the caps and the target's own scheduler all apply to it.
package placeholder

import (
	"encoding/json"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/placement"
)

// DefaultImage does nothing until it is stopped.
const DefaultImage = "registry.k8s.io/pause:3.10"

// Record says whose room a placeholder holds. Pods carry it, so its fields must keep their meaning.
type Record struct {
	Pod string `json:"pod"`
	// UID is the pod's, and Owner its controller's.
	UID   types.UID `json:"uid"`
	Owner types.UID `json:"owner"`
	// Labels are the pod's. The placeholder itself has none of them, so that no Service, budget or owner takes it for a replica.
	Labels map[string]string `json:"labels,omitempty"`
	From   placement.Place   `json:"from"`
}

// Is reports whether a pod is a placeholder.
func Is(pod *corev1.Pod) bool {
	return metav1.HasLabel(pod.ObjectMeta, v1alpha1.PlaceholderLabel)
}

// RecordOf returns nil for any other pod.
func RecordOf(pod *corev1.Pod) *Record {
	if !Is(pod) {
		return nil
	}
	record := &Record{}
	if json.Unmarshal([]byte(pod.Annotations[v1alpha1.PlaceholderForAnnotation]), record) != nil {
		return nil
	}
	return record
}

// LabelsOf returns the labels by which policies choose a pod, and count it.
func LabelsOf(pod *corev1.Pod) map[string]string {
	if record := RecordOf(pod); record != nil {
		return record.Labels
	}
	return pod.Labels
}

// For returns a placeholder that fits wherever a running proxy pod would, and has nothing else of it.
func For(pod *corev1.Pod, from placement.Place, policy *v1alpha1.PlacementPolicy, image string) *corev1.Pod {
	pod = pod.DeepCopy()
	// Strings always encode.
	record, _ := json.Marshal(Record{Pod: pod.Name, UID: pod.UID, Owner: metav1.GetControllerOfNoCopy(pod).UID, Labels: pod.Labels, From: from})
	annotations := map[string]string{v1alpha1.ElectAnnotation: "true", v1alpha1.PlaceholderForAnnotation: string(record), "linkerd.io/inject": "disabled"}
	maps.Copy(annotations, election.Wishes(pod))
	options := resourcehelper.PodResourcesOptions{ExcludeOverhead: true}
	container := corev1.Container{
		Name: "placeholder", Image: image,
		Resources:       corev1.ResourceRequirements{Requests: resourcehelper.PodRequests(pod, options), Limits: resourcehelper.PodLimits(pod, options)},
		SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
	}
	// One container's limit may be below the sum of all their requests.
	for name, limit := range container.Resources.Limits {
		if request := container.Resources.Requests[name]; limit.Cmp(request) < 0 {
			container.Resources.Limits[name] = request
		}
	}
	for _, claim := range pod.Spec.ResourceClaims {
		container.Resources.Claims = append(container.Resources.Claims, corev1.ResourceClaim{Name: claim.Name})
	}
	// It preempts nothing that its pod could not, and nothing of the usual priority for a mere saving.
	if corev1helpers.PodPriority(pod) > 0 {
		pod.Spec.PriorityClassName = ""
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			// Its pod's UID keeps two leaders from making one each.
			Namespace: pod.Namespace, Name: "outrigger-placeholder-" + strings.ToLower(string(pod.UID)), Annotations: annotations,
			Labels:          map[string]string{v1alpha1.PlaceholderLabel: "true", "sidecar.istio.io/inject": "false"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: "PlacementPolicy", Name: policy.Name, UID: policy.UID}},
		},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{container}, SchedulerName: pod.Spec.SchedulerName, RuntimeClassName: pod.Spec.RuntimeClassName, ResourceClaims: pod.Spec.ResourceClaims,
			NodeSelector: pod.Spec.NodeSelector, Affinity: pod.Spec.Affinity, Tolerations: pod.Spec.Tolerations, TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints,
			PriorityClassName: pod.Spec.PriorityClassName, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), TerminationGracePeriodSeconds: new(int64(1)),
			SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
		},
	}
}
