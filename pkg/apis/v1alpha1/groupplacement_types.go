package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GroupPlacement records the one target to which a group of pods is being offered. The proxy
// writes it, and deletes it once no member waits. A PodGroup has an annotation instead.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=outrigger
// +kubebuilder:printcolumn:name=Kind,type=string,JSONPath=`.spec.group.kind`
// +kubebuilder:printcolumn:name=Group,type=string,JSONPath=`.spec.group.name`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.spec.node`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type GroupPlacement struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GroupPlacementSpec `json:"spec"`
}

// GroupPlacementSpec says where a group is offered, and until when.
type GroupPlacementSpec struct {
	// Group is in the same namespace.
	Group GroupReference `json:"group"`
	// Node is the target's virtual node.
	Node string `json:"node"`
	// Tier is that of the group's PlacementPolicy.
	// +optional
	Tier string `json:"tier,omitempty"`
	// ClusterTier is that of its namespace's ClusterPlacementPolicy.
	// +optional
	ClusterTier string `json:"clusterTier,omitempty"`
	// NodeSelector is what those tiers add to the pods' own.
	// +optional
	NodeSelector string `json:"nodeSelector,omitempty"`
	// Pool is the label selector of the model and the price that the group was placed by.
	// +optional
	Pool string `json:"pool,omitempty"`
	// Grows says that the target needs new nodes for the group.
	// +optional
	Grows bool `json:"grows,omitempty"`
	// Since is when the target was chosen.
	Since metav1.MicroTime `json:"since"`
	// Deadline is when the group stops waiting there for nodes.
	Deadline metav1.Time `json:"deadline"`
}

// GroupReference names a group as its pods do.
type GroupReference struct {
	// Kind is that of the controller, such as JobSet.
	Kind string `json:"kind"`
	// Name is that of the controller's object.
	Name string `json:"name"`
	// Run tells a restart or a revision from the last.
	// +optional
	Run string `json:"run,omitempty"`
	// Part is set where each Job of a JobSet is a group of its own.
	// +optional
	Part string `json:"part,omitempty"`
}

// GroupPlacementList is a list of GroupPlacements.
//
// +kubebuilder:object:root=true
type GroupPlacementList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GroupPlacement `json:"items"`
}
