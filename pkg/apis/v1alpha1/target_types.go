package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ClusterTarget is a cluster that may run the pods of any namespace, or of those that it is kept for. It appears
// as the virtual node outrigger-NAME, which carries this object's labels.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=outrigger
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.status.nodeName`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ClusterTarget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="!has(self.kubeconfigSecret) || has(self.kubeconfigSecret.__namespace__)",message="a ClusterTarget must say where its Secret is: set kubeconfigSecret.namespace"
	Spec TargetSpec `json:"spec"`
	// +optional
	Status TargetStatus `json:"status,omitzero"`
}

// Target is a cluster that may run the pods of this object's namespace only.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=outrigger
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.status.nodeName`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Target struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="!has(self.kubeconfigSecret) || !has(self.kubeconfigSecret.__namespace__)",message="a Target reads its Secret from its own namespace: remove kubeconfigSecret.namespace"
	// +kubebuilder:validation:XValidation:rule="!has(self.clusterProfile)",message="a ClusterProfile is used with the operator's credentials, so only a ClusterTarget can name one"
	// +kubebuilder:validation:XValidation:rule="!has(self.namespaceSelector)",message="a Target serves only its own namespace: remove namespaceSelector"
	Spec TargetSpec `json:"spec"`
	// +optional
	Status TargetStatus `json:"status,omitzero"`
}

// TargetSpec says how to reach a cluster, and what to expect of it.
//
// +kubebuilder:validation:XValidation:rule="[has(self.self) && self.self, has(self.kubeconfigSecret), has(self.clusterProfile)].exists_one(set, set)",message="set exactly one of self: true, kubeconfigSecret and clusterProfile"
type TargetSpec struct {
	// Self makes this very cluster a target. It needs the agent installed here.
	// +optional
	Self bool `json:"self,omitempty"`

	// KubeconfigSecret holds the address of the cluster and inline credentials.
	// +optional
	KubeconfigSecret *KubeconfigSecret `json:"kubeconfigSecret,omitempty"`

	// ClusterProfile has the address of the cluster, and names a credential plugin.
	// +optional
	ClusterProfile *ClusterProfileReference `json:"clusterProfile,omitempty"`

	// NamespaceSelector keeps a ClusterTarget for the namespaces that it chooses. The default is all.
	// Pods that run there stay when it changes.
	// +optional
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in (has(e.values) && size(e.values) > 0 ? ['In', 'NotIn'] : ['Exists', 'DoesNotExist']))",message="each expression needs In or NotIn with values, or Exists or DoesNotExist with none"
	// +kubebuilder:validation:XValidation:rule="!has(self.matchLabels) || self.matchLabels.all(key, key.matches('^([a-z0-9][-.a-z0-9]*/)?[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?$'))",message="each key must be that of a label, such as team or example.com/team"
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// ClusterLabels are labels of the whole cluster. Its virtual node has them. A pod's
	// own nodeSelector or required affinity on one chooses the cluster, and is left out there.
	// +optional
	// +kubebuilder:validation:MaxProperties=32
	// +kubebuilder:validation:XValidation:rule="self.all(key, key.matches('^([a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$'))",message="each key must be that of a label, such as site or example.com/site"
	ClusterLabels map[string]LabelValue `json:"clusterLabels,omitempty"`

	// ExcludedLabelsRegexp keeps labels of the target's nodes off the virtual
	// node. It is matched, unanchored, against "key=value". It may have 8 counts
	// such as {2,5}, each below 100 and none after a group.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'[)][{][0-9]|[{,][0-9]{3}|([{][0-9].*){9}|[^ -~]|\\[pPQ]|\\x[{]') ? false : ''.matches(self) || !''.matches(self)`,message="must be a regular expression in RE2 syntax that is cheap to compile: printable ASCII, with no Unicode class or quoted text, and at most 8 counts such as {2,5}, each below 100 and none after a group"
	ExcludedLabelsRegexp string `json:"excludedLabelsRegexp,omitempty"`

	// SchedulerName is the scheduler there for pods that name none. The default
	// is the cluster's own.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	SchedulerName string `json:"schedulerName,omitempty"`

	// GangSchedulerName is a scheduler there that binds the pods of a
	// scheduling.x-k8s.io PodGroup together or not at all. Without one, the target
	// takes no such gangs.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	GangSchedulerName string `json:"gangSchedulerName,omitempty"`

	// IgnoredResources are resources that the cluster can provide although its
	// nodes do not show them, such as those of a scheduler extender.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	IgnoredResources []corev1.ResourceName `json:"ignoredResources,omitempty"`

	// PodNetwork says whether the source's pods can reach the pods there. The default is
	// Shared, unless its pod ranges overlap those of the source or of another target.
	// +optional
	PodNetwork PodNetwork `json:"podNetwork,omitempty"`

	// PodPatch adapts each new pod to the cluster.
	// +optional
	PodPatch *PodPatch `json:"podPatch,omitempty"`

	// Follow limits the copies that follow pods to the cluster.
	// +optional
	Follow Follow `json:"follow,omitzero"`

	// ScaleUp describes the cluster's node autoscaler.
	// +optional
	ScaleUp ScaleUp `json:"scaleUp,omitzero"`

	// Prices are those of its nodes. The first that matches a node counts. A pod is kept
	// to the nodes whose price it was placed by.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule="self.filter(p, !has(p.nodeSelector) || size(p.nodeSelector) == 0).size() <= (size(self) > 0 && has(self[size(self) - 1].nodeSelector) && size(self[size(self) - 1].nodeSelector) > 0 ? 0 : 1)",message="a price with no nodeSelector hides those after it: put it last"
	Prices []Price `json:"prices,omitempty"`
}

