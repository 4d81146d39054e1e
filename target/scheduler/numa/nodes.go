package numa

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/internal/optional"
)

const (
	byNode = "nodeName"
	// wakeInterval bounds how often the pods that were turned away are tried, as a large cluster has many reports a second.
	wakeInterval = 500 * time.Millisecond
)

// Nodes is what the plugin knows, shared by all profiles.
type Nodes struct {
	reports *optional.Cache[Report]
	pods    cache.SharedIndexInformer
	// reopened is called when a node that has turned a pod away may have room.
	reopened func()

	mu    sync.RWMutex
	nodes map[string]*node
	// turnedAway are the pods to wake, and outdated says that it is time.
	turnedAway map[types.UID]func(klog.Logger)
	outdated   bool
}

// node is what is known of a node from one report until the next.
type node struct {
	receipt
	cached atomic.Pointer[verdicts]
	// left is set when a pod has left, and refused when one has been turned away.
	left, refused atomic.Bool
}

// NewNodes returns the plugin's state. The informer must not have been started.
func NewNodes(reports *optional.Cache[Report], pods cache.SharedIndexInformer, reopened func()) (*Nodes, error) {
	n := &Nodes{reports: reports, pods: pods, reopened: reopened, nodes: map[string]*node{}, turnedAway: map[types.UID]func(klog.Logger){}}
	reports.Observe(n.reportChanged)
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: n.podGone})
	return n, errors.Join(err, pods.AddIndexers(cache.Indexers{byNode: func(obj any) ([]string, error) {
		return []string{obj.(*corev1.Pod).Spec.NodeName}, nil
	}}))
}

func (n *Nodes) get(name string) *node {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.nodes[name]
}

func (n *Nodes) reportChanged(before, after *Report) {
	n.mu.Lock()
	defer n.mu.Unlock()
	name := cmp.Or(after, before).node
	last := cmp.Or(n.nodes[name], &node{})
	delete(n.nodes, name)
	n.outdated = n.outdated || last.refused.Load()
	if after == nil || len(after.available) == 0 {
		return
	}
	// The only error is an index that does not exist.
	pods, _ := n.pods.GetIndexer().ByIndex(byNode, name)
	var bound []resident
	for _, obj := range pods {
		bound = after.appendResident(bound, obj.(*corev1.Pod))
	}
	n.nodes[name] = &node{receipt: last.next(after, bound, last.left.Load())}
}

func (r *Report) appendResident(residents []resident, pod *corev1.Pod) []resident {
	p := resident{uid: pod.UID, need: r.needOf(containersOf(pod))}
	if len(p.need) == 0 {
		return residents
	}
	if pod.Status.StartTime != nil {
		p.started = pod.Status.StartTime.Time
	}
	return append(residents, p)
}

func (n *Nodes) podGone(obj any) {
	if unknown, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = unknown.Obj
	}
	pod := obj.(*corev1.Pod)
	if on := n.get(pod.Spec.NodeName); on != nil && len(on.needOf(containersOf(pod))) > 0 {
		on.left.Store(true)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.turnedAway, pod.UID)
}

// turnAway has a pod woken by the node's next report.
func (n *Nodes) turnAway(handle fwk.Handle, pod *corev1.Pod, on *node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	on.refused.Store(true)
	n.outdated = n.outdated || n.nodes[on.node] != on
	n.turnedAway[pod.UID] = func(log klog.Logger) { handle.Activate(log, map[string]*corev1.Pod{string(pod.UID): pod}) }
}

// Start wakes pods until ctx ends.
func (n *Nodes) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		woken := n.takeTurnedAway()
		for _, wake := range woken {
			wake(klog.FromContext(ctx))
		}
		if woken != nil {
			n.reopened()
		}
	}, wakeInterval)
	return nil
}

// takeTurnedAway returns nil unless a node that has turned a pod away may have changed its mind.
func (n *Nodes) takeTurnedAway() (woken map[types.UID]func(klog.Logger)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, on := range n.nodes {
		if c := on.cached.Load(); c != nil && c.isDue() && on.refused.Swap(false) {
			n.outdated = true
		}
	}
	if n.outdated {
		woken, n.turnedAway, n.outdated = n.turnedAway, map[types.UID]func(klog.Logger){}, false
	}
	return woken
}
