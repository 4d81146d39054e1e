// Package dispatch carries out the protocol for the source. It alone binds proxy
// pods, and writes their conditions and their chaperons: the scheduler tells it what it wants,
// in memory, and reads back how things stand.
//
// Writes to the source have one queue, and each target has its own, so that a
// target that hangs holds up nothing else.
package dispatch

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	nodelisters "k8s.io/client-go/listers/node/v1"
	schedulinglisters "k8s.io/client-go/listers/scheduling/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"

	"outrigger.dev/outrigger/internal/echo"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/follow"
	"outrigger.dev/outrigger/proxy/ledger"
	"outrigger.dev/outrigger/proxy/metrics"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/podwrite"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/volume"
)

// sourceWorkers bounds the concurrent writes to proxy pods.
const sourceWorkers = 16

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
	// Ledger is kept current by the dispatcher.
	Ledger *ledger.Ledger
	// Pods holds every proxy pod, finished ones too.
	Pods cache.SharedIndexInformer
	// Declared reports whether a Target exists for a virtual node, even one that
	// the fleet has yet to hear of.
	Declared func(node string) bool
	// ClusterName is how this source appears on its chaperons.
	ClusterName string
	// DrainTimeout is how long a deleted Target waits for its pods to end.
	DrainTimeout time.Duration
}

// Listener hears what the scheduler needs to know. It must not block, or call
// the Dispatcher.
type Listener interface {
	// Declined and Bound give a target's verdict, before the pod's standing shows it.
	Declined(pod *corev1.Pod, place placement.Place, reason, message string)
	Bound(pod *corev1.Pod, place placement.Place)
	// Changed says that a pending pod's standing may be different.
	Changed(pod *corev1.Pod)
}

// Dispatcher runs the protocol for all proxy pods.
type Dispatcher struct {
	Options
	listener        Listener
	writer          podwrite.Writer
	pods            corelisters.PodLister
	nodes           corelisters.NodeLister
	namespaces      corelisters.NamespaceLister
	priorityClasses schedulinglisters.PriorityClassLister
	runtimeClasses  nodelisters.RuntimeClassLister
	queue           *worker.Queue[cache.ObjectName]
	echo            echo.Tracker
	// podsSeen is done once the ledger has every pod.
	podsSeen cache.DoneChecker

	mu      sync.Mutex
	files   map[cache.ObjectName]*file
	lanes   map[string]*lane
	attempt uint64
}

// file is all that is known under one pod name, beyond the pod itself.
type file struct {
	// chaperons is replaced, never edited, so that views can share it.
	chaperons []protocol.Chaperon
	// changed, if not nil, is closed at the next change.
	changed chan struct{}

	// The rest is about the pod with this UID.
	uid               types.UID
	offer             *protocol.Offer
	explanation       string
	cleared, recalled string
	vanished          types.UID
}

// New returns a Dispatcher that handles the fleet's sessions. It needs a
// Listener before it starts.
func New(options Options) (*Dispatcher, error) {
	core := options.Informers.Core().V1()
	d := &Dispatcher{
		Options:         options,
		writer:          podwrite.Writer{Client: options.Client},
		pods:            corelisters.NewPodLister(options.Pods.GetIndexer()),
		nodes:           core.Nodes().Lister(),
		namespaces:      core.Namespaces().Lister(),
		priorityClasses: options.Informers.Scheduling().V1().PriorityClasses().Lister(),
		runtimeClasses:  options.Informers.Node().V1().RuntimeClasses().Lister(),
		queue:           worker.NewQueue[cache.ObjectName]("proxy pods"),
		echo:            echo.NewTracker(),
		files:           map[cache.ObjectName]*file{},
		lanes:           map[string]*lane{},
		// No two leaders count through the same attempts, so none reuses a name.
		attempt: uint64(time.Now().UnixNano()),
	}
	options.Fleet.Handle(d)
	options.Fleet.Observe(d.targetChanged)
	return d, d.watch(core.Nodes().Informer())
}

// SetListener names the scheduler.
func (d *Dispatcher) SetListener(listener Listener) {
	d.listener = listener
}

// WaitForLedger reports true once the ledger has every pod, or false when ctx ends.
func (d *Dispatcher) WaitForLedger(ctx context.Context) bool {
	return cache.WaitFor(ctx, "", d.podsSeen)
}

