package worker

import (
	"slices"
	"sync"

	"k8s.io/client-go/util/workqueue"
)

// bytesPerWorker is the size of a pod that counts as one more worker. Encoding and decoding a large one
// takes much CPU time, here and in API servers, so a namespace gets few of them done at once.
const bytesPerWorker = 16 << 10

// Sharing says how namespaces share the workers of a queue.
type Sharing[K comparable] struct {
	// Workers is how many there are. A namespace gets another while it has less than twice as many as
	// are free. So one alone gets two thirds, and several that are stuck still leave some.
	Workers int
	// Namespace returns that of a key.
	Namespace func(K) string
	// Size returns the bytes of the object that a key stands for. It must not use the queue.
	Size func(K) int
}

// NewFairQueue returns a queue in which namespaces take turns, and none can take all workers.
func NewFairQueue[K comparable](name string, sharing Sharing[K]) *Queue[K] {
	order := &turns[K]{Sharing: sharing, waiting: map[string][]K{}, load: map[string]int{}, running: map[K]int{}}
	keys := fair[K]{workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[K]{Name: name, Queue: order}), order, sync.NewCond(&sync.Mutex{})}
	return &Queue[K]{workqueue.NewTypedRateLimitingQueueWithConfig(Backoff[K](), workqueue.TypedRateLimitingQueueConfig[K]{
		DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[K]{Name: name, Queue: keys}),
	})}
}

// fair tells the order when a key is done, and has the workers wait here. Upstream's queue wakes one only
// for a new key, while the end of one key can let many others go.
type fair[K comparable] struct {
	workqueue.TypedInterface[K]
	order *turns[K]
	ready *sync.Cond
}

func (f fair[K]) Get() (key K, shutDown bool) {
	f.ready.L.Lock()
	defer f.ready.L.Unlock()
	for f.order.Len() == 0 && !f.ShuttingDown() {
		f.ready.Wait()
	}
	if key, shutDown = f.TypedInterface.Get(); shutDown || f.order.Len() > 0 {
		f.ready.Signal()
	}
	return key, shutDown
}

func (f fair[K]) Add(key K) {
	f.TypedInterface.Add(key)
	f.wake()
}

func (f fair[K]) Done(key K) {
	f.order.done(key)
	f.TypedInterface.Done(key)
	f.wake()
}

func (f fair[K]) ShutDown() {
	f.TypedInterface.ShutDown()
	f.wake()
}

// wake wakes one worker, which wakes the next if there is more to do.
func (f fair[K]) wake() {
	f.ready.L.Lock()
	defer f.ready.L.Unlock()
	f.ready.Signal()
}

// turns is the storage of a workqueue. It hides the keys of a namespace that has its share of the workers.
type turns[K comparable] struct {
	Sharing[K]

	mu sync.Mutex
	// line holds the namespaces that have keys waiting.
	line    []string
	waiting map[string][]K
	// running holds how many workers each key counts as, and load their sum for each namespace.
	running map[K]int
	load    map[string]int
}

func (t *turns[K]) Touch(K) {}

func (t *turns[K]) Push(key K) {
	t.mu.Lock()
	defer t.mu.Unlock()
	namespace := t.Namespace(key)
	if len(t.waiting[namespace]) == 0 {
		t.line = append(t.line, namespace)
	}
	t.waiting[namespace] = append(t.waiting[namespace], key)
}

// Len is zero unless a key may be handed out now.
func (t *turns[K]) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.line) == 0 {
		return 0
	}
	namespace := t.line[t.next()]
	if t.load[namespace] >= 2*(t.Workers-len(t.running)) {
		return 0
	}
	return len(t.waiting[namespace])
}

func (t *turns[K]) Pop() K {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := t.next()
	namespace := t.line[i]
	key, rest := t.waiting[namespace][0], t.waiting[namespace][1:]
	if t.line = slices.Delete(t.line, i, i+1); len(rest) > 0 {
		t.line, t.waiting[namespace] = append(t.line, namespace), rest
	} else {
		delete(t.waiting, namespace)
	}
	t.running[key] = 1 + t.Size(key)/bytesPerWorker
	t.load[namespace] += t.running[key]
	return key
}

// next returns the place in line of the first namespace with the least load.
func (t *turns[K]) next() (best int) {
	for i, namespace := range t.line {
		if t.load[namespace] == 0 {
			return i
		}
		if t.load[namespace] < t.load[t.line[best]] {
			best = i
		}
	}
	return best
}

func (t *turns[K]) done(key K) {
	t.mu.Lock()
	defer t.mu.Unlock()
	namespace := t.Namespace(key)
	if t.load[namespace] -= t.running[key]; t.load[namespace] == 0 {
		delete(t.load, namespace)
	}
	delete(t.running, key)
}
