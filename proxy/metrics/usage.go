package metrics

import (
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A namespace keeps its own series until it has had no pod for idleNamespace. Those past maxBilled count under otherNamespaces.
const maxBilled, idleNamespace = 1000, 24 * time.Hour

var (
	gpuHours = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "outrigger_gpu_hours_total", Help: "GPU-hours that bound pods have requested. priced says whether they are in outrigger_cost_total.",
	}, []string{"pod_namespace", "target", "priced"})
	cost = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "outrigger_cost_total", Help: "What bound pods have cost, at their targets' prices.",
	}, []string{"pod_namespace", "target"})
	// GPUWait is by target.
	GPUWait = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "outrigger_gpu_wait_seconds", Help: "Time from the creation of a pod that asks for GPUs to its binding.",
		Buckets: []float64{1, 5, 15, 30, 60, 120, 180, 240, 300, 450, 600, 900, 1800, 3600, 4 * 3600, 24 * 3600},
	}, []string{"target"})

	billed = struct {
		sync.Mutex
		lastAt map[string]time.Time
	}{lastAt: map[string]time.Time{}}
)

// Usage is what one pod holds.
type Usage struct {
	Namespace, Target string
	GPUs, CostPerHour float64
	Priced            bool
}

// Bill counts what some pods have held for a time.
func Bill(pods []Usage, held time.Duration, now time.Time) {
	billed.Lock()
	defer billed.Unlock()
	for namespace, at := range billed.lastAt {
		if now.Sub(at) > idleNamespace {
			delete(billed.lastAt, namespace)
			gpuHours.DeletePartialMatch(prometheus.Labels{"pod_namespace": namespace})
			cost.DeletePartialMatch(prometheus.Labels{"pod_namespace": namespace})
		}
	}
	for _, pod := range pods {
		namespace := pod.Namespace
		if _, named := billed.lastAt[namespace]; !named && len(billed.lastAt) >= maxBilled {
			namespace = otherNamespaces
		}
		if billed.lastAt[namespace] = now; pod.GPUs > 0 {
			gpuHours.WithLabelValues(namespace, pod.Target, strconv.FormatBool(pod.Priced)).Add(pod.GPUs * held.Hours())
		}
		if pod.Priced {
			cost.WithLabelValues(namespace, pod.Target).Add(max(0, pod.CostPerHour) * held.Hours())
		}
	}
}
