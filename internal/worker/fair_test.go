package worker

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

// The keys are a namespace, a slash and a number, and each takes a second.
func TestNamespacesShareTheWorkers(t *testing.T) {
	const keys = 50
	for _, tc := range []struct {
		name string
		busy []string
		want map[string]int
	}{
		{"one alone gets two thirds", []string{"a"}, map[string]int{"a": 8, "other": 1}},
		{"several leave some", []string{"a", "b"}, map[string]int{"a": 8, "b": 3, "other": 1}},
		{"large pods go one at a time", []string{"large"}, map[string]int{"large": 1, "other": 1}},
	} {
		synctest.Test(t, func(t *testing.T) {
			namespaceOf := func(key string) string { return strings.Split(key, "/")[0] }
			queue := NewFairQueue("", Sharing[string]{Workers: 12, Namespace: namespaceOf, Size: func(key string) int {
				return map[string]int{"large": 500 << 10}[namespaceOf(key)]
			}})
			var mu sync.Mutex
			started := map[string]int{}
			go queue.Run(t.Context(), 12, func(_ context.Context, key string) error {
				mu.Lock()
				started[namespaceOf(key)]++
				mu.Unlock()
				time.Sleep(time.Second)
				return nil
			})
			for _, namespace := range tc.busy {
				for i := range keys {
					queue.Add(fmt.Sprint(namespace, "/", i))
				}
				synctest.Wait()
			}
			queue.Add("other/0")
			synctest.Wait()
			mu.Lock()
			if diff := cmp.Diff(tc.want, started); diff != "" {
				t.Errorf("%s: started at once (-want +got):\n%s", tc.name, diff)
			}
			mu.Unlock()

			time.Sleep((keys + 1) * time.Second)
			mu.Lock()
			defer mu.Unlock()
			for _, namespace := range tc.busy {
				if started[namespace] != keys {
					t.Errorf("%s: %d keys of %s were worked on, want %d", tc.name, started[namespace], namespace, keys)
				}
			}
		})
	}
}

func TestTheEndOfALargePodLetsManyGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const large = 0
		queue := NewFairQueue("", Sharing[int]{Workers: 12, Namespace: func(int) string { return "team" }, Size: func(key int) int {
			return map[int]int{large: 500 << 10}[key]
		}})
		var started atomic.Int32
		go queue.Run(t.Context(), 12, func(context.Context, int) error {
			started.Add(1)
			time.Sleep(time.Second)
			return nil
		})
		for key := range 9 {
			queue.Add(key)
			synctest.Wait()
		}
		if time.Sleep(1500 * time.Millisecond); started.Load() != 9 {
			t.Errorf("%d keys have started, want 9", started.Load())
		}
		time.Sleep(10 * time.Second)
	})
}
