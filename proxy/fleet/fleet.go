// Package fleet keeps a connection to each target, and knows how each is doing.
// Targets share nothing: each has its own transport, caches and timeouts.
package fleet

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/connrotation"

	"outrigger.dev/outrigger/internal/podranges"
	"outrigger.dev/outrigger/proxy/translate"
)

// rotationAllowance is how long streams outlast their credentials. A Secret that is deleted and
// created again has not been withdrawn.
const rotationAllowance = 10 * time.Second

// Fleet is the set of targets, by virtual node name.
type Fleet struct {
	sourceID  types.UID
	wrap      transport.WrapperFunc
	handler   SessionHandler
	observers []func(before, after *State)

	mu      sync.RWMutex
	targets map[string]*target

	// judging is held while overlaps are looked for, and guards the source's podRanges.
	judging   sync.Mutex
	podRanges podranges.Ranges
}

type target struct {
	state *State
	// access identifies the credentials in use, and stop and stopped end their
	// connection.
	access  string
	stop    context.CancelFunc
	stopped chan struct{}
	// probeNow cuts short the wait for the next probe.
	probeNow chan struct{}
	// streams makes the connections of logs, exec and the like.
	streams *connrotation.Dialer
}

// New returns an empty fleet for the source with that ID. Wrap, unless it is nil, wraps each connection.
func New(sourceID types.UID, wrap transport.WrapperFunc) *Fleet {
	return &Fleet{sourceID: sourceID, wrap: wrap, targets: map[string]*target{}}
}

// Handle sets the user of every session. Call it before the first Set.
func (f *Fleet) Handle(handler SessionHandler) {
	f.handler = handler
}

// Observe registers a function for each change of a target's state. Before is
// nil for a new target, and after for a removed one. Calls may overlap, so take
// them as a cue to Get. Call it before the first Set.
func (f *Fleet) Observe(observer func(before, after *State)) {
	f.observers = append(f.observers, observer)
}

// Get returns a target's state, or nil.
func (f *Fleet) Get(node string) *State {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if t := f.targets[node]; t != nil {
		return t.state
	}
	return nil
}

// Restored returns why no pod of a namespace may be placed anywhere, or nil. The source that
// this one was restored from may be running it, in any target.
func (f *Fleet) Restored(namespace string) *Problem {
	f.mu.RLock()
	defer f.mu.RUnlock()
	var first *State
	for _, t := range f.targets {
		if t.state.Restored() && t.state.Serves(namespace) && (first == nil || t.state.Node < first.Node) {
			first = t.state
		}
	}
	if first == nil {
		return nil
	}
	return first.Problem
}

// SourceID returns the UID of the source's kube-system namespace.
func (f *Fleet) SourceID() types.UID {
	return f.sourceID
}

// Requested returns what a target's summary says that our delegates request.
func (f *Fleet) Requested(state *State) corev1.ResourceList {
	if state.Summary == nil {
		return nil
	}
	for _, source := range state.Summary.Sources {
		if source.ClusterID == f.sourceID && source.NodeName == state.Node {
			return source.Requested
		}
	}
	return nil
}

// Set adds or updates a target. It connects anew, until ctx ends, when the
// access differs from the last. Calls for one target must not overlap.
func (f *Fleet) Set(ctx context.Context, member Member, access Access) {
	f.mu.Lock()
	t, known := f.targets[member.Node]
	if !known {
		t = &target{state: &State{Member: member, Problem: connecting}, probeNow: make(chan struct{}, 1), streams: newDialer()}
		f.targets[member.Node] = t
	}
	first := t.state
	f.mu.Unlock()
	if !known {
		f.notify(nil, first)
		f.findOverlaps()
	}
	f.update(t, func(s State) State {
		if s.reported != nil && !reflect.DeepEqual(s.Spec.PodPatch, member.Spec.PodPatch) {
			s.Summary = translate.SummaryInSourceNames(s.reported, member.Spec.PodPatch)
		}
		s.Member = member
		return s
	})

	if t.stop != nil && t.access == access.id {
		return
	}
	t.disconnect()
	ctx, t.stop = context.WithCancel(ctx)
	t.access, t.stopped = access.id, make(chan struct{})
	f.update(t, func(s State) State {
		if access.problem != nil {
			return s.failed(access.problem, time.Now())
		}
		s.Problem = connecting
		return s
	})
	go func(stopped chan struct{}) {
		defer close(stopped)
		if access.problem == nil {
			f.connect(ctx, t, access.config)
		}
	}(t.stopped)
}

// Remove disconnects from a target and forgets it.
func (f *Fleet) Remove(node string) {
	f.mu.Lock()
	t := f.targets[node]
	delete(f.targets, node)
	f.mu.Unlock()
	if t != nil {
		t.disconnect()
		t.streams.CloseAll()
		f.notify(f.stateOf(t), nil)
		f.findOverlaps()
	}
}

func (t *target) disconnect() {
	if t.stop != nil {
		t.stop()
		<-t.stopped
	}
}

func (f *Fleet) stateOf(t *target) *State {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return t.state
}

func (f *Fleet) update(t *target, edit func(State) State) {
	f.mu.Lock()
	before := t.state
	after := edit(*before)
	changed := !reflect.DeepEqual(before, &after)
	if changed {
		t.state = &after
	}
	f.mu.Unlock()
	if changed {
		f.notify(before, &after)
	}
	if !slices.Equal(before.podRanges(), after.podRanges()) {
		f.findOverlaps()
	}
	if after.withdrawn() && !before.withdrawn() {
		time.AfterFunc(rotationAllowance, func() {
			if f.stateOf(t).withdrawn() {
				t.streams.CloseAll()
			}
		})
	}
}

func (f *Fleet) notify(before, after *State) {
	for _, observer := range f.observers {
		observer(before, after)
	}
}
