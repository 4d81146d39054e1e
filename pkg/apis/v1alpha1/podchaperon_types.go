package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// PodChaperon is one offer of one pod to this cluster, and the cluster's answer.
// The source writes the spec and the agent writes the status. It is the
// controller of the pod of the same name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=chaperon;chaperons,categories=outrigger
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.status.nodeName`
// +kubebuilder:printcolumn:name=Source,type=string,JSONPath=`.spec.source.clusterName`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Source-Pod,type=string,priority=1,JSONPath=`.spec.source.podName`
// +kubebuilder:printcolumn:name=Nominated-Node,type=string,priority=1,JSONPath=`.status.nominatedNodeName`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.message`
type PodChaperon struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec PodChaperonSpec `json:"spec"`
	// +optional
	Status PodChaperonStatus `json:"status,omitzero"`
}

// PodChaperonSpec is the offer. What the source has said, it cannot take back.
//
// +structType=atomic
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.release) || has(self.release) && self.release == oldSelf.release",message="release cannot change once it is set"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.withdraw) || !oldSelf.withdraw || has(self.withdraw) && self.withdraw",message="a withdrawal cannot be undone"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.stop) || has(self.stop)",message="a stop cannot be undone"
// +kubebuilder:validation:XValidation:rule="has(self.nodeName) == has(oldSelf.nodeName) && (!has(self.nodeName) || self.nodeName == oldSelf.nodeName)",message="nodeName is immutable"
type PodChaperonSpec struct {
	// Source names the proxy pod.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="source is immutable"
	Source SourcePod `json:"source"`

	// Template is the pod to run, as a core/v1 PodTemplateSpec. It stays encoded
	// so that one that is malformed is refused alone, and spoils no list.
	// +kubebuilder:pruning:PreserveUnknownFields
	Template runtime.RawExtension `json:"template"`

	// WhenFull says what the agent does when the scheduler finds no node.
	WhenFull WhenFull `json:"whenFull"`

	// Gang is the PodGroup that the pod belongs to. The agent makes a copy of it.
	// +optional
	Gang *Gang `json:"gang,omitempty"`

	// Provisioning asks for the nodes of the pod's whole group at once, where the cluster serves ProvisioningRequests.
	// +optional
	Provisioning *Provisioning `json:"provisioning,omitempty"`

	// PodPatch is the Target's as it was for the template. It holds for updates too.
	// +optional
	PodPatch *PodPatch `json:"podPatch,omitempty"`

	// NodeName is the node that the pod's author named. The agent binds the pod there.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	NodeName string `json:"nodeName,omitempty"`

	// ReadinessGated says that the proxy pod has readiness gates. The pod gets one, which an update opens.
	// +optional
	ReadinessGated bool `json:"readinessGated,omitempty"`

	// UnderNetworkPolicies gives the pod the label by which the copies of NetworkPolicies select it.
	// +optional
	UnderNetworkPolicies bool `json:"underNetworkPolicies,omitempty"`

	// Replicas is always 1. A PodDisruptionBudget needs it of each pod's controller.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Enum=1
	Replicas int32 `json:"replicas,omitempty"`

	// PriorityClass describes the one that the template names, as the source has it.
	// +optional
	PriorityClass *PriorityClass `json:"priorityClass,omitempty"`

	// RuntimeClass describes the one that the template names, as the source has it.
	// +optional
	RuntimeClass *RuntimeClass `json:"runtimeClass,omitempty"`

	// Injections are what the source's admission added to the template. This cluster's own replace them.
	// +optional
	// +listType=atomic
	Injections []Injection `json:"injections,omitempty"`

	// DisplacedInjections names those that would get this cluster's own objects in place of the source's.
	// The pod is declined unless they are replaced.
	// +optional
	// +listType=atomic
	DisplacedInjections []string `json:"displacedInjections,omitempty"`

	// Revision tells the states of the proxy pod apart that make a difference here.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Revision string `json:"revision,omitempty"`

	// Update holds the parts of the pod that can change, once any has.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Update *runtime.RawExtension `json:"update,omitempty"`

	// Release is the UID of the one held pod that may be scheduled.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	Release types.UID `json:"release,omitempty"`

	// Withdraw deletes the pod, unless it is already bound.
	// +optional
	Withdraw bool `json:"withdraw,omitempty"`

	// Stop deletes the pod, bound or not.
	// +optional
	Stop *Stop `json:"stop,omitempty"`

	// EvictionRefusal is the source's no to the eviction in the status. Its yes is a Stop.
	// +optional
	EvictionRefusal *EvictionRefusal `json:"evictionRefusal,omitempty"`
}

