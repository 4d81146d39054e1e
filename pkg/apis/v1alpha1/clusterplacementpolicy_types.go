package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClusterPlacementPolicy is the platform's limit on some namespaces: where their pods may go, and the most
// that they may hold together. A PlacementPolicy can only narrow it. It never moves a pod that runs.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=outrigger
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Namespaces,type=integer,JSONPath=`.status.namespaces`
// +kubebuilder:printcolumn:name=Used,type=string,JSONPath=`.status.summary`
// +kubebuilder:printcolumn:name=Waiting,type=integer,JSONPath=`.status.waiting`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterPlacementPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClusterPlacementPolicySpec `json:"spec"`
	// +optional
	Status ClusterPlacementPolicyStatus `json:"status,omitzero"`
}

// ClusterPlacementPolicySpec is the namespaces that a policy is for, and their limits.
type ClusterPlacementPolicySpec struct {
	// NamespaceSelector chooses namespaces. An empty one makes this a default: it is for
	// those that no other policy chooses.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in (has(e.values) && size(e.values) > 0 ? ['In', 'NotIn'] : ['Exists', 'DoesNotExist']))",message="each expression needs In or NotIn with values, or Exists or DoesNotExist with none"
	// +kubebuilder:validation:XValidation:rule="!has(self.matchLabels) || self.matchLabels.all(key, key.matches('^([a-z0-9][-.a-z0-9]*/)?[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?$'))",message="each key must be that of a label, such as team or example.com/team"
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector"`

	// Strategy says whether a pod may go outside the tiers.
	// +optional
	// +kubebuilder:default=Prefer
	Strategy PlacementStrategy `json:"strategy,omitempty"`

	// Tiers are as in a PlacementPolicy, and their caps are for all the namespaces together. Without any,
	// every ClusterTarget is allowed. If several policies choose a namespace, the first by name that has tiers gives them.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule="self.all(t, has(t.weight)) || self.all(t, !has(t.weight))",message="give a weight to every tier, or to none"
	Tiers []Tier `json:"tiers,omitempty"`

	// MaxResources bounds what the pods of all the namespaces take together, in the whole fleet, under
	// the names that a ResourceQuota uses. If several policies choose a namespace, each one's holds.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	MaxResources corev1.ResourceList `json:"maxResources,omitempty"`

	PriceLimits `json:",inline"`

	// AdmitNamespacedTargets lets a namespace's own Targets into the tiers. Whoever may write
	// a Target chooses its labels, so by default only ClusterTargets are in them.
	// +optional
	AdmitNamespacedTargets bool `json:"admitNamespacedTargets,omitempty"`
}

// ClusterPlacementPolicyStatus says how much of each cap is in use.
type ClusterPlacementPolicyStatus struct {
	// Namespaces is the number of enabled namespaces that the policy applies to.
	// +optional
	Namespaces int32 `json:"namespaces"`

	// Caps has an entry for each of maxResources, and then for each cap of a tier.
	// +optional
	// +listType=atomic
	Caps []CapStatus `json:"caps,omitempty"`

	// Waiting is the number of pods that wait behind any of the caps.
	// +optional
	Waiting int32 `json:"waiting"`

	// Summary is the caps' use in one line, for people to read.
	// +optional
	Summary string `json:"summary,omitempty"`

	// Conditions holds Ready, which is False for a policy that is malformed.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// CapStatus is the use of one cap.
type CapStatus struct {
	// Tier is empty for a cap on the whole fleet.
	// +optional
	Tier string `json:"tier,omitempty"`
	// Resource is as in maxResources. A tier's maxPods is shown as pods.
	Resource corev1.ResourceName `json:"resource"`
	// Max is the cap.
	Max resource.Quantity `json:"max"`
	// Used is what the pods take that run, stop, or have a candidate or an offer.
	Used resource.Quantity `json:"used"`
	// Waiting is the number of pods that wait behind this cap.
	Waiting int32 `json:"waiting"`
}

// ClusterPlacementPolicyList is a list of ClusterPlacementPolicies.
//
// +kubebuilder:object:root=true
type ClusterPlacementPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterPlacementPolicy `json:"items"`
}
