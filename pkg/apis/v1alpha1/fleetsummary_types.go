package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// FleetSummaryName is the name of a namespace's one FleetSummary.
const FleetSummaryName = "fleet"

// FleetSummary is what the users of one namespace may know of the fleet: their targets, their caps, and
// how many pods of others are ahead of theirs. The proxy writes it, and never decides by it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=outrigger
type FleetSummary struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Status FleetSummaryStatus `json:"status,omitzero"`
}

// FleetSummaryStatus names no other namespace, and none of its objects.
type FleetSummaryStatus struct {
	// Targets are those that the namespace may use, or still has pods in.
	// +optional
	// +listType=atomic
	Targets []TargetSummary `json:"targets,omitempty"`

	// Policies are the ClusterPlacementPolicies that apply to the namespace.
	// +optional
	// +listType=atomic
	Policies []PolicySummary `json:"policies,omitempty"`

	// Lines are those in which pods of both this and other namespaces wait.
	// +optional
	// +listType=atomic
	Lines []LineSummary `json:"lines,omitempty"`
}

// TargetSummary is whether a target takes pods.
type TargetSummary struct {
	// Name is that of a ClusterTarget, or NAMESPACE/NAME for a Target.
	Name string `json:"name"`
	// Node is its virtual node.
	Node string `json:"node"`
	// Labels are the target's own and its clusterLabels, by which a tier or a pod can choose it.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// Ready is its condition of that name.
	Ready bool `json:"ready"`
	// Reason is that condition's.
	Reason string `json:"reason"`
	// Cordoned says that its virtual node is cordoned.
	// +optional
	Cordoned bool `json:"cordoned,omitempty"`
	// Disallowed says that the namespace may send no pods there.
	// +optional
	Disallowed bool `json:"disallowed,omitempty"`
	// SilentSince is when its virtual node was tainted as unreachable.
	// +optional
	SilentSince *metav1.Time `json:"silentSince,omitempty"`
}

// PolicySummary is the use of a ClusterPlacementPolicy's caps, by all its namespaces together.
type PolicySummary struct {
	// Name is the policy's.
	Name string `json:"name"`
	// Caps are as in its status.
	// +optional
	// +listType=atomic
	Caps []CapStatus `json:"caps,omitempty"`
}

// LineSummary counts the pods of other namespaces that wait for one kind of node.
type LineSummary struct {
	// Line is as in the condition outrigger.dev/Waiting of the pods in it.
	Line string `json:"line"`
	// Others is the number of those pods.
	Others int32 `json:"others"`
	// Marks are in the line's order. A pod of this namespace has the number of the first mark that is
	// not before it. One that comes after the last has all the others ahead.
	// +optional
	// +listType=atomic
	Marks []LineMark `json:"marks,omitempty"`
	// Truncated says that there were too many marks, so pods after the last may have fewer ahead.
	// +optional
	Truncated bool `json:"truncated,omitempty"`
}

// LineMark is the place in line of one of this namespace's pods.
type LineMark struct {
	// Pod is its name.
	Pod string `json:"pod"`
	// Priority is its priority.
	Priority int32 `json:"priority"`
	// Created is when it was created.
	Created metav1.Time `json:"created"`
	// OthersAhead is the number of other namespaces' pods before it.
	OthersAhead int32 `json:"othersAhead"`
}

// FleetSummaryList is a list of FleetSummaries.
//
// +kubebuilder:object:root=true
type FleetSummaryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FleetSummary `json:"items"`
}