// EvictionRefusal answers one request for a permit.
type EvictionRefusal struct {
	// ID is that of the request.
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id"`
	// Message is in the words of the source's API server.
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message"`
}

// AwaitsPermit reports whether the source has yet to answer a request to evict the pod.
func (c *PodChaperon) AwaitsPermit() bool {
	request, refusal := c.Status.Eviction, c.Spec.EvictionRefusal
	return request != nil && c.Spec.Stop == nil && (refusal == nil || refusal.ID != request.ID)
}

// SourcePod identifies a proxy pod. Its namespace is the chaperon's.
type SourcePod struct {
	// ClusterName is what the source calls itself, for people to read.
	// +kubebuilder:validation:MaxLength=253
	ClusterName string `json:"clusterName"`

	// PodName is the name of the proxy pod.
	// +kubebuilder:validation:MaxLength=253
	PodName string `json:"podName"`

	// PodUID is the UID of the proxy pod.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	PodUID types.UID `json:"podUID"`
}

// Gang describes a PodGroup of the source. Its namespace is the chaperon's.
type Gang struct {
	// APIGroup says which kind of PodGroup it is.
	// +kubebuilder:validation:Enum=scheduling.x-k8s.io;scheduling.k8s.io
	APIGroup string `json:"apiGroup"`

	// Name of the PodGroup, in both clusters.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Spec of the copy.
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec runtime.RawExtension `json:"spec"`
}

// Provisioning is the same in the chaperons of all pods whose nodes are asked for together.
type Provisioning struct {
	// Name is that of the ProvisioningRequest.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^outrigger-[a-z0-9]+$`
	Name string `json:"name"`
	// Pods is how many chaperons have it.
	// +kubebuilder:validation:Minimum=1
	Pods int32 `json:"pods"`
}

// PriorityClass is what a copy of one needs.
type PriorityClass struct {
	// Value is the priority.
	Value int32 `json:"value"`
	// PreemptionPolicy is as in a PriorityClass.
	// +optional
	PreemptionPolicy *corev1.PreemptionPolicy `json:"preemptionPolicy,omitempty"`
	// GlobalDefault says that the pod has it only as the source's default. Where it is missing, the pod gets that cluster's.
	// +optional
	GlobalDefault bool `json:"globalDefault,omitempty"`
}

// RuntimeClass is what a copy of one needs. Its node selector and tolerations are in the template.
type RuntimeClass struct {
	// Handler is as in a RuntimeClass.
	// +kubebuilder:validation:MaxLength=63
	Handler string `json:"handler"`
	// Overhead is a RuntimeClass's. It stays encoded, as the template does.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Overhead *runtime.RawExtension `json:"overhead,omitempty"`
}

// WhenFull is what becomes of a pod for which no node has room.
//
// +kubebuilder:validation:Enum=Decline;Wait
type WhenFull string

const (
	// WhenFullDecline gives the pod back at once.
	WhenFullDecline WhenFull = "Decline"
	// WhenFullWait leaves the pod Unschedulable, which wakes the autoscaler.
	WhenFullWait WhenFull = "Wait"
)

// Stop says how to delete a pod.
type Stop struct {
	// GracePeriodSeconds overrides the pod's own grace period. Zero does not wait
	// for the pod's node to confirm its end.
	// +optional
	// +kubebuilder:validation:Minimum=0
	GracePeriodSeconds *int64 `json:"gracePeriodSeconds,omitempty"`
}

// PodChaperonList is a list of PodChaperons.
//
// +kubebuilder:object:root=true
type PodChaperonList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PodChaperon `json:"items"`
}