// PodNetwork says whether there is a path between the pods of two clusters.
//
// +kubebuilder:validation:Enum=Shared;Separate
type PodNetwork string

const (
	// PodNetworkShared is a flat network, or a mesh.
	PodNetworkShared PodNetwork = "Shared"
	// PodNetworkSeparate keeps the addresses of delegates out of the source.
	PodNetworkSeparate PodNetwork = "Separate"
)

// LabelValue is the value of a label.
//
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$`
type LabelValue string

// Follow limits the copies that follow pods to a cluster.
type Follow struct {
	// AllowPublishing is false for a cluster in which no copy may be reached from
	// outside, whatever its owner asks. The default is true.
	// +optional
	AllowPublishing *bool `json:"allowPublishing,omitempty"`

	// ExcludedKeys are labels and annotations that copies leave out, besides those
	// of the deployment tools that Outrigger knows. A * matches any text.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=317
	// +kubebuilder:validation:items:Pattern=`^[-A-Za-z0-9_./*]+$`
	ExcludedKeys []string `json:"excludedKeys,omitempty"`
}

// KubeconfigSecret points at a kubeconfig in a Secret.
type KubeconfigSecret struct {
	// Name of the Secret.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Namespace of the Secret: required in a ClusterTarget, forbidden in a Target.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`

	// Key of the kubeconfig in the Secret.
	// +optional
	// +kubebuilder:default=config
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key,omitempty"`

	// Context to use. The default is the kubeconfig's current context.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Context string `json:"context,omitempty"`
}

// ClusterProfileReference points at a ClusterProfile of multicluster.x-k8s.io.
type ClusterProfileReference struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`
}

// ScaleUp says whether, and for how long, a pod may wait for new nodes.
type ScaleUp struct {
	// Enabled is false for a cluster that cannot grow: a pod waits there only if
	// its volume or its group is there. The default is true.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`

	// Timeout is how long a pod waits here before another target is tried. The
	// default is 15m, or less for an order once it is known how long nodes take.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 15m"
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// Pools declares the nodes that the autoscaler can add, so that a pod that
	// needs one comes here first even when the cluster has never had one.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Pools []DeclaredPool `json:"pools,omitempty"`
}

// DeclaredPool is a kind of node that a cluster can add.
//
// +kubebuilder:validation:XValidation:rule="!has(self.taints) || self.taints.all(t, !has(t.timeAdded))",message="a pool's taint has no time: remove timeAdded"
type DeclaredPool struct {
	// Name tells the pools of one target apart.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// MaxNodes is the most nodes that the pool can have. A group that would need more does not
	// come here. The default is the limit of Cluster Autoscaler's node group of this name, if any.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MaxNodes *int32 `json:"maxNodes,omitempty"`

	NodeShape `json:",inline"`
}

// NodeShape is what a scheduler needs to know of an empty node.
type NodeShape struct {
	// Labels of the node.
	// +optional
	// +kubebuilder:validation:MaxProperties=256
	Labels map[string]string `json:"labels,omitempty"`

	// Taints of the node.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Taints []corev1.Taint `json:"taints,omitempty"`

	// Allocatable resources of one node. CPU, memory, ephemeral storage and
	// pods count as plentiful when they are left out.
	Allocatable corev1.ResourceList `json:"allocatable"`
}

// TargetStatus is what the source knows of a target.
type TargetStatus struct {
	// NodeName is the name of the virtual node.
	// +optional
	NodeName string `json:"nodeName,omitempty"`

	// ClusterID is the UID of the target's kube-system namespace. It cannot
	// change while pods run there.
	// +optional
	ClusterID types.UID `json:"clusterID,omitempty"`

	// RoundTrip is about how long a request to the target takes. It changes only when
	// that has doubled or halved.
	// +optional
	RoundTrip *metav1.Duration `json:"roundTrip,omitempty"`

	// PoolsAtZero describes the pools, declared or remembered, that have no node.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	PoolsAtZero []string `json:"poolsAtZero,omitempty"`

	// Accelerators are the models of GPU in its pools, those at zero too.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Accelerators []Accelerator `json:"accelerators,omitempty"`

	// ScaleUps say how it has done in the last week, when it was asked for each kind of node.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	ScaleUps []ScaleUpRecord `json:"scaleUps,omitempty"`

	// PodRanges are those in which its pods have had addresses.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	PodRanges []string `json:"podRanges,omitempty"`

	// AgentVersion is the release of Outrigger in the target.
	// +optional
	AgentVersion string `json:"agentVersion,omitempty"`

	// Conditions holds Ready, which says why a target takes no pods, RejectsPods while it is tried last,
	// PodRangesOverlap while that makes its pod network Separate, and RegexpIgnored while excludedLabelsRegexp is too costly to use.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ClusterTargetList is a list of ClusterTargets.
//
// +kubebuilder:object:root=true
type ClusterTargetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterTarget `json:"items"`
}

// TargetList is a list of Targets.
//
// +kubebuilder:object:root=true
type TargetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Target `json:"items"`
}
