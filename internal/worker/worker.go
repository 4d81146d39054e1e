// Package worker runs level-triggered work for controllers that come and go, or
// that feed on informers outside a controller-runtime manager.
package worker

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const (
	minRetry = 10 * time.Millisecond
	maxRetry = 5 * time.Second
	// syncTimeout frees a worker from a request that will never be answered.
	syncTimeout = 20 * time.Second
)

// Queue holds keys that need work. No key is worked on twice at once.
type Queue[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
}

// Backoff paces the retries of work that a pod waits for, so its limit is short.
func Backoff[K comparable]() workqueue.TypedRateLimiter[K] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[K](minRetry, maxRetry)
}

// NewQueue returns an empty queue. One with a name has metrics.
func NewQueue[K comparable](name string) *Queue[K] {
	return &Queue[K]{workqueue.NewTypedRateLimitingQueueWithConfig(
		Backoff[K](),
		workqueue.TypedRateLimitingQueueConfig[K]{Name: name},
	)}
}

// Run calls work for each key, and again with backoff while it fails. It returns
// when ctx has ended and no call is running.
func (q *Queue[K]) Run(ctx context.Context, workers int, work func(context.Context, K) error) {
	defer context.AfterFunc(ctx, q.ShutDown)()
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for q.next(ctx, work) {
			}
		})
	}
	running.Wait()
}

func (q *Queue[K]) next(ctx context.Context, work func(context.Context, K) error) bool {
	key, shutDown := q.Get()
	if shutDown {
		return false
	}
	defer q.Done(key)
	if ctx.Err() != nil {
		return false
	}
	bounded, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if err := work(bounded, key); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Will try again", "key", key)
		q.AddRateLimited(key)
	} else {
		q.Forget(key)
	}
	return true
}
