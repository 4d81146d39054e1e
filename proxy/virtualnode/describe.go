package virtualnode

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/version"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// conditionReachable is False on the node of a silent target. Ready stays True,
// because cloud controllers delete nodes that are not.
const conditionReachable corev1.NodeConditionType = "outrigger.dev/TargetReachable"

// Target is what a virtual node shows of its target.
type Target struct {
	Node, Name, Namespace string
	// Labels are the Target's own.
	Labels map[string]string
	// ClusterLabels are those of its spec.
	ClusterLabels map[string]v1alpha1.LabelValue
	// TopologyKeys are labels of the target's nodes that a controller will read from this node.
	TopologyKeys []string
	// Excluded matches labels of the target's nodes to leave out. It may be nil.
	Excluded interface{ MatchString(label string) bool }
	// Summary is nil until the target has been reached.
	Summary *v1alpha1.ClusterSummaryStatus
	// Requested is what this node's own pods request, by the summary.
	Requested corev1.ResourceList
	// Endpoint is where its kubelet API is. The zero value is nowhere.
	Endpoint netip.AddrPort
	// Contact says whether the target is silent, and Problem why.
	Contact Contact
	Problem string
	// Handover is where the node's cordon and taints are while it is replaced.
	Handover Handover

	// These come from the source.
	sourceVersion, providerID string
}

// Handover keeps the spec of a deleted node until its successor exists, through a crash too.
type Handover interface {
	Save(context.Context, corev1.NodeSpec) error
	// Load returns the zero spec if none is kept.
	Load(context.Context) (corev1.NodeSpec, error)
	Clear(context.Context) error
}

// Contact is how long a target has been out of reach.
type Contact int

const (
	// Unsure is too soon to tell, so the node stays as it is.
	Unsure Contact = iota
	// Reachable means that its API server answers.
	Reachable
	// Silent means that it has not for a while.
	Silent
)

// misleading are the label domains and names by which autoscalers, cloud
// controllers and providers' DaemonSets take a node for one of theirs.
var misleading = []string{
	"karpenter.sh", "karpenter.k8s.aws", "karpenter.azure.com", "cluster-autoscaler.kubernetes.io", "cluster.x-k8s.io",
	"amazonaws.com", "k8s.aws", "eksctl.io", "kops.k8s.io", "google.com", "gke.io", "azure.com", "agentpool",
	"digitalocean.com", "oraclecloud.com", "linode.com", "hetzner.cloud", "gardener.cloud", "openshift.io", "k8s.io",
	"node-role.kubernetes.io", "node.kubernetes.io", "kubernetes.io/role", corev1.LabelInstanceType,
	"kwok.x-k8s.io", "nvidia.com/gpu.present", "feature.node.kubernetes.io",
}

func misleads(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return strings.HasPrefix(key, "nvidia.com/gpu.deploy.") || slices.ContainsFunc(misleading, func(entry string) bool {
		return key == entry || domain == entry || strings.HasSuffix(domain, "."+entry)
	})
}

// MayStandIn reports whether a virtual node may have a label, with its own name as the value. Some mislead by their mere presence.
func MayStandIn(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return !slices.Contains([]string{"karpenter.sh", "node-role.kubernetes.io", "kwok.x-k8s.io", v1alpha1.GroupVersion.Group}, domain) && !strings.HasPrefix(key, "nvidia.com/gpu.deploy.")
}

func (t *Target) labels() map[string]string {
	labels := map[string]string{}
	if t.Summary != nil {
		maps.Copy(labels, t.Summary.Labels)
	}
	maps.DeleteFunc(labels, func(key, value string) bool { return t.Excluded != nil && t.Excluded.MatchString(key+"="+value) })
	maps.Copy(labels, t.Labels)
	for key, value := range t.ClusterLabels {
		labels[key] = string(value)
	}
	maps.DeleteFunc(labels, func(key, _ string) bool { return misleads(key) || key == v1alpha1.TargetNamespaceLabel })
	for _, key := range t.TopologyKeys {
		if _, shown := labels[key]; !shown && MayStandIn(key) {
			labels[key] = t.Node
		}
	}

	labels[v1alpha1.VirtualNodeLabel] = "true"
	labels[v1alpha1.TargetLabel] = names.Short(t.Name)
	labels[names.NodeTypeLabel] = names.NodeTypeVirtual
	labels[corev1.LabelHostname] = t.Node
	labels[corev1.LabelNodeExcludeBalancers] = "true"
	// Constraints written for Admiralty select on these.
	if t.Namespace == "" {
		labels["multicluster.admiralty.io/cluster-target-name"] = names.Short(t.Name)
	} else {
		labels[v1alpha1.TargetNamespaceLabel] = t.Namespace
		labels["multicluster.admiralty.io/target-namespace"] = t.Namespace
		labels["multicluster.admiralty.io/target-name"] = names.Short(t.Name)
	}
	return labels
}

