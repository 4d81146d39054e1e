package placement

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

// Decision is the next step for a unit. The zero value does nothing.
type Decision struct {
	Offers []Offer
	// Release are the members whose claim may go ahead, and Recall those whose claim and offer are taken back.
	Release, Recall []Member
	// Retract are those whose offer is taken back, while their claim stays.
	Retract []Member
	// Record is the place to write on a gang's PodGroup, and DropRecord removes what is there.
	Record     *GangRecord
	DropRecord bool
	// EndTurn says that the gang no longer assembles anywhere.
	EndTurn bool
	// Explanation is why the members wait, or nil to tell them nothing new.
	Explanation *reason.Explanation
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
	// Policy is the PlacementPolicy that has the place's tier, or "".
	Policy string
	// ExpectRoom says that the summary shows room. LongShot says that it shows none, in a target that cannot grow.
	ExpectRoom, LongShot bool
	// Timeout is how long the pod may wait there for new nodes.
	Timeout time.Duration
	// The rest is what the pod gets there.
	Patch         *v1alpha1.PodPatch
	SchedulerName string
	Affinity      *corev1.Affinity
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
)
