// Package state holds all that the source knows of its pods: their offers, claims and chaperons, their
// places in line, and what targets have answered. Facts enter by the methods in facts.go and
// decisions.go, and each change is announced. It decides nothing, and does no I/O.
package state

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
)

// Options give a State its view of the caches.
type Options struct {
	// Pod returns a pod of the source, or nil.
	Pod func(cache.ObjectName) *corev1.Pod
	// HasAgent reports whether the target behind a virtual node exists, and is not known to lack its agent.
	HasAgent func(node string) bool
}

// State is safe for concurrent use.
type State struct {
	options   Options
	observers []func(*Change)

	mu      sync.RWMutex
	records map[cache.ObjectName]*record
	// attempt numbers the offers.
	attempt    uint64
	entries    entries
	answers    answers
	lines      lines
	departures map[group.Key]departure
	experience experience
	// handovers are by the UID of an owner.
	handovers map[types.UID]handover
}

// record is all that is known under one pod name.
type record struct {
	// chaperons is replaced, never edited, so that views can share it.
	chaperons []protocol.Chaperon
	// changed, if not nil, is closed at the next change.
	changed chan struct{}
	entry   *Entry

	// The rest is about the pod with this UID. These are as in a protocol.View.
	uid               types.UID
	offer             *protocol.Offer
	explanation       *reason.Explanation
	cleared, recalled string
	expelled          bool
	vanished          types.UID
	resizeDeferred    string
	// granted is what its delegate takes while a resize is deferred.
	granted corev1.ResourceList
	// waiting is nil unless the pod is pending, and has been decided on.
	waiting *waiting
}

// waiting is what the decisions about a pending pod have left.
type waiting struct {
	rank placement.Rank
	// demand is that of the pod's unit, and groupAt where its group's record points.
	demand  *placement.Demand
	groupAt placement.Nodes
	// longShot names the pod's offer, if that is one.
	longShot   string
	turnedAway []placement.Nodes
	// Only the pod that stands for its unit has these.
	position *placement.Position
	history  placement.History
}

// Change is what one edit has done.
type Change struct {
	Name cache.ObjectName
	// Pod is nil if there is none of that name.
	Pod *corev1.Pod
	// Before and After are its entries, which may be nil or the same.
	Before, After *Entry
	// Nodes are the virtual nodes behind which it has a chaperon, an offer or a claim.
	Nodes []string
	// Abandoned is an offer that the pod no longer has, or nil.
	Abandoned *protocol.Offer
	// Undecided are the pending pods whose decision may now be another. Those that are NextInLine
	// follow a pod that got nothing either, and so are in no hurry.
	Undecided, NextInLine []cache.ObjectName
	// Reserved says that a group has begun or ceased to save up room.
	Reserved bool
	// Rejects is a virtual node whose Rejection has changed, and Taught one whose ScaleUps have. Either may be "".
	Rejects, Taught string
}

// New returns an empty State. No two leaders begin at the same time, so none reuses the name of an offer.
func New(options Options, began time.Time) *State {
	return &State{
		options: options, records: map[cache.ObjectName]*record{}, attempt: uint64(began.UnixNano()),
		entries: newEntries(), answers: newAnswers(), lines: newLines(), departures: map[group.Key]departure{},
		experience: experience{}, handovers: map[types.UID]handover{},
	}
}

// Observe registers a function for each change. It is called outside the lock, so calls may overlap, and
// it must not block. Register it before the first fact.
func (s *State) Observe(observer func(*Change)) {
	s.observers = append(s.observers, observer)
}

// edit changes the record of one pod name, and announces that.
func (s *State) edit(name cache.ObjectName, change func(*record, *Change)) {
	s.mu.Lock()
	c := s.editLocked(name, change)
	s.mu.Unlock()
	s.announce(c)
}

func (s *State) announce(changes ...*Change) {
	for _, c := range changes {
		for _, observer := range s.observers {
			observer(c)
		}
	}
}

