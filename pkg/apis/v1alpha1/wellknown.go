package v1alpha1

// What users write. An annotation that switches something on does so with any value but
// "false", "no", "off" and the like.
const (
	// EnabledLabel, set to "true" on a namespace, lets its pods opt in. In a target it
	// opens the namespace to ClusterSources.
	EnabledLabel = "outrigger.dev/enabled"
	// ElectAllLabel, set to "true" on an enabled namespace, opts all its pods in.
	ElectAllLabel = "outrigger.dev/elect-all"
	// ElectAnnotation opts a pod in.
	ElectAnnotation = "outrigger.dev/elect"
	// LocalAnnotation keeps a pod in its own cluster, whatever else says that it opts in.
	LocalAnnotation = "outrigger.dev/local"
	// ProfileAnnotation names the scheduler profile that places a pod.
	ProfileAnnotation = "outrigger.dev/profile"
	// TargetConstraintsAnnotation holds, as YAML or JSON, the nodeSelector,
	// affinity, tolerations, topologySpreadConstraints and topology that choose a cluster.
	TargetConstraintsAnnotation = "outrigger.dev/target-constraints"
	// SourceAPIAnnotation has a pod's containers talk to the source's
	// API server, as its ServiceAccount there.
	SourceAPIAnnotation = "outrigger.dev/source-api"
	// AcceleratorsAnnotation lists the models of GPU that will do, best first.
	AcceleratorsAnnotation = "outrigger.dev/accelerators"
	// GroupLabel names a group of pods that must run in one cluster. With the value
	// NoGroup, a pod is in none, whatever its controller.
	GroupLabel = "outrigger.dev/group"
	// NoGroup is a value of GroupLabel.
	NoGroup = "none"
	// GroupSizeAnnotation says how many pods of a GroupLabel must run at once.
	GroupSizeAnnotation = "outrigger.dev/group-size"
	// TraceAnnotation holds the W3C traceparent of a pod's trace. A pod that is created
	// with one continues that trace.
	TraceAnnotation = "outrigger.dev/traceparent"
)

// What users write on the objects that follow a pod.
const (
	// PerClusterAnnotation lets a target's own object of the same name stand in for this one.
	PerClusterAnnotation = "outrigger.dev/per-cluster"
	// PublishAnnotation lets the copy of a Service or an Ingress be reached from outside the target.
	PublishAnnotation = "outrigger.dev/publish"
	// FollowAnnotation, set to "false", keeps an object from being copied.
	FollowAnnotation = "outrigger.dev/follow"
	// ExposeAnnotation lets a Service's clients in the source reach its pods through an entry in each target. Its
	// value is "true" for a private entry, or ExposeNodePort, ExposeLoadBalancer or ExposePublic.
	ExposeAnnotation = "outrigger.dev/expose"
	// ExposeNodePort is a node port, whatever addresses the nodes have.
	ExposeNodePort = "NodePort"
	// ExposeLoadBalancer is a load balancer, which is internal on AWS, Azure and Google Cloud.
	ExposeLoadBalancer = "LoadBalancer"
	// ExposePublic is a load balancer that is not marked internal.
	ExposePublic = "Public"
	// OfferAnnotation lets the delegates of its namespace call a Service of the source. Its value may list more
	// namespaces, with commas between them, or be "*" for all.
	OfferAnnotation = "outrigger.dev/offer"
)

// JoinedSourceAnnotation holds the UID of the kube-system namespace of the source that a
// ClusterTarget or a Target was joined to. A backup keeps it, as it may not keep a status.
const JoinedSourceAnnotation = "outrigger.dev/joined-source"

// CreatedByAnnotation holds the name of the ClusterSource's user that created a namespace.
const CreatedByAnnotation = "outrigger.dev/created-by"

