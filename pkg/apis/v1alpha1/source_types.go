package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterSource lets a source cluster offer pods in the namespaces that have the label
// outrigger.dev/enabled=true, and in those that it has created.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=outrigger
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=User,type=string,JSONPath=`.spec.userName`
// +kubebuilder:printcolumn:name=ServiceAccount,type=string,JSONPath=`.spec.serviceAccount.name`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterSource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClusterSourceSpec `json:"spec"`
	// +optional
	Status SourceStatus `json:"status,omitzero"`
}

// ClusterSourceSpec names the identity that a source uses in this cluster.
//
// +kubebuilder:validation:XValidation:rule="has(self.userName) || has(self.serviceAccount)",message="set userName or serviceAccount"
type ClusterSourceSpec struct {
	// UserName is a user as this cluster's API server knows it.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	UserName string `json:"userName,omitempty"`

	// ServiceAccount is a ServiceAccount of this cluster.
	// +optional
	ServiceAccount *ServiceAccountReference `json:"serviceAccount,omitempty"`
}

// ServiceAccountReference names a ServiceAccount.
type ServiceAccountReference struct {
	// Name of the ServiceAccount.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`

	// Namespace of the ServiceAccount.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`
}

// Source lets a source cluster offer pods in this object's namespace only.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=outrigger
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=User,type=string,JSONPath=`.spec.userName`
// +kubebuilder:printcolumn:name=ServiceAccount,type=string,JSONPath=`.spec.serviceAccountName`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Source struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec SourceSpec `json:"spec"`
	// +optional
	Status SourceStatus `json:"status,omitzero"`
}

// SourceSpec names the identity that a source uses in this namespace.
//
// +kubebuilder:validation:XValidation:rule="has(self.userName) || has(self.serviceAccountName)",message="set userName or serviceAccountName"
type SourceSpec struct {
	// UserName is a user as this cluster's API server knows it.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	UserName string `json:"userName,omitempty"`

	// ServiceAccountName is a ServiceAccount of this namespace.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
}

// SourceStatus says whether a grant is in place.
type SourceStatus struct {
	// Conditions holds Ready.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ClusterSourceList is a list of ClusterSources.
//
// +kubebuilder:object:root=true
type ClusterSourceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterSource `json:"items"`
}

// SourceList is a list of Sources.
//
// +kubebuilder:object:root=true
type SourceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Source `json:"items"`
}
