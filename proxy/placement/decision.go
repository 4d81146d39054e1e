package placement

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/placement/topology"
)

// Decision is the next step for a unit. The zero value does nothing.
type Decision struct {
	Offers []Offer
	// Release are the members whose claim may go ahead, and Recall those whose claim and offer are taken back.
	Release, Recall []Member
	// Retract are those whose offer is taken back, while their claim stays.
	Retract []Member
	// Keep are those whose recall is called off.
	Keep []Member
	// GiveUp says that the group of the unit's pod will not become whole where it runs. End are its running pods, once they are to go.
	GiveUp bool
	End    []*corev1.Pod
	// Record is the place to record for a group, and DropRecord removes what is there.
	Record     *GroupRecord
	DropRecord bool
	// EndTurn says that the group no longer assembles anywhere.
	EndTurn bool
	// Explanation is why the members wait, or nil to tell them nothing new.
	Explanation *reason.Explanation
	// Choice is set for a rehearsed unit that has somewhere to go.
	Choice *Choice
	// RecheckAt is when time alone changes the decision, or zero.
	RecheckAt time.Time

	// Position is where the unit stands in line, or nil if it does not wait.
	Position *Position
	History  History
	Lessons  []Lesson
}

// Offer sends one pod to a place.
type Offer struct {
	Pod *corev1.Pod
	Place
	// Policy is the PlacementPolicy that has the place's tier, and ClusterPolicy is that of the unit's Limits. Either may be "".
	Policy, ClusterPolicy string
	// ExpectRoom says that the summary shows room. LongShot says that it shows none, in a target that cannot grow.
	ExpectRoom, LongShot bool
	// Timeout is how long the pod may wait there for new nodes.
	Timeout time.Duration
	// The rest is what the pod gets there.
	Patch         *v1alpha1.PodPatch
	SchedulerName string
	NodeLabels    labels.Set
	Affinity      *corev1.Affinity
	ClusterLabels topology.ClusterLabels
	// Provisioning is set for pods whose nodes are asked for together.
	Provisioning *v1alpha1.Provisioning
}

// Lesson is a fact that a decision has found out, and that holds for other units too.
type Lesson struct {
	Kind  LessonKind
	Nodes Nodes
	// Reason is the place's last word.
	Reason reason.Reason
	// Slots is for RefusalStands, and Count and AskedAt are for OutOfStock.
	Slots   int64
	Count   int32
	AskedAt time.Time
	// So are NodeKind and Attempt, if the failure says something of the place.
	NodeKind v1alpha1.NodeKind
	Attempt  v1alpha1.ScaleUpAttempt
	// Size and Ceiling are for AtLimit.
	Size    Shape
	Ceiling Ceiling
}

// LessonKind says what was found out.
type LessonKind int

const (
	// Declined counts as a Refusal of the unit's spec.
	Declined LessonKind = iota
	// RefusalStands says that a Refusal or a LongShot was heeded, and how much room the summary showed.
	RefusalStands
	// OutOfStock says that a candidate, which was claimed at AskedAt, has waited in vain beside Count nodes.
	OutOfStock
	// InStock says that an order for a node has not failed in the time that a stock-out takes to show.
	InStock
	// SchedulerSilent says that the scheduler which Reason names did not answer.
	SchedulerSilent
	// AtLimit says that the pools for pods of a size can grow no further.
	AtLimit
)