// What a PersistentVolumeClaim carries in the source.
const (
	// VolumeAnnotation is VolumeFollow, VolumePerCluster or VolumeShared. Without it, a claim that is
	// bound in the source keeps its pods there, and any other follows.
	VolumeAnnotation = "outrigger.dev/volume"
	// VolumeFollow makes a new, empty volume in the target of the claim's first pod.
	VolumeFollow = "Follow"
	// VolumePerCluster makes a new, empty volume in each target that one of its pods goes to.
	VolumePerCluster = "PerCluster"
	// VolumeShared says that each target has a claim of this name already.
	VolumeShared = "Shared"
	// VolumeNodeAnnotation holds the virtual node behind which the volume is.
	VolumeNodeAnnotation = "outrigger.dev/volume-node"
)

// DeletionCostAnnotation repeats the pod-deletion-cost that a PlacementPolicy gave a
// pod. A cost that differs from it is the user's.
const DeletionCostAnnotation = "outrigger.dev/deletion-cost"

// What a virtual node carries.
const (
	// VirtualNodeLabel is "true" on every virtual node.
	VirtualNodeLabel = "outrigger.dev/virtual-node"
	// TargetLabel holds the name of the ClusterTarget or Target.
	TargetLabel = "outrigger.dev/target"
	// TargetNamespaceLabel holds the namespace of a Target.
	TargetNamespaceLabel = "outrigger.dev/target-namespace"
	// VirtualNodeTaintKey, with VirtualNodeTaintValue, keeps ordinary pods away.
	VirtualNodeTaintKey = "virtual-kubelet.io/provider"
	// VirtualNodeTaintValue is the value of the VirtualNodeTaintKey taint.
	VirtualNodeTaintValue = "outrigger"
	// UnreachableTaintKey is the NoExecute taint of a target that has gone silent.
	UnreachableTaintKey = "outrigger.dev/unreachable"
)

// What a chaperon, its pod and the objects that follow it carry in a target.
const (
	// SourceIDLabel holds the UID of the source's kube-system namespace.
	SourceIDLabel = "outrigger.dev/source-id"
	// SourceNodeLabel holds the name of the virtual node in the source.
	SourceNodeLabel = "outrigger.dev/source-node"
	// SourcePodAnnotation holds the name of the proxy pod.
	SourcePodAnnotation = "outrigger.dev/source-pod"
	// SourcePodUIDAnnotation holds its UID, for a container that talks to the source's API and asks for it.
	SourcePodUIDAnnotation = "outrigger.dev/source-pod-uid"
)

// What the agent writes on a delegate, so that the copies of its protections select it.
const (
	// NetworkPoliciesLabel is "true", unless the delegate is older than the release in which those began to follow.
	NetworkPoliciesLabel = "outrigger.dev/network-policies"
	// BudgetLabel is BudgetOfSource or BudgetOfBoth while an eviction needs the source's permit.
	BudgetLabel = "outrigger.dev/budget"
	// BudgetOfSource says that only the source's PodDisruptionBudget selects it.
	BudgetOfSource = "source"
	// BudgetOfBoth says that one of the target's own does too. The copy then leaves it out, as a pod under two cannot be evicted.
	BudgetOfBoth = "both"
)

// SourceReadyGate is the readiness gate of a delegate whose proxy pod has any. It is open while all those are.
const SourceReadyGate = "outrigger.dev/source-ready"

// The proxy sets these on a pod that holds room for one that is to move.
const (
	// PlaceholderLabel marks it.
	PlaceholderLabel = "outrigger.dev/placeholder"
	// PlaceholderForAnnotation describes the other pod, as JSON.
	PlaceholderForAnnotation = "outrigger.dev/placeholder-for"
)

// ConditionReady says whether a target can take pods, a source's grant is in
// place, or a summary describes any node.
const ConditionReady = "Ready"

// ConditionRejectsPods is on a target while it is tried last, because its kubelets have rejected pods.
const ConditionRejectsPods = "RejectsPods"

// ConditionPodRangesOverlap is on a target whose pod network counts as Separate for that reason.
const ConditionPodRangesOverlap = "PodRangesOverlap"

// ConditionRegexpIgnored is on a target whose excludedLabelsRegexp is too costly to use.
const ConditionRegexpIgnored = "RegexpIgnored"
