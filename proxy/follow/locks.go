package follow

import (
	"context"
	"sync"

	"outrigger.dev/outrigger/internal/copies"
)

// locks has one for each object, so that a slow copy holds up no other. The zero value is ready.
type locks struct {
	mu sync.Mutex
	// held has a channel for each lock, which is closed when it is released.
	held map[copies.Ref]chan struct{}
}

// lock fails only when ctx ends.
func (l *locks) lock(ctx context.Context, ref copies.Ref) (unlock func(), err error) {
	for {
		l.mu.Lock()
		released, taken := l.held[ref]
		if !taken {
			if l.held == nil {
				l.held = map[copies.Ref]chan struct{}{}
			}
			l.held[ref] = make(chan struct{})
			l.mu.Unlock()
			return func() { l.unlock(ref) }, nil
		}
		l.mu.Unlock()
		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *locks) unlock(ref copies.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.held[ref])
	delete(l.held, ref)
}
