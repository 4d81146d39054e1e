package dispatch

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
)

// GangRecords writes gangs' records in the background, as the scheduling cycle does no I/O.
type GangRecords struct {
	groups *podgroup.Cache
	queue  *worker.Queue[podgroup.Ref]

	mu     sync.Mutex
	wishes map[podgroup.Ref]*wish
}

type wish struct {
	group  podgroup.Group
	record *placement.GangRecord
}

// NewGangRecords returns a writer of the records on a cache's groups.
func NewGangRecords(groups *podgroup.Cache) *GangRecords {
	return &GangRecords{groups: groups, queue: worker.NewQueue[podgroup.Ref]("gang records"), wishes: map[podgroup.Ref]*wish{}}
}

// Set has the record replaced, or removed for nil, on this very version of the group.
func (r *GangRecords) Set(group podgroup.Group, record *placement.GangRecord) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wishes[group.Ref()] = &wish{group, record}
	r.queue.Add(group.Ref())
}

// Start writes until ctx ends.
func (r *GangRecords) Start(ctx context.Context) error {
	r.queue.Run(ctx, 2, func(ctx context.Context, ref podgroup.Ref) error {
		r.mu.Lock()
		w := r.wishes[ref]
		r.mu.Unlock()
		if w == nil {
			return nil
		}
		err := r.write(ctx, w.group, w.record)
		r.mu.Lock()
		defer r.mu.Unlock()
		if err == nil && r.wishes[ref] == w {
			delete(r.wishes, ref)
		}
		return err
	})
	return nil
}

// write takes losing to another change for no error: that change brings a new decision.
func (r *GangRecords) write(ctx context.Context, group podgroup.Group, record *placement.GangRecord) error {
	_, err := r.groups.Client(group.Ref()).Update(ctx, protocol.WithGangRecord(group, record), metav1.UpdateOptions{})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
