// Package backlog runs many pods through a fleet on virtual time. The state, placement, the policies, the
// protocol and the agent's decisions are the real ones. The API servers, the schedulers, the autoscalers and
// the loops around those decisions are models, and no request fails: test/simulation has the faults.
package backlog

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	gpu       corev1.ResourceName = "nvidia.com/gpu"
	namespace                     = "team"
)

// world is one run. Its seed decides the order of all that happens within a second.
type world struct {
	*testing.T
	rand    *rand.Rand
	now     time.Time
	source  *source
	targets []*target

	// tasks are due now, each at most once.
	tasks []task
	due   sets.Set[taskKey]
	// writes counts the requests that change an object, in all clusters.
	writes int
	// started are the pods that were bound in a target, in order, and where says in which.
	started []string
	where   map[string]string
}

type taskKey struct {
	actor, object string
}

type task struct {
	key taskKey
	run func()
}

// newWorld has so many targets, with no nodes, whose autoscalers may add ten of 8 GPUs.
func newWorld(t *testing.T, seed uint64, targets int) *world {
	w := &world{T: t, rand: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), due: sets.New[taskKey](), where: map[string]string{}}
	for i := range targets {
		w.targets = append(w.targets, newTarget(w, fmt.Sprint("target-", i+1)))
	}
	w.source = newSource(w)
	return w
}

func (w *world) soon(actor, object string, run func()) {
	if key := (taskKey{actor, object}); !w.due.Has(key) {
		w.due.Insert(key)
		w.tasks = append(w.tasks, task{key, run})
	}
}

// pass lets time go by, a second at a time.
func (w *world) pass(d time.Duration) {
	w.Helper()
	for end := w.now.Add(d); w.now.Before(end); w.now = w.now.Add(time.Second) {
		for _, t := range w.targets {
			t.tick()
		}
		w.source.tick()
		w.settle()
	}
}

// until lets time go by until a condition holds, which must be within a limit.
func (w *world) until(limit time.Duration, what string, holds func() bool) {
	w.Helper()
	for end := w.now.Add(limit); !holds(); w.pass(time.Second) {
		if w.now.After(end) {
			w.Fatalf("not within %s: %s\n%s", limit, what, w.source.describe())
		}
	}
}

func (w *world) settle() {
	w.Helper()
	for steps := 0; len(w.tasks) > 0 || len(w.source.active) > 0; steps++ {
		if steps > 200_000+100*len(w.source.pods) {
			w.Fatalf("the fleet does not come to rest\n%s", w.source.describe())
		}
		// A scheduling cycle is quicker than a request.
		if len(w.tasks) == 0 || len(w.source.active) > 0 && w.rand.IntN(4) > 0 {
			w.source.scheduleOne()
			continue
		}
		// Requests overtake each other, but not by much.
		i := w.rand.IntN(min(len(w.tasks), 8))
		next := w.tasks[i]
		w.tasks[i], w.tasks = w.tasks[0], w.tasks[1:]
		w.due.Delete(next.key)
		next.run()
	}
}

func (w *world) target(node string) *target {
	return w.targets[slices.IndexFunc(w.targets, func(t *target) bool { return t.name == node })]
}

// noteBinding checks what must hold whenever a target binds a pod.
func (w *world) noteBinding(pod, node string) {
	if first, again := w.where[pod]; again {
		w.Fatalf("pod %s was bound in %s, and again in %s", pod, first, node)
	}
	w.started, w.where[pod] = append(w.started, pod), node
}

// checkOneCandidate is called whenever a target lets a pod be scheduled.
func (w *world) checkOneCandidate(pod string) {
	var released []string
	for _, t := range w.targets {
		for _, p := range t.byProxy[pod] {
			if p.schedulable() || p.pod != nil && p.pod.Spec.NodeName != "" {
				released = append(released, t.name)
			}
		}
	}
	if len(released) > 1 {
		w.Fatalf("pod %s can be scheduled in %v", pod, released)
	}
}

func (w *world) candidates() (count int) {
	for _, t := range w.targets {
		count += len(t.unbound)
	}
	return count
}

// writesPerMinute lets time go by, and returns the mean rate.
func (w *world) writesPerMinute(over time.Duration) float64 {
	before := w.writes
	w.pass(over)
	return float64(w.writes-before) / over.Minutes()
}

func gpusOf(pod *corev1.Pod) int64 {
	return pod.Spec.Containers[0].Resources.Requests.Name(gpu, resource.DecimalSI).Value()
}

func gpus(count int64) corev1.ResourceList {
	return corev1.ResourceList{gpu: *resource.NewQuantity(count, resource.DecimalSI), corev1.ResourcePods: resource.MustParse("110")}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