// Start writes to proxy pods until ctx ends.
func (d *Dispatcher) Start(ctx context.Context) error {
	metrics.Lead(d.countWaiting)
	d.queue.Run(ctx, sourceWorkers, d.syncPod)
	return nil
}

// view returns one consistent look at a pod name.
func (d *Dispatcher) view(name cache.ObjectName) protocol.View {
	d.mu.Lock()
	v := d.viewLocked(name)
	d.mu.Unlock()
	v.Home = d.homeOf(v.Pod, v.Now)
	return v
}

// viewLocked reads the pod under the same lock as the offer. An offer that was
// replaced can then no longer be claimed on a later version of the pod.
func (d *Dispatcher) viewLocked(name cache.ObjectName) protocol.View {
	v := protocol.View{Pod: d.pod(name), Now: time.Now()}
	if f := d.files[name]; f != nil {
		v.Chaperons = f.chaperons
		if v.Pod != nil && v.Pod.UID == f.uid {
			v.Offer, v.Explanation, v.Vanished = f.offer, f.explanation, f.vanished
			v.Cleared, v.Recalled = f.cleared, f.recalled
		}
	}
	return v
}

func (d *Dispatcher) pod(name cache.ObjectName) *corev1.Pod {
	// A lister's only error is "not found".
	pod, _ := d.pods.Pods(name.Namespace).Get(name.Name)
	return pod
}

// edit changes a file, which is about the current pod of that name, if any, and
// wakes all who may have to act.
func (d *Dispatcher) edit(name cache.ObjectName, change func(f *file, pod *corev1.Pod)) {
	d.mu.Lock()
	pod := d.pod(name)
	f := d.files[name]
	if f == nil {
		f = &file{}
	}
	previous := f.offer
	f.follow(pod)
	change(f, pod)
	if !protocol.Pending(pod) {
		f.offer, f.explanation = nil, ""
	}
	if previous != nil && (f.offer == nil || f.offer.Chaperon != previous.Chaperon) {
		if d.lanes[previous.Node].abandoned(previous.Chaperon) && pod != nil {
			offerEnded(protocol.View{Pod: pod, Offer: previous, Now: time.Now()}, previous.Node, previous.Chaperon, metrics.OutcomeUnanswered)
		}
	}

	if f.changed != nil {
		close(f.changed)
		f.changed = nil
	}
	if len(f.chaperons) == 0 && f.offer == nil && f.explanation == "" && f.vanished == "" {
		delete(d.files, name)
	} else {
		d.files[name] = f
	}
	claim := protocol.ClaimOf(pod)
	d.Ledger.Set(name, entryOf(pod, claim, f.offer))
	d.enqueueLocked(name, f, pod, claim)
	d.mu.Unlock()
}

// entryOf returns nil for a pod that neither has a place nor wants one.
func entryOf(pod *corev1.Pod, claim *protocol.Claim, offer *protocol.Offer) *ledger.Entry {
	if claim == nil && !protocol.Pending(pod) || podstatus.Terminal(&pod.Status) {
		return nil
	}
	entry := &ledger.Entry{Pod: pod}
	if claim != nil {
		entry.Claim = claim.Place
	}
	if offer != nil {
		entry.Offer = offer.Place
	}
	return entry
}

// follow forgets what was about an earlier pod.
func (f *file) follow(pod *corev1.Pod) {
	var uid types.UID
	if pod != nil {
		uid = pod.UID
	}
	if f.uid != uid {
		*f = file{chaperons: f.chaperons, changed: f.changed, uid: uid}
	}
}

func (d *Dispatcher) enqueueLocked(name cache.ObjectName, f *file, pod *corev1.Pod, claim *protocol.Claim) {
	if pod != nil {
		d.queue.Add(name)
	}
	for _, chaperon := range f.chaperons {
		d.lanes[chaperon.Node].add(name)
	}
	if f.offer != nil {
		d.lanes[f.offer.Node].add(name)
	}
	if claim != nil {
		d.lanes[claim.Node].add(name)
	}
}

// announce is edit for a change that the scheduler did not make itself.
func (d *Dispatcher) announce(name cache.ObjectName, change func(f *file, pod *corev1.Pod)) {
	d.edit(name, change)
	if pod := d.pod(name); protocol.Pending(pod) {
		d.listener.Changed(pod)
	}
}

func unchanged(*file, *corev1.Pod) {}
