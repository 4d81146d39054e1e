// Package sieve keeps objects out of an informer's cache, by a test that no selector can express.
package sieve

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Tap sees every object, whether it is kept or not. Its calls do not overlap.
type Tap interface {
	// Restart says that all objects are about to come again, and Complete that they have.
	Restart()
	Complete()
	See(object client.Object, deleted bool)
}

// New returns a source that shows only the objects to keep. Any other looks deleted, as it would with
// a selector. The tap may be nil.
func New(source cache.ListerWatcher, keep func(client.Object) bool, tap Tap) cache.ListerWatcher {
	s := &sieve{cache.ToListerWatcherWithContext(source), keep, cmp.Or[Tap](tap, noTap{})}
	return &cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}
}

type sieve struct {
	source cache.ListerWatcherWithContext
	keep   func(client.Object) bool
	tap    Tap
}

func (s *sieve) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	// For version 0, an API server ignores the limit, and sends all objects in one reply.
	if options.ResourceVersion == "0" {
		options.ResourceVersion = ""
	}
	page, err := s.source.ListWithContext(ctx, options)
	if err != nil {
		return nil, err
	}
	if options.Continue == "" {
		s.tap.Restart()
	}
	var kept []runtime.Object
	err = meta.EachListItem(page, func(item runtime.Object) error {
		if s.tap.See(item.(client.Object), false); s.keep(item.(client.Object)) {
			kept = append(kept, item)
		}
		return nil
	})
	if page.(metav1.ListInterface).GetContinue() == "" {
		s.tap.Complete()
	}
	return page, errors.Join(err, meta.SetList(page, kept))
}

func (s *sieve) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	source, err := s.source.WatchWithContext(ctx, options)
	if err != nil {
		return nil, err
	}
	if ptr.Deref(options.SendInitialEvents, false) {
		s.tap.Restart()
	}
	events, ended := make(chan watch.Event), make(chan struct{})
	sieved := watch.NewProxyWatcher(events)
	go func() {
		defer close(ended)
		defer close(events)
		defer source.Stop()
		for {
			select {
			case <-sieved.StopChan():
				return
			case event, open := <-source.ResultChan():
				if !open {
					return
				}
				select {
				case <-sieved.StopChan():
				case events <- s.sift(event):
				}
			}
		}
	}()
	return stopper{sieved, ended}, nil
}

func (s *sieve) sift(event watch.Event) watch.Event {
	object, isObject := event.Object.(client.Object)
	switch {
	case !isObject:
	case event.Type == watch.Bookmark:
		if object.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true" {
			s.tap.Complete()
		}
	default:
		if s.tap.See(object, event.Type == watch.Deleted); !s.keep(object) {
			event.Type = watch.Deleted
		}
	}
	return event
}

// stopper waits for its watch to end, so that no late event reaches the tap after the next list has begun.
type stopper struct {
	*watch.ProxyWatcher
	ended <-chan struct{}
}

func (s stopper) Stop() {
	s.ProxyWatcher.Stop()
	<-s.ended
}

type noTap struct{}

func (noTap) Restart()                {}
func (noTap) Complete()               {}
func (noTap) See(client.Object, bool) {}
