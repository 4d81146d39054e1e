package fleet

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/apiclient"
	"outrigger.dev/outrigger/internal/sizes"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// limits bound what a target may send.
type limits struct {
	// kept is the bytes of its objects, as JSON, that a session may hold.
	kept int64
	// values is the fields and items of one answer.
	values int
	// rate is the bytes a second that are read, after as many as may be kept. Zero is no limit.
	rate int
}

var (
	// A tenant can write a Target, and run the server that it names.
	targetLimits = limits{kept: 64 << 20, values: 250_000, rate: 8 << 20}
	// A ClusterTarget serves all tenants, so its limits are only for a faulty server. It has
	// room for Kubernetes' 150,000 pods, and for any one object that etcd stores.
	clusterTargetLimits = limits{kept: 1 << 30, values: 1_000_000}
)

// objectOverhead is about what a cache takes for an empty object.
const objectOverhead = 1 << 10

func (m *Member) limits() limits {
	if m.Namespace == "" {
		return clusterTargetLimits
	}
	return targetLimits
}

func (l limits) transport(next http.RoundTripper, watchFailed func(error)) http.RoundTripper {
	limit := &apiclient.Limit{Next: next, MaxValues: l.values, WatchFailed: watchFailed}
	if l.rate > 0 {
		limit.Rate = flowcontrol.NewTokenBucketRateLimiter(float32(l.rate/apiclient.TokenBytes), int(l.kept/apiclient.TokenBytes))
	}
	return limit
}

// account is one informer's part of a session's budget.
type account struct {
	session  *Session
	lifetime context.Context
	trim     func(metav1.Object)

	mu    sync.Mutex
	sizes map[cache.ObjectName]int64
}

// Budgeted returns the source for an informer on the target that lasts until ctx ends. It trims each
// object, and ends the session when all such informers together hold more than their budget.
func (s *Session) Budgeted(ctx context.Context, source cache.ListerWatcher, trim func(metav1.Object)) cache.ListerWatcher {
	return s.newAccount(ctx, trim).charge(source)
}

// chaperons is Budgeted for a list that may be too long to read whole.
func (s *Session) chaperons(ctx context.Context) cache.ListerWatcher {
	namespace, selector, a := s.Member().Namespace, s.Labels.String(), s.newAccount(ctx, trim)
	source := a.charge(s.Client().Chaperons(namespace, selector))
	source.ListWithContextFunc = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		if options.LabelSelector = selector; options.Continue == "" {
			a.clear()
		}
		return s.Client().ListChaperons(ctx, namespace, options, func(chaperon *v1alpha1.PodChaperon) error { return a.keep(chaperon, listed) })
	}
	return source
}

func (s *Session) newAccount(ctx context.Context, trim func(metav1.Object)) *account {
	a := &account{session: s, lifetime: ctx, trim: trim, sizes: map[cache.ObjectName]int64{}}
	context.AfterFunc(ctx, a.clear)
	return a
}

func (a *account) charge(source cache.ListerWatcher) *cache.ListWatch {
	next := cache.ToListerWatcherWithContext(source)
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := next.ListWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			if options.Continue == "" {
				a.clear()
			}
			return list, meta.EachListItem(list, func(item runtime.Object) error { return a.keep(item, listed) })
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := next.WatchWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			if ptr.Deref(options.SendInitialEvents, false) {
				a.clear()
			}
			passed := make(chan watch.Event)
			watcher := watch.NewProxyWatcher(passed)
			go a.pass(events, passed, watcher.StopChan())
			return watcher, nil
		},
	}
}

// pass is not watch.Filter, which leaves a goroutine behind if it is stopped with an event in hand.
func (a *account) pass(from watch.Interface, to chan<- watch.Event, stopped <-chan struct{}) {
	defer close(to)
	defer from.Stop()
	for {
		select {
		case <-stopped:
			return
		case event, open := <-from.ResultChan():
			if !open || a.keep(event.Object, event.Type) != nil {
				return
			}
			select {
			case <-stopped:
				return
			case to <- event:
			}
		}
	}
}

// listed stands for an item of a list. It takes room even if another has its name.
const listed watch.EventType = "LISTED"

func (a *account) keep(obj runtime.Object, how watch.EventType) error {
	object, ok := obj.(metav1.Object)
	if !ok || how == watch.Bookmark {
		return nil
	}
	a.trim(object)
	name, size := cache.MetaObjectToName(object), int64(0)
	if how != watch.Deleted {
		size = objectOverhead + int64(sizes.Of(object))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.lifetime.Err(); err != nil {
		return err // Nothing would clear the account again.
	}
	before := a.sizes[name]
	if how == listed {
		size += before
	}
	if a.sizes[name] = size; size == 0 {
		delete(a.sizes, name)
	}
	if budget := a.session.Member().limits().kept; a.session.kept.Add(size-before) > budget {
		problem := &Problem{ReasonResponseTooLarge, fmt.Sprintf(
			"the cluster's chaperons and copies take more than %d MiB: delete the finished pods here and their PodChaperons there", budget>>20)}
		a.session.clients.fail(problem)
		return problem
	}
	return nil
}

func (a *account) clear() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, size := range a.sizes {
		a.session.kept.Add(-size)
	}
	clear(a.sizes)
}
