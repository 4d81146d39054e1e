package sieve

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// diary is a Tap that notes its calls.
type diary []string

func (d *diary) Restart()  { *d = append(*d, "restart") }
func (d *diary) Complete() { *d = append(*d, "complete") }
func (d *diary) See(object client.Object, deleted bool) {
	*d = append(*d, fmt.Sprint(object.GetName(), " ", deleted))
}

func pod(name string) *corev1.Pod { return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}} }

func isOurs(object client.Object) bool { return strings.HasPrefix(object.GetName(), "our") }

func TestAListIsSievedPageByPage(t *testing.T) {
	var seen diary
	source := New(&cache.ListWatch{ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if options.ResourceVersion == "0" {
			t.Error("an API server would not page this list")
		}
		if options.Continue == "" {
			return &corev1.PodList{ListMeta: metav1.ListMeta{Continue: "more"}, Items: []corev1.Pod{*pod("theirs-1"), *pod("ours-1")}}, nil
		}
		return &corev1.PodList{Items: []corev1.Pod{*pod("theirs-2")}}, nil
	}}, isOurs, &seen)

	all, _, err := pager.New(cache.ToListerWithContext(source).ListWithContext).List(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		t.Fatal(err)
	}
	if items, _ := meta.ExtractList(all); len(items) != 1 || !isOurs(items[0].(client.Object)) {
		t.Errorf("the list has %v", items)
	}
	if want := (diary{"restart", "theirs-1 false", "ours-1 false", "theirs-2 false", "complete"}); !slices.Equal(seen, want) {
		t.Errorf("the tap saw %q, want %q", seen, want)
	}
}

func TestAWatchShowsOtherObjectsAsDeleted(t *testing.T) {
	var seen diary
	stream := watch.NewFakeWithChanSize(5, false)
	stream.Add(pod("theirs"))
	stream.Add(pod("ours"))
	stream.Action(watch.Bookmark, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}})
	stream.Delete(pod("theirs"))
	stream.Error(&metav1.Status{})
	source := New(&cache.ListWatch{WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return stream, nil }}, isOurs, &seen)

	sieved, err := cache.ToWatcherWithContext(source).WatchWithContext(t.Context(), metav1.ListOptions{SendInitialEvents: new(true)})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []watch.EventType{watch.Deleted, watch.Added, watch.Bookmark, watch.Deleted, watch.Error} {
		if got := <-sieved.ResultChan(); got.Type != want {
			t.Errorf("event %d is %s, want %s", i, got.Type, want)
		}
	}
	if sieved.Stop(); !stream.IsStopped() {
		t.Error("the source's watch goes on")
	}
	if want := (diary{"restart", "theirs false", "ours false", "complete", "theirs true"}); !slices.Equal(seen, want) {
		t.Errorf("the tap saw %q, want %q", seen, want)
	}
}
