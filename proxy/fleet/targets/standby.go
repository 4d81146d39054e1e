package targets

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"outrigger.dev/outrigger/internal/declared"
)

// StandBy keeps a session with each target that the leader has enrolled, and returns when elected is closed or
// ctx ends. It writes nothing. It must have returned before Synced is closed.
func (r *Controller) StandBy(ctx context.Context, elected <-chan struct{}) {
	var connected sets.Set[string]
	for standing := true; standing; {
		select {
		case <-ctx.Done():
			return
		case <-elected:
			standing = false
		case <-time.After(pollInterval):
		}
		connected = r.connect(ctx, connected)
	}
	// The failure may have been this replica's own, so a target's silence is timed from now on.
	for node := range connected {
		if !r.Fleet.Get(node).FailingSince.IsZero() {
			r.forget(node)
		}
	}
}

// connect takes the virtual nodes that are in the fleet, and returns those that are in it afterwards.
func (r *Controller) connect(ctx context.Context, before sets.Set[string]) sets.Set[string] {
	all, err := declared.List(ctx, r.client)
	if err != nil {
		return before
	}
	seen, connected := sets.New[string](), sets.New[string]()
	for _, target := range all {
		node := target.Node()
		// Of two with one node, the leader takes the first. A drain is timed by the leader that carries it out.
		first := !seen.Has(node)
		if seen.Insert(node); !first || target.GetDeletionTimestamp() != nil || !controllerutil.ContainsFinalizer(target, finalizer) {
			continue
		}
		if access, err := r.keyring.accessTo(ctx, target); err == nil && access.Usable() && target.JoinedTo(access.Config()) == r.Fleet.SourceID() {
			r.State.MergeScaleUps(node, target.Status.ScaleUps, time.Now())
			r.Fleet.Set(r.lifetime, r.memberOf(target), access)
			connected.Insert(node)
		}
	}
	for node := range before.Difference(connected) {
		r.forget(node)
	}
	return connected
}
