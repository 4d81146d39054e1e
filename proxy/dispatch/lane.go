package dispatch

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/follow"
	"outrigger.dev/outrigger/proxy/follow/volume"
	"outrigger.dev/outrigger/proxy/protocol"
)

// laneWorkers bounds the concurrent requests to one target. One namespace gets 8.
const laneWorkers = 12

// lane is the work for one target during one session. A nil lane, for a target
// that is out of contact, ignores what it is told: the next session starts afresh.
type lane struct {
	session *fleet.Session
	outpost *follow.Outpost
	volumes *volume.Remote
	queue   *worker.Queue[cache.ObjectName]
	workers sync.WaitGroup

	mu    sync.Mutex
	pace  pace
	timer *time.Timer
	// held are the pods whose offer waits for the target to answer others.
	held []cache.ObjectName
	// stopsDelayedAt is when a stop first had to wait for candidates, or zero.
	stopsDelayedAt time.Time
}

// Open implements fleet.SessionHandler.
func (d *Dispatcher) Open(ctx context.Context, session *fleet.Session) (cache.ResourceEventHandler, func(), error) {
	outpost, err := d.Follower.Open(ctx, session, func(pod *corev1.Pod) {
		if claim := protocol.ClaimOf(pod); claim != nil && claim.Node == session.Node {
			d.State.Recall(pod, claim.Chaperon)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	volumes, err := d.Volumes.Open(session)
	if err != nil {
		return nil, nil, err
	}
	l := &lane{session: session, outpost: outpost, volumes: volumes, queue: d.newQueue("", laneWorkers)}
	// With a context that has ended, each of these only frees its queue.
	whenLeading := func(work func()) {
		l.workers.Go(func() {
			select {
			case <-d.started:
			case <-ctx.Done():
			}
			work()
		})
	}
	whenLeading(func() {
		for _, namespace := range d.State.NamespacesWithChaperons(session.Node) {
			outpost.Survey(namespace)
		}
		outpost.Run(ctx)
	})
	whenLeading(func() { volumes.Run(ctx) })
	l.timer = time.AfterFunc(time.Hour, l.checkStall)
	d.mu.Lock()
	d.lanes[session.Node] = l
	d.mu.Unlock()

	receiver := cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(obj any, fromEarlierSession bool) {
			chaperon := obj.(*v1alpha1.PodChaperon)
			if d.chaperonSeen(l, nil, chaperon); fromEarlierSession && d.leads() {
				outpost.Survey(chaperon.Namespace)
			}
		},
		UpdateFunc: func(before, after any) {
			d.chaperonSeen(l, before.(*v1alpha1.PodChaperon), after.(*v1alpha1.PodChaperon))
		},
		DeleteFunc: func(obj any) {
			if unknown, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = unknown.Obj
			}
			d.chaperonSeen(l, obj.(*v1alpha1.PodChaperon), nil)
		},
	}
	return receiver, func() {
		d.revisit(session.Node)
		whenLeading(func() {
			l.queue.Run(ctx, laneWorkers, func(ctx context.Context, name cache.ObjectName) error { return d.syncTarget(ctx, l, name) })
		})
	}, nil
}

// Close implements fleet.SessionHandler.
func (d *Dispatcher) Close(session *fleet.Session) {
	d.mu.Lock()
	l := d.lanes[session.Node]
	delete(d.lanes, session.Node)
	d.mu.Unlock()
	l.queue.ShutDown()
	l.workers.Wait()
	l.timer.Stop()
	d.State.SessionEnded(session.Node)
}

func (l *lane) add(name cache.ObjectName) {
	if l != nil {
		l.queue.Add(name)
	}
}

// admit reports whether an offer may be sent now. If not, its pod is queued
// again when one may.
func (l *lane) admit(pod cache.ObjectName, chaperon string, size int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A retry must not stall the target again. Its next sign of life would bring the next retry at once.
	if _, again := l.pace.unanswered[chaperon]; again {
		return true
	}
	if !l.pace.send(chaperon, sentOffer{namespace: pod.Namespace, size: size, at: time.Now()}) {
		if !slices.Contains(l.held, pod) {
			l.held = append(l.held, pod)
		}
		return false
	}
	l.rearm()
	return true
}

// progressed notes that an offer is a step further, and reports whether it is still awaited.
func (l *lane) progressed(chaperon string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.rearm()
	return l.pace.progress(chaperon, time.Now())
}

// answered notes that the target has spoken of a chaperon.
func (l *lane) answered(chaperon string) {
	l.mu.Lock()
	offer := l.pace.unanswered[chaperon]
	awaited := l.pace.answer(chaperon, time.Now())
	l.makeWay(offer.namespace)
	l.mu.Unlock()
	if awaited {
		l.session.SetStalled(false)
	}
}

// abandoned notes that no answer is expected any more, and reports whether one was.
func (l *lane) abandoned(chaperon string) bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	offer, awaited := l.pace.unanswered[chaperon]
	l.pace.abandon(chaperon, time.Now())
	l.makeWay(offer.namespace)
	return awaited
}

// makeWay queues held pods once half the window is free. Some of them may have
// gone elsewhere, so the last answer must not leave any behind. The namespace whose
// offer has ended, if any, need not wait for that to use its reserve.
func (l *lane) makeWay(namespace string) {
	if namespace != "" && l.pace.unansweredIn(namespace) < reserve {
		if i := slices.IndexFunc(l.held, func(pod cache.ObjectName) bool { return pod.Namespace == namespace }); i >= 0 {
			l.queue.Add(l.held[i])
			l.held = slices.Delete(l.held, i, i+1)
		}
	}
	count := 0
	switch outstanding := len(l.pace.unanswered); {
	case outstanding == 0:
		count = len(l.held)
	case outstanding <= maxUnanswered/2:
		count = min(len(l.held), maxUnanswered/2)
	}
	for _, pod := range l.held[:count] {
		l.queue.Add(pod)
	}
	l.held = l.held[count:]
	l.rearm()
}

func (l *lane) rearm() {
	if at, ok := l.pace.stallsAt(); ok {
		l.timer.Reset(time.Until(at))
	} else {
		l.timer.Stop()
	}
}

func (l *lane) checkStall() {
	l.mu.Lock()
	at, ok := l.pace.stallsAt()
	l.mu.Unlock()
	if ok && !time.Now().Before(at) {
		l.session.SetStalled(true)
	}
}
