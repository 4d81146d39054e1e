// Package owners reads the objects that say how large a group is, such as its JobSet. It reads one when it is asked for,
// and watches none: a cluster serves few of those kinds, and has many Jobs that are no group.
package owners

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"

	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/proxy/placement/group"
)

const (
	// refreshAfter is the age at which a copy is read again, for a change that has made or ended no pod.
	refreshAfter = time.Minute
	retention    = 15 * time.Minute
	readers      = 8
)

// ErrLoading means that the owner is being read.
var ErrLoading = errors.New("the owner is being read")

// Cache holds the owners that have lately been asked for.
type Cache struct {
	client rest.Interface
	// wanted holds the digest with which each of the copies was last asked for.
	copies, wanted *utilcache.Expiring
	queue          *worker.Queue[request]
	observer       func(group.Key)
}

// request is for an owner as it is once its group has certain members.
type request struct {
	group   group.Key
	owner   group.Owner
	members uint64
}

type snapshot struct {
	members uint64
	readAt  time.Time
	object  []byte
	err     error
}

// New takes a client for any path of the source.
func New(client rest.Interface) *Cache {
	return &Cache{client: client, copies: utilcache.NewExpiring(), wanted: utilcache.NewExpiring(), queue: worker.NewQueue[request]("owners")}
}

// Observe sets the function that is told when Get would answer otherwise for a group. Call it before Start.
func (c *Cache) Observe(observer func(group.Key)) {
	c.observer = observer
}

// Get returns an owner as JSON, or nil if there is none, as it was after the group came to have the
// members with that digest. It does no I/O.
func (c *Cache) Get(key group.Key, owner group.Owner, members uint64) ([]byte, error) {
	if owner.Name == "" {
		return nil, nil
	}
	last, known := c.last(request{group: key, owner: owner})
	if known = known && last.members == members; !known || time.Since(last.readAt) > refreshAfter {
		c.wanted.Set(request{group: key, owner: owner}, members, retention)
		c.queue.Add(request{key, owner, members})
	}
	if !known {
		return nil, ErrLoading
	}
	return last.object, last.err
}

func (c *Cache) last(r request) (snapshot, bool) {
	r.members = 0
	stored, known := c.copies.Get(r)
	last, _ := stored.(snapshot)
	return last, known
}

// Start reads until ctx ends.
func (c *Cache) Start(ctx context.Context) error {
	c.queue.Run(ctx, readers, func(ctx context.Context, r request) error {
		name := request{group: r.group, owner: r.owner}
		if members, _ := c.wanted.Get(name); members != r.members {
			return nil
		}
		next := snapshot{members: r.members, readAt: time.Now()}
		next.object, next.err = c.read(ctx, r.group.Namespace, r.owner)
		last, known := c.last(r)
		if next.err != nil && known && last.err == nil && last.members == r.members {
			return next.err // An old copy is better than none.
		}
		c.copies.Set(name, next, retention)
		if !known || last.members != next.members || !bytes.Equal(last.object, next.object) || (last.err == nil) != (next.err == nil) {
			c.observer(r.group)
		}
		return next.err
	})
	return nil
}

func (c *Cache) read(ctx context.Context, namespace string, owner group.Owner) ([]byte, error) {
	if len(rest.IsValidPathSegmentName(owner.Name)) > 0 {
		return nil, nil // An annotation can name anything.
	}
	object, err := c.client.Get().AbsPath("/apis", owner.Resource.Group, owner.Resource.Version).Namespace(namespace).Resource(owner.Resource.Resource).Name(owner.Name).
		SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the %s named %s: %w", owner.Resource.GroupResource(), owner.Name, err)
	}
	return object, nil
}
