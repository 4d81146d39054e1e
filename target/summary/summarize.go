// Package summary publishes the ClusterSummary: an account of this cluster's
// nodes whose size does not grow with their number.
package summary

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/podranges"
	"outrigger.dev/outrigger/internal/sizes"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// The bounds of the schema.
const (
	maxPools          = 64
	maxRoom           = 8
	maxSources        = 256
	maxPublishing     = 1024
	maxTaints         = 32
	maxFeatures       = 64
	maxStorageClasses = 64
	maxNodeGroups     = 64
	maxShares         = 128
	maxPoolLabels     = 256
)

const (
	// maxBytes is about the most JSON in a summary, which every source gets anew
	// on every change.
	maxBytes = 200_000
	// maxListBytes is the share of it that Labels, OmittedLabels and Shares may each take.
	maxListBytes = 16_000
)

// Options are the facts that a summary repeats.
type Options struct {
	// ClusterID is the UID of the kube-system namespace.
	ClusterID types.UID
	// KubernetesVersion is the version of the API server.
	KubernetesVersion string
	// AgentVersion is this program's.
	AgentVersion string
	// AgentLease is nil when the agent runs without leader election.
	AgentLease *v1alpha1.LeaseReference
}

// Summarize describes a cluster, and carries over from the previous summary what
// can no longer be seen.
func Summarize(opts Options, previous v1alpha1.ClusterSummaryStatus, inv *Inventory, load *Load, quotas []*elasticquota.ElasticQuota, now time.Time) v1alpha1.ClusterSummaryStatus {
	stamp := metav1.NewTime(now).Rfc3339Copy() // As it will be stored.
	free, sources := inv.weigh(load)
	status := v1alpha1.ClusterSummaryStatus{
		ClusterID:            opts.ClusterID,
		KubernetesVersion:    opts.KubernetesVersion,
		AgentVersion:         opts.AgentVersion,
		AgentLease:           opts.AgentLease,
		ReplacesInjections:   true,
		Protects:             true,
		KeepsResourceNames:   true,
		CountsDevices:        true,
		PodRanges:            podranges.Parse(previous.PodRanges).With(inv.podRanges...).With(load.podRanges...).Strings(),
		PublicNodes:          inv.public,
		Cloud:                inv.cloud(previous.Cloud),
		PublishingNamespaces: previous.PublishingNamespaces,
		StorageClasses:       previous.StorageClasses,
		NodeGroups:           previous.NodeGroups,
		Nodes:                int32(len(inv.usable)),
		Capacity:             inv.capacity.list(),
		Allocatable:          inv.allocatable.list(),
		Free:                 free.list(),
		Sources:              sourceUsage(sources),
		Shares:               sharesOf(opts.ClusterID, quotas, free),
		Conditions:           slices.Clone(previous.Conditions),
	}
	meta.SetStatusCondition(&status.Conditions, readyCondition(len(inv.usable), len(inv.machines), stamp))

	status.Labels, status.DeclaredFeatures = inv.keys.commonLabels(), inv.features
	if len(inv.usable) == 0 {
		// Pods select the virtual node by these, also when it must scale from zero.
		status.Labels = previous.Labels
	}

	budget := maxBytes - maxListBytes - sizes.Of(status)
	live, omitted := inv.fitPools(budget)
	status.OmittedLabels = inv.keys.listed(omitted)
	if len(inv.usable) == 0 && len(previous.OmittedLabels) > 0 {
		status.OmittedLabels = previous.OmittedLabels
	}
	status.Pools = within(slices.Concat(live, emptyPools(previous, live, omitted, stamp)), budget)
	return status
}

func lower(lowest *int32, priority int32) *int32 {
	if lowest != nil && *lowest <= priority {
		return lowest
	}
	return new(priority)
}

// sourceUsage lists the sources in order. Of too many, those with most pods stay.
func sourceUsage(sources map[origin]amounts) []v1alpha1.SourceUsage {
	byName := func(a, b origin) int {
		return cmp.Or(cmp.Compare(a.clusterID, b.clusterID), cmp.Compare(a.nodeName, b.nodeName))
	}
	origins := slices.SortedFunc(maps.Keys(sources), func(a, b origin) int {
		return cmp.Or(cmp.Compare(sources[b][corev1.ResourcePods], sources[a][corev1.ResourcePods]), byName(a, b))
	})
	origins = origins[:min(len(origins), maxSources)]
	slices.SortFunc(origins, byName)

	var usage []v1alpha1.SourceUsage
	for _, o := range origins {
		usage = append(usage, v1alpha1.SourceUsage{ClusterID: o.clusterID, NodeName: o.nodeName, Requested: sources[o].list()})
	}
	return usage
}

func readyCondition(usable, nodes int, now metav1.Time) metav1.Condition {
	condition := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: "NoNodes", LastTransitionTime: now}
	switch {
	case usable > 0:
		condition.Status, condition.Reason, condition.Message = metav1.ConditionTrue, "NodesAvailable", "The cluster has nodes that can take pods."
	case nodes > 0:
		condition.Message = fmt.Sprintf("0/%d nodes can take pods: each is not Ready, cordoned or being removed.", nodes)
	default:
		condition.Message = "The cluster has no nodes."
	}
	return condition
}