// describe returns the labels and status that the node should have, given what
// it has now. Until the target is reached, what was last known of it stays.
func (t *Target) describe(current *corev1.Node, now time.Time) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        t.Node,
			Labels:      t.labels(),
			Annotations: map[string]string{"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"},
		},
		Status: corev1.NodeStatus{
			Capacity:         current.Status.Capacity,
			Allocatable:      current.Status.Allocatable,
			DeclaredFeatures: current.Status.DeclaredFeatures,
			// An empty version would stop an upgrade of the source.
			NodeInfo: corev1.NodeSystemInfo{KubeletVersion: cmp.Or(current.Status.NodeInfo.KubeletVersion, t.sourceVersion), ContainerRuntimeVersion: version.RuntimePrefix + version.Version},
		},
	}
	// JobSet deletes the followers whose leader's Node no longer has the value that they were given.
	for _, key := range t.TopologyKeys {
		if value, has := current.Labels[key]; has {
			node.Labels[key] = value
		}
	}
	if t.Endpoint.IsValid() {
		node.Annotations["metrics.k8s.io/resource-metrics-path"] = names.MetricsPath(t.Node)
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: t.Endpoint.Addr().String()}}
		node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(t.Endpoint.Port())
	}
	if summary := t.Summary; summary != nil {
		node.Status.Capacity = withPods(summary.Capacity)
		// The source's scheduler subtracts this node's own pods itself.
		node.Status.Allocatable = withPods(quota.Add(summary.Free, t.Requested))
		node.Status.NodeInfo.KubeletVersion = cmp.Or(summary.KubernetesVersion, t.sourceVersion)
		// The source admits a resize by these, and the target then judges by the delegate's own node.
		node.Status.DeclaredFeatures = slices.Sorted(slices.Values(summary.DeclaredFeatures))
	} else {
		for key, value := range current.Labels {
			if _, set := node.Labels[key]; !set {
				node.Labels[key] = value
			}
		}
	}

	reachable := corev1.NodeCondition{Type: conditionReachable, Status: corev1.ConditionTrue, Reason: "Reachable", Message: "the target answers"}
	if old := findCondition(current, conditionReachable); t.Contact == Unsure && old != nil {
		reachable = *old
	} else if t.Contact == Silent {
		reachable.Status, reachable.Reason, reachable.Message = corev1.ConditionFalse, "Silent", t.Problem
	}
	// Each needs a message: a patch with none would leave that of whoever wrote last.
	const standsIn = "this node stands for another cluster"
	for _, condition := range []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "VirtualNode", Message: standsIn},
		// The node controller sets these to Unknown while Outrigger is down.
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "VirtualNode", Message: standsIn},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "VirtualNode", Message: standsIn},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "VirtualNode", Message: standsIn},
		reachable,
	} {
		condition.LastTransitionTime = metav1.NewTime(now.Truncate(time.Second))
		if old := findCondition(current, condition.Type); old != nil && old.Status == condition.Status {
			condition.LastTransitionTime = old.LastTransitionTime
		}
		condition.LastHeartbeatTime = metav1.Time{}
		node.Status.Conditions = append(node.Status.Conditions, condition)
	}
	return node
}

// successorOf returns the node to create. It keeps what an operator did to the last one, which may be empty.
func (t *Target) successorOf(previous *corev1.Node, now time.Time) *corev1.Node {
	node := t.describe(previous, now)
	node.Finalizers = []string{finalizer}
	node.Spec = corev1.NodeSpec{ProviderID: t.providerID, Unschedulable: previous.Spec.Unschedulable}
	node.Spec.Taints = t.taints(slices.DeleteFunc(slices.Clone(previous.Spec.Taints), func(taint corev1.Taint) bool {
		// Kubernetes sets its own again if they still hold. This one of them is an operator's.
		automatic := strings.HasPrefix(taint.Key, "node.kubernetes.io/") && taint.Key != corev1.TaintNodeOutOfService
		return automatic || strings.HasPrefix(taint.Key, "node.cloudprovider.kubernetes.io/")
	}), now)
	return node
}

// withPods keeps a list from being empty: the API server reads an empty
// allocatable as "the same as capacity".
func withPods(list corev1.ResourceList) corev1.ResourceList {
	return quota.Add(list, corev1.ResourceList{corev1.ResourcePods: {}})
}

// taints returns the node's taints with ours as they should be.
func (t *Target) taints(current []corev1.Taint, now time.Time) []corev1.Taint {
	taints := slices.Clone(current)
	has := func(key string) bool {
		return slices.ContainsFunc(taints, func(taint corev1.Taint) bool { return taint.Key == key })
	}
	if !has(v1alpha1.VirtualNodeTaintKey) {
		taints = append(taints, corev1.Taint{Key: v1alpha1.VirtualNodeTaintKey, Value: v1alpha1.VirtualNodeTaintValue, Effect: corev1.TaintEffectNoSchedule})
	}
	switch {
	case t.Contact == Reachable:
		return slices.DeleteFunc(taints, func(taint corev1.Taint) bool { return taint.Key == v1alpha1.UnreachableTaintKey })
	case t.Contact == Silent && !has(v1alpha1.UnreachableTaintKey):
		return append(taints, corev1.Taint{Key: v1alpha1.UnreachableTaintKey, Effect: corev1.TaintEffectNoExecute, TimeAdded: new(metav1.NewTime(now))})
	default:
		return taints
	}
}

func findCondition(node *corev1.Node, kind corev1.NodeConditionType) *corev1.NodeCondition {
	for i := range node.Status.Conditions {
		if node.Status.Conditions[i].Type == kind {
			return &node.Status.Conditions[i]
		}
	}
	return nil
}
