package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Price is what some nodes of a target cost.
type Price struct {
	// NodeSelector chooses the nodes. The default is all.
	// +optional
	// +kubebuilder:validation:MaxProperties=8
	// +kubebuilder:validation:XValidation:rule="self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'))",message="each key must be that of a label, such as karpenter.sh/capacity-type"
	NodeSelector map[string]LabelValue `json:"nodeSelector,omitempty"`

	// PerHour is the price of one unit of each resource for an hour, such as nvidia.com/gpu: "2.5".
	// The unit of memory and storage is a GiB. Use one currency for the whole fleet.
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=8
	// +kubebuilder:validation:XValidation:rule="self.all(name, type(self[name]) == int ? self[name] >= 0 : !self[name].startsWith('-'))",message="a price cannot be negative"
	// +kubebuilder:validation:XValidation:rule="self.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods'] || name.startsWith('hugepages-') || name.contains('/'))",message="each key must be a resource that a pod can ask for, such as nvidia.com/gpu"
	PerHour corev1.ResourceList `json:"perHour"`
}

// PriceLimits are what a policy says about prices.
type PriceLimits struct {
	// MaxPrice is the most to pay for one unit of a resource for an hour. A pod that asks for
	// one of these resources goes nowhere that costs more, or has no price for it.
	// +optional
	// +kubebuilder:validation:MaxProperties=8
	// +kubebuilder:validation:XValidation:rule="self.all(name, type(self[name]) == int ? self[name] >= 0 : !self[name].startsWith('-'))",message="a price cannot be negative"
	// +kubebuilder:validation:XValidation:rule="self.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods'] || name.startsWith('hugepages-') || name.contains('/'))",message="each key must be a resource that a pod can ask for, such as nvidia.com/gpu"
	MaxPrice corev1.ResourceList `json:"maxPrice,omitempty"`

	// WaitForCheaper is how long after its creation a pod passes over a place while a cheaper one may come
	// to have room. The default is not at all.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('0s')",message="must be a duration in s, m or h, such as 10m"
	WaitForCheaper *metav1.Duration `json:"waitForCheaper,omitempty"`
}

// Rebalance moves running pods to an earlier tier, or to a lower price.
type Rebalance struct {
	// Enabled turns it on.
	// +optional
	Enabled bool `json:"enabled,omitempty"`

	// After is how long a pod runs before it may be moved. The default is 10m.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('0s')",message="must be a duration in s, m or h, such as 10m"
	After *metav1.Duration `json:"after,omitempty"`

	// Jobs lets the pods of Jobs move too. They lose the work that they have not saved, and
	// count against backoffLimit unless the Job's podFailurePolicy ignores DisruptionTarget.
	// +optional
	Jobs bool `json:"jobs,omitempty"`
}
