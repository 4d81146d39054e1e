package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Accelerator is a model of GPU that a target has, or can add.
type Accelerator struct {
	// Model is its name in the annotation outrigger.dev/accelerators.
	Model string `json:"model"`
	// NodeSelector chooses its nodes in that target.
	NodeSelector map[string]string `json:"nodeSelector"`
}

// NodeKind is what pods have asked of a new node.
type NodeKind struct {
	// Resource is their device, or cpu.
	Resource corev1.ResourceName `json:"resource"`
	// Amount is how many of that device one pod takes.
	// +optional
	Amount int64 `json:"amount,omitempty"`
	// NodeSelector is a label selector.
	// +optional
	NodeSelector string `json:"nodeSelector,omitempty"`
}

// ScaleUpRecord is how a target has lately done when it was asked for a kind of node.
type ScaleUpRecord struct {
	NodeKind `json:",inline"`

	// Attempts are the latest, in order. Pods that waited together are one.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Attempts []ScaleUpAttempt `json:"attempts"`

	// TimedOutAt is when an order last came to nothing, with no word of that from the autoscaler.
	// +optional
	TimedOutAt *metav1.Time `json:"timedOutAt,omitempty"`
}

// ScaleUpAttempt is one wait for a node, or the loss of one.
type ScaleUpAttempt struct {
	// Outcome is how it ended.
	Outcome ScaleUpOutcome `json:"outcome"`
	// Time is when it ended.
	Time metav1.Time `json:"time"`
	// Seconds is how long it took.
	// +optional
	Seconds int32 `json:"seconds,omitempty"`
}

// ScaleUpOutcome is the end of a ScaleUpAttempt.
type ScaleUpOutcome string

const (
	// ScaleUpDelivered means that the pod was bound to a new node.
	ScaleUpDelivered ScaleUpOutcome = "Delivered"
	// ScaleUpFailed means that no node was to be had.
	ScaleUpFailed ScaleUpOutcome = "Failed"
	// ScaleUpTimedOut means that a node was ordered, and did not come in time.
	ScaleUpTimedOut ScaleUpOutcome = "TimedOut"
	// ScaleUpReclaimed means that a node was shut down under a running pod, as a spot node is.
	ScaleUpReclaimed ScaleUpOutcome = "Reclaimed"
)
