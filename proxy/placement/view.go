package placement

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/placement/topology"
)

// View is the fleet as one unit sees it. Any of it may be stale.
type View struct {
	// Targets are those that serve the unit's namespace.
	Targets []Target
	Facts
	// Score returns the Score plugins' opinion of some virtual nodes. More is better.
	Score func(nodes []string) map[string]int64
}

// Target is what is known of one target.
type Target struct {
	// Node is the virtual node, and Name what the user calls the target.
	Node, Name string
	// Unavailable is why the target gets no offers, or "". SlowSince is set if that is only
	// because it has answered none for a moment.
	Unavailable string
	SlowSince   time.Time
	Draining    bool
	// Summary may be nil. SummaryAt is when it came.
	Summary   *v1alpha1.ClusterSummaryStatus
	SummaryAt time.Time
	ScaleUp   v1alpha1.ScaleUp
	// Timeout is how long a pod may wait there for new nodes.
	Timeout time.Duration
	// Unreported is what this source has sent there beyond what Summary knows of.
	Unreported Resources
	// IgnoredResources are those that it has although its nodes do not show them.
	IgnoredResources []corev1.ResourceName
	// Scheduler is the one for pods that name none.
	Scheduler string
	// Patch may be nil.
	Patch        *v1alpha1.PodPatch
	Accelerators []v1alpha1.Accelerator
	Prices       []v1alpha1.Price

	ClusterLabels topology.ClusterLabels
	// OwnLabels are those of the Target that neither its clusterLabels nor its nodes have.
	OwnLabels map[string]string

	// The rest depends on the unit. Barred is why not even a candidate may stay there.
	Barred reason.Reason
	// RuledOut is why upstream's filters reject the virtual node.
	RuledOut reason.Reason
	// LacksClass is the StorageClass of a new claim, if the target does not show it and another does.
	LacksClass string
	// GangScheduler, if set, replaces the scheduler that the pods name.
	GangScheduler string
	// Affinity is what the unit's topology rules add there, or nil.
	Affinity *corev1.Affinity
}

func (t *Target) canGrow() bool {
	return t.ScaleUp.Enabled == nil || *t.ScaleUp.Enabled
}

// Facts are what targets have answered, and what other units wait for. Each returns the zero value if nothing is known.
type Facts interface {
	// Refusal is the last "no" to pods of one spec that were expected to fit.
	Refusal(nodes Nodes, spec Shape) Refusal
	// LongShot is the last "no" to pods of one kind that were not expected to.
	LongShot(nodes Nodes, kind Shape) Refusal
	StockOut(nodes Nodes, kind Shape) StockOut
	// SilentUntil is how long to avoid a scheduler that did not answer.
	SilentUntil(node, scheduler string) time.Time
	Rejection(node string) Rejection
	// Line counts the other units of a kind, as they stand to the unit of that rank.
	Line(nodes Nodes, kind Shape, rank Rank) Line
	// BoundSince is how many candidates of a kind have been bound there since a time.
	BoundSince(nodes Nodes, kind Shape, since time.Time) int64
	// Reservations are those of the groups that come before a rank.
	Reservations(node string, rank Rank) []Reservation
	// Ending is what this source's pods in a target request, of those that run to an end.
	Ending(node string) Resources
	Turn(node, namespace string) Turn
	// Ceiling is what an autoscaler has said of the nodes for pods of one size.
	Ceiling(nodes Nodes, size Shape) Ceiling
	// ScaleUps is how a target has lately done when it was asked for a kind of node.
	ScaleUps(node string, kind v1alpha1.NodeKind) v1alpha1.ScaleUpRecord
}

// Refusal is a target's last "no".
type Refusal struct {
	Reason reason.Reason
	// RetryAt is when to ask again. The pause doubles with each of the Repeats.
	At, RetryAt time.Time
	Repeats     int
	// Slots is the least room that the summary has shown since. More than that is new room.
	Slots int64
	// PreemptsBelow is that of the pod that was refused.
	PreemptsBelow int32
}

// StockOutTTL is how long a place that could not grow is tried last by new pods.
const StockOutTTL = 10 * time.Minute

// StockOut is a place's failure to add a kind of node.
type StockOut struct {
	Reason reason.Reason
	// At is when it was last seen to hold, and Repeats how many later candidates have confirmed it.
	At      time.Time
	Repeats int
	// Nodes is how many such nodes there were then, and PreemptsBelow the highest of the pods that have waited in vain.
	Nodes         int32
	PreemptsBelow int32
	// ServedAt is when a candidate there last got room that another pod had freed.
	ServedAt time.Time
}

// CeilingTTL is the longest that a Ceiling is believed.
const CeilingTTL = 24 * time.Hour

// Ceiling is an autoscaler's word that a pool is as large as it may be.
type Ceiling struct {
	// At is when it said so, and SeenAt when Nodes was last brought up to date.
	At, SeenAt time.Time
	// Nodes is the most that have been seen since. Some may have been on their way.
	Nodes int32
	// Limits is a digest of those that the target showed then.
	Limits Shape
}

// Rejection is a kubelet's refusal of a pod that was bound to its node.
type Rejection struct {
	Words string
	// Until is how long its target is tried last.
	Until time.Time
}

// Turn lets one group at a time assemble in a namespace of a target. Two at once could each take half of
// a quota, give it back, and do the same again.
type Turn struct {
	Group string
	Until time.Time
}
