package summary

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// rememberFor is how long a pool with no nodes still hints at what the
// autoscaler can add.
const rememberFor = 30 * 24 * time.Hour

// emptyPools returns the previous pools that have no nodes now, the most
// recently emptied first.
func emptyPools(previous v1alpha1.ClusterSummaryStatus, live []v1alpha1.NodePool, omitted sets.Set[string], now metav1.Time) []v1alpha1.NodePool {
	// A pool is the same pool when only the omitted keys have changed.
	ignored := omitted.Clone().Insert(previous.OmittedLabels...)
	known := map[string][]amounts{}
	isNew := func(pool v1alpha1.NodePool) bool {
		size := amountsOf(pool.Allocatable)
		key := shapeKey(pool.Labels, ignored, pool.Taints, size)
		found := slices.ContainsFunc(known[key], size.isNear)
		known[key] = append(known[key], size)
		return !found
	}
	for _, pool := range live {
		isNew(pool)
	}

	// The previous pools are in this order already: live, then by EmptySince.
	var empty []v1alpha1.NodePool
	for _, pool := range previous.Pools {
		since := pool.EmptySince
		if since == nil {
			since = &now
		}
		if now.Sub(since.Time) < rememberFor && isNew(pool) {
			shape := v1alpha1.NodeShape{Labels: without(pool.Labels, omitted), Taints: pool.Taints, Allocatable: pool.Allocatable}
			empty = append(empty, v1alpha1.NodePool{NodeShape: shape, EmptySince: since})
		}
	}
	return empty
}

func (a amounts) isNear(b amounts) bool {
	for _, name := range varying {
		if !near(a[name], b[name]) {
			return false
		}
	}
	return true
}

// untilForgotten is the time until an empty pool is to be dropped, or 0 if there is none.
func untilForgotten(pools []v1alpha1.NodePool, now time.Time) time.Duration {
	var soonest time.Duration
	for _, pool := range pools {
		if pool.EmptySince == nil {
			continue
		}
		if left := pool.EmptySince.Add(rememberFor).Sub(now); soonest == 0 || left < soonest {
			soonest = left
		}
	}
	return soonest
}
