package fleet

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

// These are as Cluster Autoscaler 1.36.1 was seen to behave, with one node group.
const (
	scanInterval, minPodAge  = 10, 30 * time.Second
	failureTime, arrivalTime = 10 * time.Second, 2 * time.Minute
	firstBackoff, maxBackoff = 5 * time.Minute, 30 * time.Minute
	// It gives an order up after provisionTime, and removes a node that has been idle for unneededTime.
	provisionTime, unneededTime = 15 * time.Minute, 10 * time.Minute
	// repeatPause is the least time between two events of one reason on a pod.
	repeatPause = 5 * time.Minute
)

// cloud is a target's autoscaler, and what it buys from. With a max of 0 there is neither.
type cloud struct {
	max int
	// outOfStock fails each order, and neverDelivers leaves each open.
	outOfStock, neverDelivers bool
	// arrival is how long a node takes.
	arrival time.Duration
	// market is nil unless the stock comes and goes, and idle nodes are removed.
	market *market

	orders []order
	// steps are the sizes of the orders that were delivered.
	steps     []int
	failures  int
	backedOff time.Time
	// told holds when each pod last got an event of each reason.
	told map[telling]time.Time
}

type telling struct {
	pod    types.UID
	reason string
}

type order struct {
	nodes  int
	placed time.Time
	fails  bool
}

func (t *target) autoscale() {
	c := &t.cloud
	if c.max == 0 || len(c.orders)+len(t.unbound) == 0 || time.Now().Unix()%scanInterval != 0 {
		return
	}
	c.orders = slices.DeleteFunc(c.orders, t.settleOrder)
	free := slices.Clone(t.free)
	for _, o := range c.orders {
		free = append(free, slices.Repeat([]int64{t.gpusEach}, o.nodes)...)
	}
	size := len(free)

	// It takes the pods in another order each time, so it names other pods as the surplus.
	pods := slices.Clone(t.unbound)
	t.w.rand.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	var served []*corev1.Pod
	for _, p := range pods {
		wants := gpusOf(p)
		if latest, exists := apiserver.Get(t.Cluster, p); !exists || podstatus.Condition(&latest.Status, corev1.PodScheduled) == nil || time.Since(p.CreationTimestamp.Time) < minPodAge {
			continue
		}
		switch node := take(free, wants); {
		case node >= size:
			served = append(served, p)
		case node >= 0:
		case wants > t.gpusEach:
			t.tell(p, "NotTriggerScaleUp", "pod didn't trigger scale-up: 1 Insufficient nvidia.com/gpu")
		case len(free)-t.lost >= c.max:
			t.tell(p, "NotTriggerScaleUp", "pod didn't trigger scale-up: 1 max node group size reached")
		case time.Now().Before(c.backedOff):
			t.tell(p, "NotTriggerScaleUp", "pod didn't trigger scale-up: 1 in backoff after failed scale-up")
		default:
			free, served = append(free, t.gpusEach-wants), append(served, p)
		}
	}
	if len(free) > size {
		c.orders = append(c.orders, order{len(free) - size, time.Now(), c.outOfStock})
		t.noteStatus("ScaledUpGroup", fmt.Sprintf("Scale-up: setting group gpu size to %d instead of %d (max: %d)", len(free), size, c.max))
		for _, p := range served {
			t.tell(p, "TriggeredScaleUp", fmt.Sprintf("pod triggered scale-up: [{gpu %d->%d (max: %d)}]", size, len(free), c.max))
		}
	}
}

// settleOrder reports whether an order has come to its end.
func (t *target) settleOrder(o order) bool {
	switch c, age := &t.cloud, time.Since(o.placed); {
	case c.market.holdsUp(o, c.arrival) && age >= provisionTime:
		c.backOff()
		t.noteStatus("ScaleUpTimedOut", fmt.Sprintf("Nodes added to group gpu failed to register within %s", age))
	case c.market.holdsUp(o, c.arrival):
		return false
	case (o.fails || c.market != nil && c.outOfStock) && age >= failureTime:
		c.backOff()
		t.noteStatus("ScaleUpFailed", fmt.Sprintf("Failed adding %d nodes to group gpu due to OutOfResource.RESOURCE_POOL_EXHAUSTED", o.nodes))
	case age >= c.arrival && !c.neverDelivers:
		c.steps, c.failures = append(c.steps, o.nodes), 0
		t.addNodes(o.nodes)
		t.schedule()
	default:
		return false
	}
	return true
}

func (c *cloud) backOff() {
	c.backedOff, c.failures = time.Now().Add(placement.Doubled(firstBackoff, c.failures, maxBackoff)), c.failures+1
}

func (t *target) tell(pod *corev1.Pod, reason, message string) {
	if about := (telling{pod.UID, reason}); time.Since(t.cloud.told[about]) >= repeatPause {
		t.cloud.told[about] = time.Now()
		t.record(referTo(pod), names.ClusterAutoscaler, reason, message)
	}
}

func (t *target) noteStatus(reason, message string) {
	t.record(corev1.ObjectReference{Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler-status"}, names.ClusterAutoscaler, reason, message)
}

// showLimit sets the node group's limit, and writes the status ConfigMap that has it.
func (t *target) showLimit(nodes int) {
	t.cloud.max = nodes
	apiserver.Create(t.Cluster, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler-status"},
		Data:       map[string]string{"status": fmt.Sprintf("nodeGroups: [{name: gpu, health: {maxSize: %d}}]", nodes)},
	})
}
