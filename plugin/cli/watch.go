package cli

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
)

// watchPause lets one look at the queue serve a burst of changes.
const watchPause = 500 * time.Millisecond

// WatchQueue prints the queue, and then each item that changes, until ctx ends. As JSON or YAML, each item is a document.
func (c *Cluster) WatchQueue(ctx context.Context, t *Terminal, namespace string) error {
	b, err := c.backlogFor(ctx, namespace)
	if err != nil {
		return err
	}
	config := rest.CopyConfig(c.Config)
	config.Timeout = 0 // It would end each watch.
	watcher, err := client.NewWithWatch(config, client.Options{Scheme: c.Scheme(), Mapper: c.RESTMapper()})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	m := &mirror{client: watcher, namespace: b.namespace, changed: make(chan struct{}, 1), fail: stop}
	pods, summaries := m.follow(ctx, &corev1.Pod{}, &corev1.PodList{}, unbound), cache.NewStore(cache.MetaNamespaceKeyFunc)
	if b.namespace != "" && c.rightsIn(ctx, b.namespace)(watchStatus) {
		summaries = m.follow(ctx, &v1alpha1.FleetSummary{}, &v1alpha1.FleetSummaryList{}, "metadata.name="+v1alpha1.FleetSummaryName)
	}

	shown := &Queue{namespace: namespace}
	out := &stream{Terminal: t}
	for ctx.Err() == nil {
		b.pods, b.summary = nil, nil
		for _, object := range pods.List() {
			if pod := object.(*corev1.Pod); election.Elected(pod) {
				b.pods = append(b.pods, pod)
			}
		}
		for _, object := range summaries.List() {
			b.summary = object.(*v1alpha1.FleetSummary)
		}
		queue := b.queue(namespace)
		if err := out.show(queue, queue.changesSince(shown)); err != nil {
			return err
		}
		shown = queue
		select {
		case <-ctx.Done():
		case <-m.changed:
			time.Sleep(watchPause)
		}
	}
	if refusal := context.Cause(ctx); isRefusal(refusal) {
		return fmt.Errorf("watching the queue: %w", refusal)
	}
	return nil
}

// changesSince returns what has left the queue, and then what is new or different.
func (q *Queue) changesSince(earlier *Queue) (changes []Waiting) {
	before, now := map[unit]Waiting{}, map[unit]bool{}
	for _, w := range q.Items {
		now[w.unit] = true
	}
	for _, w := range earlier.Items {
		if before[w.unit] = w; !now[w.unit] {
			changes = append(changes, Waiting{Namespace: w.Namespace, Name: w.Name, Group: w.Group, Owner: w.Owner, Priority: w.Priority, Created: w.Created, Awaits: left})
		}
	}
	for _, w := range q.Items {
		if old, known := before[w.unit]; !known || !old.looksLike(w) {
			changes = append(changes, w)
		}
	}
	return changes
}

// looksLike leaves out the length of the line, or each new pod would have all before it printed again.
func (w *Waiting) looksLike(other Waiting) bool {
	place := func(line *Line) Line {
		if line == nil {
			return Line{}
		}
		return Line{Position: line.Position, OthersAhead: line.OthersAhead}
	}
	return w.Pods == other.Pods && w.reason() == other.reason() && w.Message == other.Message && place(w.Line) == place(other.Line) &&
		equality.Semantic.DeepEqual(w.Requests, other.Requests)
}

// stream prints a table whose rows come over time.
type stream struct {
	*Terminal
	// widths are those of the columns so far, or nil before the header.
	widths []int
}

func (s *stream) show(queue *Queue, items []Waiting) error {
	if s.encodes() {
		for _, item := range items {
			if s.Format == "yaml" {
				s.printf("---")
			}
			if err := s.encode(item); err != nil {
				return err
			}
		}
		return nil
	}
	rows := queue.rows(s.Terminal, items)
	if s.widths == nil && len(rows) > 0 {
		rows = append([][]cell{queue.header(s.Terminal)}, rows...)
	}
	s.widths = s.continueTable(s.widths, rows)
	return nil
}

// mirror keeps copies of objects current, through broken connections too.
type mirror struct {
	client    client.WithWatch
	namespace string
	// changed has a value once any object has.
	changed chan struct{}
	// fail gets an error that trying again will not mend.
	fail func(error)
}

// follow returns once the store is filled, or ctx has ended.
func (m *mirror) follow(ctx context.Context, kind client.Object, emptyList client.ObjectList, fields string) cache.Store {
	choose := func(options metav1.ListOptions) *client.ListOptions {
		options.FieldSelector = fields
		return &client.ListOptions{Namespace: m.namespace, Limit: options.Limit, Continue: options.Continue, Raw: &options}
	}
	vet := func(err error) error {
		if isRefusal(err) {
			m.fail(err)
		}
		return err
	}
	note := func(any) {
		select {
		case m.changed <- struct{}{}:
		default:
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: kind,
		Handler:    cache.ResourceEventHandlerFuncs{AddFunc: note, DeleteFunc: note, UpdateFunc: func(_, object any) { note(object) }},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				list := emptyList.DeepCopyObject().(client.ObjectList)
				return list, vet(m.client.List(ctx, list, choose(options)))
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				changes, err := m.client.Watch(ctx, emptyList, choose(options))
				return changes, vet(err)
			},
		},
	})
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return store
}

func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
}
