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

// ChaperonPhase is how far an offer has come. It is empty until the agent answers.
//
// +kubebuilder:validation:Enum=Held;Waiting;Bound;Finished;Declined;Lost
type ChaperonPhase string

const (
	// ChaperonHeld means that the pod exists, and no scheduler has spoken of it.
	ChaperonHeld ChaperonPhase = "Held"
	// ChaperonWaiting means that the pod is released, and cannot be bound yet.
	ChaperonWaiting ChaperonPhase = "Waiting"
	// ChaperonBound means that this cluster's scheduler has bound the pod.
	ChaperonBound ChaperonPhase = "Bound"
	// ChaperonFinished means that the pod was bound and has ended. It is final.
	ChaperonFinished ChaperonPhase = "Finished"
	// ChaperonDeclined means that the pod never was and never will be bound. It is final.
	ChaperonDeclined ChaperonPhase = "Declined"
	// ChaperonLost means that the pod vanished, and may have run. It is final.
	ChaperonLost ChaperonPhase = "Lost"
)

// Final reports whether the phase can never change again.
func (p ChaperonPhase) Final() bool {
	return p == ChaperonFinished || p == ChaperonDeclined || p == ChaperonLost
}

// Reasons for the phases Waiting and Declined.
const (
	// ReasonUnschedulable means that the scheduler found no node.
	ReasonUnschedulable = "Unschedulable"
	// ReasonPreempting means that the scheduler is making room on a node.
	ReasonPreempting = "Preempting"
	// ReasonGated means that someone else's scheduling gate holds the pod.
	ReasonGated = "SchedulingGated"
	// ReasonRefused means that the API server would not create or release the pod.
	ReasonRefused = "Refused"
	// ReasonQuotaExceeded means that an ElasticQuota holds the pod back.
	ReasonQuotaExceeded = "QuotaExceeded"
	// ReasonWithdrawn means that the source took the offer back.
	ReasonWithdrawn = "Withdrawn"
	// ReasonDeleted means that something in this cluster deleted the pod.
	ReasonDeleted = "Deleted"
)

// ConditionBound says whether a chaperon's pod has been given a node.
const ConditionBound = "Bound"

// PodChaperonStatus is the target's answer.
//
// +structType=atomic
type PodChaperonStatus struct {
	// Phase is how far the offer has come.
	// +optional
	Phase ChaperonPhase `json:"phase,omitempty"`

	// Reason is the cause of the phase, in one word.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Reason string `json:"reason,omitempty"`

	// Message is the cause of the phase, in the words of the scheduler or the
	// API server.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`

	// PodUID is the UID of the one pod that this chaperon speaks for.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	PodUID types.UID `json:"podUID,omitempty"`

	// NodeName is the node that the pod is bound to.
	// +optional
	NodeName string `json:"nodeName,omitempty"`

	// NominatedNodeName is the node on which the scheduler is making room.
	// +optional
	NominatedNodeName string `json:"nominatedNodeName,omitempty"`

	// StopsBy is when the grace period of a bound pod that is being deleted ends.
	// +optional
	StopsBy *metav1.Time `json:"stopsBy,omitempty"`

	// ScaleUp is the autoscaler's last word on a waiting pod.
	// +optional
	ScaleUp *ScaleUpVerdict `json:"scaleUp,omitempty"`

	// PodStatus is the status of the pod, once it is bound.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	PodStatus *corev1.PodStatus `json:"podStatus,omitempty"`

	// Update is what became of the spec's.
	// +optional
	Update *UpdateStatus `json:"update,omitempty"`

	// Warnings are the latest Warning events about the bound pod, one for each reason.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	Warnings []Warning `json:"warnings,omitempty"`

	// Events are the kubelet's latest Normal events about the bound pod, one for each reason and container.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=24
	Events []Event `json:"events,omitempty"`

	// Conditions holds Bound.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// UpdateStatus is the outcome of an update.
type UpdateStatus struct {
	// Revision is the spec's, when the update was tried.
	// +kubebuilder:validation:MaxLength=64
	Revision string `json:"revision"`

	// Applied is what the pod has been given. The next update changes only what differs.
	// +kubebuilder:pruning:PreserveUnknownFields
	Applied runtime.RawExtension `json:"applied"`

	// SourceGeneration is the proxy pod's latest generation that the pod has been given in full.
	// +optional
	SourceGeneration int64 `json:"sourceGeneration,omitempty"`
	// PodGeneration is the pod's own generation once it had that.
	// +optional
	PodGeneration int64 `json:"podGeneration,omitempty"`
	// Refusal is why the rest was not, in the words of the API server.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Refusal string `json:"refusal,omitempty"`
}

// Warning is an event about a pod.
type Warning struct {
	// +kubebuilder:validation:MaxLength=128
	Reason string `json:"reason"`
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message"`
	// Time is when it was seen.
	Time metav1.Time `json:"time"`
}

// Event is a Normal event about a pod.
type Event struct {
	// +kubebuilder:validation:MaxLength=128
	Reason string `json:"reason"`
	// +kubebuilder:validation:MaxLength=320
	Message string `json:"message"`
	// FieldPath names the container that it is about, if any.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	FieldPath string `json:"fieldPath,omitempty"`
	// Time is when it was seen.
	Time metav1.Time `json:"time"`
}

// ScaleUpVerdict is what an autoscaler said in an event. It is only a hint.
type ScaleUpVerdict struct {
	// Outlook says whether a node is coming.
	Outlook ScaleUpOutlook `json:"outlook"`

	// AtLimit says that no node is coming because the pool is as large as it may be.
	// +optional
	AtLimit bool `json:"atLimit,omitempty"`

	// Requested says that this is the answer to a ProvisioningRequest. No scheduler sees the pod meanwhile.
	// +optional
	Requested bool `json:"requested,omitempty"`

	// Message is the event's message.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`
}

// ScaleUpOutlook says whether a node is coming.
//
// +kubebuilder:validation:Enum=Scaling;Cannot
type ScaleUpOutlook string

const (
	// ScaleUpScaling means that a node is on its way.
	ScaleUpScaling ScaleUpOutlook = "Scaling"
	// ScaleUpCannot means that no node can be added, at least for now.
	ScaleUpCannot ScaleUpOutlook = "Cannot"
)

// PodChaperonList is a list of PodChaperons.
//
// +kubebuilder:object:root=true
type PodChaperonList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PodChaperon `json:"items"`
}
