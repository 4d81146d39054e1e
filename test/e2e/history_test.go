package e2e

import (
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// history is every version of some objects, from a watch, so that one that was
// there for only a moment counts too.
type history[T client.Object] struct {
	f       *fixture.Fixture
	cluster *lab.Cluster

	mu       sync.Mutex
	versions []T
	// broken is set if the watch has ended, and so may have missed something.
	broken error
}

// record watches until the test ends.
func record[T client.Object](f *fixture.Fixture, cluster *lab.Cluster, list client.ObjectList, options ...client.ListOption) *history[T] {
	f.Helper()
	// From the list's version: a watch without one may start late, and only with what is left.
	f.Must(cluster.Client.List(f.Ctx, list, options...))
	from := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}}
	watcher, err := cluster.Client.Watch(f.Ctx, list, append(options, from)...)
	f.Must(err)
	f.Cleanup(watcher.Stop)

	h := &history[T]{f: f, cluster: cluster}
	go func() {
		var last any
		for event := range watcher.ResultChan() {
			last = event.Object
			if object, ok := event.Object.(T); ok {
				h.mu.Lock()
				h.versions = append(h.versions, object)
				h.mu.Unlock()
			}
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.broken = fmt.Errorf("a watch in %s ended after %v", cluster.Name, last)
	}()
	return h
}

func (h *history[T]) seen() []T {
	h.f.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.f.Must(h.broken)
	return slices.Clone(h.versions)
}

// await waits until there has been a version that matches, and returns it.
func (h *history[T]) await(what string, matches func(T) bool) T {
	h.f.Helper()
	i := -1
	h.f.Eventually(what, func() error {
		i = slices.IndexFunc(h.seen(), matches)
		return fixture.Want(i >= 0, "%s has shown no such thing", h.cluster.Name)
	})
	return h.seen()[i]
}

// wantEver checks how many objects there have been.
func (h *history[T]) wantEver(want int) {
	h.f.Helper()
	names := sets.New[string]()
	h.f.Eventually(fmt.Sprintf("%s has had %d objects", h.cluster.Name, want), func() error {
		for _, object := range h.seen() {
			names.Insert(object.GetName())
		}
		return fixture.Want(names.Len() >= want, "it has had %d", names.Len())
	})
	if names.Len() != want {
		h.f.Errorf("%s has had %v, want %d of them", h.cluster.Name, sets.List(names), want)
	}
}
