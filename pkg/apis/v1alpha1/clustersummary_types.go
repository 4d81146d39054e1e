package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ClusterSummaryName is the name of a cluster's one ClusterSummary.
const ClusterSummaryName = "cluster"

// ClusterSummary is the agent's account of this cluster's nodes, bounded in
// size. Sources rank targets by it; the cluster's scheduler has the last word.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=outrigger
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'cluster'",message="a cluster has one summary, named cluster"
// +kubebuilder:printcolumn:name=Nodes,type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name=CPU,type=string,JSONPath=`.status.allocatable.cpu`
// +kubebuilder:printcolumn:name=Free-CPU,type=string,JSONPath=`.status.free.cpu`
// +kubebuilder:printcolumn:name=GPUs,type=string,JSONPath=`.status.allocatable.nvidia\.com/gpu`
// +kubebuilder:printcolumn:name=Free-GPUs,type=string,JSONPath=`.status.free.nvidia\.com/gpu`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterSummary struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Status ClusterSummaryStatus `json:"status,omitzero"`
}

// ClusterSummaryStatus describes a cluster's real nodes. Virtual nodes are left out.
//
// +structType=atomic
type ClusterSummaryStatus struct {
	// ClusterID is the UID of the kube-system namespace.
	ClusterID types.UID `json:"clusterID"`

	// KubernetesVersion is the version of the API server.
	KubernetesVersion string `json:"kubernetesVersion"`

	// AgentVersion is the release of Outrigger that wrote this.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	AgentVersion string `json:"agentVersion,omitempty"`

	// AgentLease is the Lease that the agent renews while it works. It is
	// absent when the agent runs without leader election.
	// +optional
	AgentLease *LeaseReference `json:"agentLease,omitempty"`

	// ReplacesInjections says that the agent heeds a chaperon's injections.
	// +optional
	ReplacesInjections bool `json:"replacesInjections,omitempty"`

	// Protects says that the cluster takes copies of NetworkPolicies and PodDisruptionBudgets, and that the agent asks before an eviction.
	// +optional
	Protects bool `json:"protects,omitempty"`

	// KeepsResourceNames says that a chaperon here can hold the resourceNames of its podPatch.
	// +optional
	KeepsResourceNames bool `json:"keepsResourceNames,omitempty"`

	// CountsDevices says that the pools have the devices of DRA among their resources, each class as
	// deviceclass.resource.kubernetes.io/NAME.
	// +optional
	CountsDevices bool `json:"countsDevices,omitempty"`

	// PodRanges are those in which the cluster's pods have had addresses.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=43
	PodRanges []string `json:"podRanges,omitempty"`

	// PublicNodes says that a node has an external address, so that a node port may be open to anyone.
	// +optional
	PublicNodes bool `json:"publicNodes,omitempty"`

	// Cloud is the scheme that the nodes' provider IDs share, such as aws, azure or gce,
	// or else "unknown".
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Cloud string `json:"cloud,omitempty"`

	// PublishingNamespaces have a published copy, which its source must look after
	// although it may have no pod there.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=1024
	PublishingNamespaces []string `json:"publishingNamespaces,omitempty"`

	// Nodes is the number of nodes that can take pods.
	Nodes int32 `json:"nodes"`

	// Labels are the node labels that have one value across the cluster.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// DeclaredFeatures are those that any of the nodes declares.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	DeclaredFeatures []string `json:"declaredFeatures,omitempty"`

	// Capacity is the sum over all nodes.
	// +optional
	Capacity corev1.ResourceList `json:"capacity,omitempty"`

	// Allocatable is the sum over the nodes that can take pods.
	// +optional
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`

	// Free is the part of Allocatable that no pod has requested.
	// +optional
	Free corev1.ResourceList `json:"free,omitempty"`

	// Sources says what each source's delegates request.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Sources []SourceUsage `json:"sources,omitempty"`

	// Pools groups like nodes. A pool with no nodes is one that was seen before.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Pools []NodePool `json:"pools,omitempty"`

	// OmittedLabels are label keys that the pools leave out, because they tell
	// single nodes apart or would make the summary too large.
	// +optional
	// +listType=set
	OmittedLabels []string `json:"omittedLabels,omitempty"`

	// StorageClasses are the names of the cluster's, or the first 64 of them.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	StorageClasses []string `json:"storageClasses,omitempty"`

	// NodeGroups are all that Cluster Autoscaler shows in its status, or none if there are over 64.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	NodeGroups []NodeGroup `json:"nodeGroups,omitempty"`

	// Shares are what namespaces can take back from those that borrow under their ElasticQuotas.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	Shares []QuotaShare `json:"shares,omitempty"`

	// Conditions holds Ready.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodeGroup is a set of like nodes that Cluster Autoscaler can grow.
type NodeGroup struct {
	// Name is the last part of its ID.
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name"`
	// MaxNodes is its limit.
	MaxNodes int32 `json:"maxNodes"`
}

// QuotaShare is the idle part of the min of one namespace's ElasticQuota.
type QuotaShare struct {
	// Key is a digest of the cluster's ID and the namespace, so that no source is told the names of other people's.
	// +kubebuilder:validation:MaxLength=63
	Key string `json:"key"`
	// Resources are all that any quota has a min for.
	Resources corev1.ResourceList `json:"resources"`
}

// LeaseReference names a Lease.
type LeaseReference struct {
	// Namespace of the Lease.
	Namespace string `json:"namespace"`
	// Name of the Lease.
	Name string `json:"name"`
}

// SourceUsage is what the delegates behind one virtual node request.
type SourceUsage struct {
	// ClusterID is the UID of the source's kube-system namespace.
	ClusterID types.UID `json:"clusterID"`
	// NodeName is the name of the virtual node in that source.
	NodeName string `json:"nodeName"`
	// Requested is the sum of the requests.
	Requested corev1.ResourceList `json:"requested"`
}

// NodePool is a set of nodes of one shape.
type NodePool struct {
	NodeShape `json:",inline"`

	// Nodes is the number of nodes that can take pods.
	Nodes int32 `json:"nodes"`

	// Room is the free room on those nodes, the roomiest first. The last entry
	// may be an average.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	Room []NodeRoom `json:"room,omitempty"`

	// LowestPriority is the lowest priority among the pods on those nodes that
	// hold resources, which tells whether preemption could make room.
	// +optional
	LowestPriority *int32 `json:"lowestPriority,omitempty"`

	// EmptySince is when the pool's last node left.
	// +optional
	EmptySince *metav1.Time `json:"emptySince,omitempty"`
}

// NodeRoom is a number of nodes with the same free room.
type NodeRoom struct {
	// Nodes is how many nodes have this room.
	Nodes int32 `json:"nodes"`
	// Free is the room on each.
	Free corev1.ResourceList `json:"free"`
}

// ClusterSummaryList is a list of ClusterSummaries.
//
// +kubebuilder:object:root=true
type ClusterSummaryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterSummary `json:"items"`
}
