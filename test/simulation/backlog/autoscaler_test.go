package backlog

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/target/autoscaler"
)

// These are as Cluster Autoscaler 1.36.1 was seen to behave, with one node group.
const (
	scanInterval, minPodAge  = 10, 30 * time.Second
	failureTime, arrivalTime = 10 * time.Second, 2 * time.Minute
	firstBackoff, maxBackoff = 5 * time.Minute, 30 * time.Minute
	// repeatPause is the least time between two events of one reason on a pod.
	repeatPause = 5 * time.Minute
)

// cloud is a target's autoscaler, and what it buys from. With a max of 0 there is neither.
type cloud struct {
	max        int
	outOfStock bool

	orders []order
	// steps are the sizes of the orders that were delivered.
	steps     []int
	failures  int
	backedOff time.Time
	status    autoscaler.Log
}

type order struct {
	nodes  int
	placed time.Time
	fails  bool
}

func (t *target) autoscale() {
	c := &t.cloud
	if c.max == 0 || t.now.Unix()%scanInterval != 0 {
		return
	}
	c.orders = slices.DeleteFunc(c.orders, t.settleOrder)
	free := slices.Clone(t.free)
	for _, o := range c.orders {
		free = append(free, slices.Repeat([]int64{gpusOnNode}, o.nodes)...)
	}
	size := len(free)

	// It takes the pods in another order each time, so it names other pods as the surplus.
	pods := slices.Clone(t.unbound)
	t.rand.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	var served []*remotePod
	for _, p := range pods {
		wants := gpusOf(p.pod)
		if t.now.Sub(p.pod.CreationTimestamp.Time) < minPodAge {
			continue
		}
		switch node := take(free, wants); {
		case node >= size:
			served = append(served, p)
		case node >= 0:
		case wants > gpusOnNode:
			t.tell(p, "NotTriggerScaleUp", "pod didn't trigger scale-up: 1 Insufficient nvidia.com/gpu")
		case len(free) >= c.max:
			t.tell(p, "NotTriggerScaleUp", "pod didn't trigger scale-up: 1 max node group size reached")
		case t.now.Before(c.backedOff):
			t.tell(p, "NotTriggerScaleUp", "pod didn't trigger scale-up: 1 in backoff after failed scale-up")
		default:
			free, served = append(free, gpusOnNode-wants), append(served, p)
		}
	}
	if len(free) > size {
		c.orders = append(c.orders, order{len(free) - size, t.now, c.outOfStock})
		t.noteStatus("ScaledUpGroup", fmt.Sprintf("Scale-up: setting group gpu size to %d instead of %d (max: %d)", len(free), size, c.max))
		for _, p := range served {
			t.tell(p, "TriggeredScaleUp", fmt.Sprintf("pod triggered scale-up: [{gpu %d->%d (max: %d)}]", size, len(free), c.max))
		}
	}
}

// settleOrder reports whether an order has come to its end.
func (t *target) settleOrder(o order) bool {
	switch c, age := &t.cloud, t.now.Sub(o.placed); {
	case o.fails && age >= failureTime:
		c.backedOff, c.failures = t.now.Add(placement.Doubled(firstBackoff, c.failures, maxBackoff)), c.failures+1
		t.noteStatus("ScaleUpFailed", fmt.Sprintf("Failed adding %d nodes to group gpu due to OutOfResource.RESOURCE_POOL_EXHAUSTED", o.nodes))
	case age >= arrivalTime:
		c.steps, c.failures = append(c.steps, o.nodes), 0
		t.addNodes(o.nodes)
		t.schedule()
	default:
		return false
	}
	return true
}

func (t *target) event(kind, reason, message string) *corev1.Event {
	t.writes++
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: strconv.Itoa(t.writes)}, InvolvedObject: corev1.ObjectReference{Kind: kind},
		Source: corev1.EventSource{Component: names.ClusterAutoscaler}, Reason: reason, Message: message, LastTimestamp: metav1.NewTime(t.now),
	}
}

// tell updates an event that the pod has had before, as a recorder does.
func (t *target) tell(p *remotePod, reason, message string) {
	if slices.ContainsFunc(p.events, func(e *corev1.Event) bool { return e.Reason == reason && t.now.Sub(e.LastTimestamp.Time) < repeatPause }) {
		return
	}
	p.events = append(slices.DeleteFunc(p.events, func(e *corev1.Event) bool { return e.Message == message }), t.event("Pod", reason, message))
	t.wakeAgent(p)
}

func (t *target) noteStatus(reason, message string) {
	t.cloud.status.Add(t.event("ConfigMap", reason, message))
	for _, p := range t.unbound {
		t.wakeAgent(p)
	}
}
