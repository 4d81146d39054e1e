package worker

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"k8s.io/klog/v2"
)

func TestRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(klog.NewContext(t.Context(), logr.Discard()))
		queue := NewQueue[string]("")
		queue.Add("key")
		var gaps []time.Duration
		last := time.Now()
		queue.Run(ctx, 2, func(ctx context.Context, key string) error {
			gaps, last = append(gaps, time.Since(last)), time.Now()
			switch len(gaps) {
			case 3: // A success resets the backoff.
				queue.Add(key)
				return nil
			case 4: // A request is never answered.
				<-ctx.Done()
			case 5:
				cancel()
			}
			return errors.New("failed")
		})
		if diff := cmp.Diff([]time.Duration{0, minRetry, 2 * minRetry, 0, syncTimeout + minRetry}, gaps); diff != "" {
			t.Errorf("time between calls (-want +got):\n%s", diff)
		}
	})
}

func TestRunFinishesItsCallAndStartsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		queue := NewQueue[string]("")
		queue.Add("first")
		queue.Add("second")
		var finished []string
		queue.Run(ctx, 1, func(_ context.Context, key string) error {
			cancel()
			synctest.Wait()
			finished = append(finished, key)
			return nil
		})
		if diff := cmp.Diff([]string{"first"}, finished); diff != "" {
			t.Errorf("finished calls (-want +got):\n%s", diff)
		}
	})
}