// editLocked reads the pod under the same lock as the offer. An offer that was replaced can then no
// longer be claimed on a later version of the pod.
func (s *State) editLocked(name cache.ObjectName, change func(*record, *Change)) *Change {
	c, r := &Change{Name: name, Pod: s.options.Pod(name)}, s.records[name]
	if r == nil {
		r = &record{}
	}
	offered := r.offer
	if uid := uidOf(c.Pod); r.uid != uid {
		s.stopWaiting(r, c)
		*r = record{chaperons: r.chaperons, changed: r.changed, entry: r.entry, uid: uid}
	}
	change(r, c)
	if !protocol.Pending(c.Pod) {
		s.stopWaiting(r, c)
		r.offer, r.explanation = nil, nil
	} else if r.offer != nil && r.offer == offered && r.entry != nil && resized(r.entry.Pod, c.Pod) && !isClaimed(r.offer, c.Pod) {
		r.offer = nil // Its chaperon could have a size that no cap has allowed.
		c.undecide()
	}
	if offered != nil && (r.offer == nil || r.offer.Chaperon != offered.Chaperon) {
		c.Abandoned = offered
	}

	claim := protocol.ClaimOf(c.Pod)
	if claim == nil {
		r.resizeDeferred = "" // The next chaperon gets the whole spec.
	}
	c.Before, c.After, c.Nodes = r.entry, entryOf(c.Pod, claim, r), r.nodes(claim)
	if c.Before != nil && c.After != nil && c.Before.equal(c.After) {
		c.After = c.Before
	} else {
		s.entries.replace(name, c.Before, c.After)
		s.entries.pledges.follow(c.Before, c.After, c.After == nil && c.Pod != nil && c.Pod.Status.Phase == corev1.PodSucceeded)
	}
	if c.After != nil && c.After.Bound && (c.Before == nil || !c.Before.Bound) && len(s.departures) > 0 {
		s.noteBinding(c.Pod)
	}
	if c.Before != nil && c.After == nil {
		s.wakeHeirs(c)
	}
	if protocol.Pending(c.Pod) && (c.Before == nil || redirected(c.Before.Pod, c.Pod)) {
		c.Undecided = append(c.Undecided, name)
	}
	if r.changed != nil {
		close(r.changed)
	}
	if r.entry, r.changed = c.After, nil; r.entry == nil && len(r.chaperons) == 0 && r.vanished == "" {
		delete(s.records, name)
	} else {
		s.records[name] = r
	}
	return c
}

func resized(before, after *corev1.Pod) bool {
	return before.Generation != after.Generation && !quota.Equals(Takes(before), Takes(after))
}

func isClaimed(offer *protocol.Offer, pod *corev1.Pod) bool {
	claim := protocol.ClaimOf(pod)
	return claim != nil && claim.Chaperon == offer.Chaperon
}

// redirected reports a new claim, or a new hint.
func redirected(before, after *corev1.Pod) bool {
	claim := protocol.ClaimOf(after)
	return before != after && (!equality.Semantic.DeepEqual(protocol.ClaimOf(before), claim) ||
		claim == nil && before.Status.NominatedNodeName != after.Status.NominatedNodeName)
}

func (s *State) stopWaiting(r *record, c *Change) {
	if w := r.waiting; w != nil {
		s.lines.move(w, nil, c)
		s.lines.reserve(w, nil, c)
		r.waiting = nil
	}
}

func (r *record) nodes(claim *protocol.Claim) (nodes []string) {
	for _, chaperon := range r.chaperons {
		nodes = append(nodes, chaperon.Node)
	}
	if r.offer != nil {
		nodes = append(nodes, r.offer.Node)
	}
	if claim != nil {
		nodes = append(nodes, claim.Node)
	}
	return slices.Compact(nodes)
}

func uidOf(pod *corev1.Pod) types.UID {
	if pod == nil {
		return ""
	}
	return pod.UID
}
