package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PlacementPolicy says where the pods of a namespace go first, and in what
// numbers, and at what price. It moves a pod that runs only if rebalance says so.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=outrigger
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Strategy,type=string,JSONPath=`.spec.strategy`
// +kubebuilder:printcolumn:name=Pods,type=string,JSONPath=`.status.summary`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type PlacementPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec PlacementPolicySpec `json:"spec"`
	// +optional
	Status PlacementPolicyStatus `json:"status,omitzero"`
}

// PlacementPolicySpec is the pods that a policy is for, and its tiers.
type PlacementPolicySpec struct {
	// PodSelector chooses among the opted-in pods of this namespace. An empty one
	// chooses all. A pod that two policies choose is not placed.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.map(e, has(e.values) ? size(e.values) : 0).sum() <= 1024",message="must have at most 1024 values in all"
	PodSelector metav1.LabelSelector `json:"podSelector"`

	// Strategy says whether a pod may go outside the tiers.
	// +optional
	// +kubebuilder:default=Prefer
	Strategy PlacementStrategy `json:"strategy,omitempty"`

	// Tiers fill in order or, if they have weights, in proportion. Without any, all targets are one tier.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule="self.all(t, has(t.weight)) || self.all(t, !has(t.weight))",message="give a weight to every tier, or to none"
	Tiers []Tier `json:"tiers,omitempty"`

	// MatchLabelKeys are labels of the pods. Those with different values, such as
	// the revisions told by pod-template-hash, are counted apart.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=317
	MatchLabelKeys []string `json:"matchLabelKeys,omitempty"`

	PriceLimits `json:",inline"`

	// Rebalance moves running pods to an earlier tier, or to a lower price.
	// +optional
	Rebalance Rebalance `json:"rebalance,omitzero"`
}

// PlacementStrategy says how binding a policy is.
//
// +kubebuilder:validation:Enum=Prefer;Required
type PlacementStrategy string

const (
	// StrategyPrefer falls back on the targets that are in no tier, and lets a
	// proportion slip while a tier is full.
	StrategyPrefer PlacementStrategy = "Prefer"
	// StrategyRequired keeps pods inside the tiers, and in proportion.
	StrategyRequired PlacementStrategy = "Required"
)

// Tier is a set of targets and, optionally, of nodes inside them.
type Tier struct {
	// Name tells the tiers of one policy apart.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// TargetSelector chooses virtual nodes by their labels. The default is all.
	// +optional
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.map(e, has(e.values) ? size(e.values) : 0).sum() <= 1024",message="must have at most 1024 values in all"
	TargetSelector *metav1.LabelSelector `json:"targetSelector,omitempty"`

	// NodeSelector is added to the pod's own, in the target.
	// +optional
	// +kubebuilder:validation:MaxProperties=16
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// MaxPods bounds the pods in this tier, those that wait or are stopping included.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MaxPods *int32 `json:"maxPods,omitempty"`

	// MaxResources bounds what those pods take together, under the names that a ResourceQuota
	// uses: cpu, requests.cpu, limits.memory, nvidia.com/gpu, pods.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	MaxResources corev1.ResourceList `json:"maxResources,omitempty"`

	// WhenFull is Wait to give this tier's autoscalers their time before the next
	// tier is tried, or Decline to go on at once.
	// +optional
	// +kubebuilder:default=Decline
	WhenFull WhenFull `json:"whenFull,omitempty"`

	// Weight is this tier's share of the pods.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	Weight *int32 `json:"weight,omitempty"`
}

// PlacementPolicyStatus says where the chosen pods are. Pods that have ended are
// left out.
type PlacementPolicyStatus struct {
	// Tiers has an entry for each tier.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Tiers []TierStatus `json:"tiers,omitempty"`

	// OtherPods is the number of pods that are placed outside the tiers.
	// +optional
	OtherPods int32 `json:"otherPods,omitempty"`

	// Summary is the same in one line, for people to read.
	// +optional
	Summary string `json:"summary,omitempty"`

	// Conditions holds Ready, which is False for a policy that is malformed or
	// shares a pod with another.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// TierStatus counts the pods of one tier.
type TierStatus struct {
	// Name is the tier's.
	Name string `json:"name"`
	// Pods is the number that are bound there.
	Pods int32 `json:"pods"`
	// Waiting is the number that have a candidate there.
	// +optional
	Waiting int32 `json:"waiting,omitempty"`
}

// PlacementPolicyList is a list of PlacementPolicies.
//
// +kubebuilder:object:root=true
type PlacementPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PlacementPolicy `json:"items"`
}
