package fleet

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

// market is a zone that sells nodes of one GPU while it has stock, and takes them all back when it has none.
type market struct {
	inStock func() bool
	// silent says that an order which cannot be filled stays open, with no word of that.
	silent bool
	// share is the part of the time for which it has stock.
	price, share float64
	// stockedSince is zero while it has no stock.
	stockedSince time.Time
	// spent is what its nodes have cost, idle ones too.
	spent float64
}

func always() bool { return true }

// sell makes a target's cloud a market, and declares its pool and its price.
func (t *target) sell(m *market, arrival time.Duration) {
	t.gpusEach, t.cloud.market, t.cloud.arrival, t.cloud.max = 1, m, arrival, 1000
	apiserver.Edit(t.w.source.Cluster, t.declared, func(target *v1alpha1.ClusterTarget) {
		target.Spec.ScaleUp.Pools[0].Allocatable, target.Spec.Prices = gpus(1), pricesOf(m.price)
	})
}

// charge declares the price of each of a target's GPUs.
func (t *target) charge(price float64) {
	apiserver.Edit(t.w.source.Cluster, t.declared, func(target *v1alpha1.ClusterTarget) { target.Spec.Prices = pricesOf(price) })
}

func pricesOf(each float64) []v1alpha1.Price {
	return []v1alpha1.Price{{PerHour: corev1.ResourceList{gpu: resource.MustParse(fmt.Sprint(each))}}}
}

// holdsUp reports whether a silent market has yet to have had stock for as long as a node takes. The market may be nil.
func (m *market) holdsUp(o order, arrival time.Duration) bool {
	return m != nil && m.silent && (m.stockedSince.IsZero() || m.stockedSince.After(o.placed) && time.Since(m.stockedSince) < arrival)
}

func (t *target) followStock() {
	m := t.cloud.market
	if m == nil {
		return
	}
	inStock := m.inStock()
	if t.cloud.outOfStock = !inStock && !m.silent; !inStock {
		m.stockedSince = time.Time{}
	} else if m.stockedSince.IsZero() {
		m.stockedSince = time.Now()
	}
	if len(t.idleSince) == 0 {
		return
	}
	m.spent += float64(len(t.idleSince)) * m.price * time.Second.Hours()
	for _, node := range slices.Sorted(maps.Keys(t.idleSince)) {
		if t.free[node] < t.gpusEach {
			t.idleSince[node] = time.Now()
		}
		if !inStock || time.Since(t.idleSince[node]) >= unneededTime {
			t.shutDown(node)
		}
	}
}

// shutDown ends a node's pods as its kubelet does when the machine is shut down, and removes it.
func (t *target) shutDown(node int) {
	for _, d := range slices.Clone(t.running) {
		if d.node == node {
			t.end(d, corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Terminated", Conditions: []corev1.PodCondition{
				{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonTerminationByKubelet},
			}})
		}
	}
	delete(t.idleSince, node)
	t.free[node], t.lost = 0, t.lost+1
	apiserver.Delete(t.Cluster, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", node)}}, nil)
}
