// Package dispatch carries out the protocol for the source. It alone binds proxy
// pods, and writes their conditions and their chaperons. It takes its cue from each change of
// the state, and reports there what it sees.
//
// Writes to the source have one queue, and each target has its own, so that a
// target that hangs holds up nothing else.
package dispatch

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	nodelisters "k8s.io/client-go/listers/node/v1"
	schedulinglisters "k8s.io/client-go/listers/scheduling/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"

	"outrigger.dev/outrigger/internal/echo"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/proxy/dispatch/podwrite"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/follow"
	"outrigger.dev/outrigger/proxy/follow/volume"
	"outrigger.dev/outrigger/proxy/metrics"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/state"
	"outrigger.dev/outrigger/proxy/state/podcache"
)

const (
	// sourceWorkers bounds the concurrent writes to proxy pods. One namespace gets 16.
	sourceWorkers = 24
	// A new leader looks at resumeBatch pods in each resumePause.
	resumeBatch, resumePause = 16, 2 * time.Millisecond
)

// Options configure a Dispatcher.
type Options struct {
	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory
	Recorder  events.EventRecorder
	// KubeletRecorder passes on a kubelet's events under its name, by which tools select them.
	KubeletRecorder events.EventRecorder
	Fleet           *fleet.Fleet
	Follower        *follow.Follower
	Volumes         *volume.Keeper
	State           *state.State
	Pods            *podcache.Cache
	// Declared reports whether a Target exists for a virtual node, even one that
	// the fleet has yet to hear of.
	Declared func(node string) bool
	// Forbids returns the cap that a pod would exceed in its place, if it had its own resources and not those of asRunning.
	Forbids func(pod, asRunning *corev1.Pod, place placement.Place) reason.Reason
	// ClusterName is how this source appears on its chaperons.
	ClusterName string
	// DrainTimeout is how long a deleted Target waits for its pods to end.
	DrainTimeout time.Duration
}

// Dispatcher runs the protocol for all proxy pods.
type Dispatcher struct {
	Options
	writer          podwrite.Writer
	pods            corelisters.PodLister
	nodes           corelisters.NodeLister
	namespaces      corelisters.NamespaceLister
	priorityClasses schedulinglisters.PriorityClassLister
	runtimeClasses  nodelisters.RuntimeClassLister
	queue           *worker.Queue[cache.ObjectName]
	echo            echo.Tracker
	notices         *notices
	evicting        *semaphore.Weighted
	// podsSeen is done once the state has every pod.
	podsSeen cache.DoneChecker
	// started is closed when this replica leads. Until then, facts only enter the state.
	started chan struct{}

	mu    sync.RWMutex
	lanes map[string]*lane
}

// New returns a Dispatcher that handles the fleet's sessions.
func New(options Options) (*Dispatcher, error) {
	core := options.Informers.Core().V1()
	d := &Dispatcher{
		Options:         options,
		writer:          podwrite.Writer{Client: options.Client},
		pods:            corelisters.NewPodLister(options.Pods.Proxies.GetIndexer()),
		nodes:           core.Nodes().Lister(),
		namespaces:      core.Namespaces().Lister(),
		priorityClasses: options.Informers.Scheduling().V1().PriorityClasses().Lister(),
		runtimeClasses:  options.Informers.Node().V1().RuntimeClasses().Lister(),
		echo:            echo.NewTracker(),
		notices:         newNotices(),
		evicting:        semaphore.NewWeighted(1),
		started:         make(chan struct{}),
		lanes:           map[string]*lane{},
	}
	d.queue = d.newQueue("proxy pods", sourceWorkers)
	options.State.Observe(d.stateChanged)
	options.Fleet.Handle(d)
	options.Fleet.Observe(d.targetChanged)
	return d, d.watch(core.Nodes().Informer())
}

// WaitForPods reports true once the state has every pod, or false when ctx ends.
func (d *Dispatcher) WaitForPods(ctx context.Context) bool {
	return cache.WaitFor(ctx, "", d.podsSeen)
}

// Start writes to proxy pods until ctx ends.
func (d *Dispatcher) Start(ctx context.Context) error {
	metrics.Lead(d.listWaiting)
	close(d.started)
	go d.resume(ctx)
	go d.sendNotices(ctx)
	go d.meter(ctx)
	d.queue.Run(ctx, sourceWorkers, d.syncPod)
	return nil
}

func (d *Dispatcher) leads() bool {
	select {
	case <-d.started:
		return true
	default:
		return false
	}
}

// resume looks at every pod and chaperon once, as the last leader may have left a step undone. It goes in
// small batches, so that a new pod does not queue behind all that run.
func (d *Dispatcher) resume(ctx context.Context) {
	var pending, others []cache.ObjectName
	for _, pod := range d.Pods.ProxyPods() {
		if name := cache.MetaObjectToName(pod); protocol.Pending(pod) {
			pending = append(pending, name)
		} else {
			others = append(others, name)
		}
	}
	for batch := range slices.Chunk(slices.Concat(pending, d.State.Orphans(), others), resumeBatch) {
		for _, name := range batch {
			d.State.PodSeen(name)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(resumePause):
		}
	}
}

// view returns one consistent look at a pod name.
func (d *Dispatcher) view(name cache.ObjectName) protocol.View {
	v := d.State.View(name, time.Now())
	v.Home = d.homeOf(v.Pod, v.Now)
	return v
}

func (d *Dispatcher) pod(name cache.ObjectName) *corev1.Pod {
	// A lister's only error is "not found".
	pod, _ := d.pods.Pods(name.Namespace).Get(name.Name)
	return pod
}

// lane returns nil for a target that has no session.
func (d *Dispatcher) lane(node string) *lane {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.lanes[node]
}

// stateChanged queues a pod wherever there may be something to write for it.
func (d *Dispatcher) stateChanged(c *state.Change) {
	if !d.leads() {
		return
	}
	if offer := c.Abandoned; offer != nil && d.lane(offer.Node).abandoned(offer.Chaperon) && c.Pod != nil {
		offerEnded(protocol.View{Pod: c.Pod, Offer: offer, Now: time.Now()}, offer.Node, offer.Chaperon, metrics.OutcomeUnanswered)
	}
	if c.Pod != nil {
		d.queue.Add(c.Name)
	}
	for _, node := range c.Nodes {
		d.lane(node).add(c.Name)
	}
}
