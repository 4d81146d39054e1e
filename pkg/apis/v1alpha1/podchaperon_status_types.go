package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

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

	// OnNewNode says that this node was added while the pod waited.
	// +optional
	OnNewNode bool `json:"onNewNode,omitempty"`

	// NominatedNodeName is the node on which the scheduler is making room.
	// +optional
	NominatedNodeName string `json:"nominatedNodeName,omitempty"`

	// StopsBy is when the grace period of a bound pod that is being deleted ends.
	// +optional
	StopsBy *metav1.Time `json:"stopsBy,omitempty"`

	// Eviction asks the source for a permit to evict a pod that is under its disruption budget.
	// +optional
	Eviction *EvictionRequest `json:"eviction,omitempty"`

	// UnderOwnBudget is set if the pod is under a disruption budget of this cluster, besides its source's.
	// +optional
	UnderOwnBudget bool `json:"underOwnBudget,omitempty"`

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

// EvictionRequest is one attempt to evict a pod.
type EvictionRequest struct {
	// ID tells it from the last.
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id"`
	// Time is when it was made. The agent takes it back after half a minute.
	Time metav1.Time `json:"time"`
	// GracePeriodSeconds is the eviction's, if it has one.
	// +optional
	GracePeriodSeconds *int64 `json:"gracePeriodSeconds,omitempty"`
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
