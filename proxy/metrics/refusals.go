package metrics

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// refusalMemory is how long a refusal counts. The alert that reads it has the same window.
const refusalMemory = 15 * time.Minute

var refusedNamespaces = prometheus.NewDesc("outrigger_target_refused_namespaces",
	"Namespaces of which a target has refused a pod in the last 15 minutes.", []string{"target"}, nil)

type refusal struct {
	target, namespace string
}

// refusals holds when each last happened.
var refusals = struct {
	sync.Mutex
	at map[refusal]time.Time
}{at: map[refusal]time.Time{}}

// NoteRefusal counts a namespace among those that a target refuses.
func NoteRefusal(target, namespace string) {
	refusals.Lock()
	defer refusals.Unlock()
	refusals.at[refusal{target, namespace}] = time.Now()
	if len(refusals.at)%100 == 0 {
		forgetOldRefusals() // Nobody may be scraping.
	}
}

func forgetOldRefusals() {
	maps.DeleteFunc(refusals.at, func(_ refusal, at time.Time) bool { return time.Since(at) > refusalMemory })
}

func forgetRefusals() {
	refusals.Lock()
	defer refusals.Unlock()
	clear(refusals.at)
}

func collectRefusals(metrics chan<- prometheus.Metric) {
	refusals.Lock()
	forgetOldRefusals()
	counts := map[string]float64{}
	for r := range refusals.at {
		counts[r.target]++
	}
	refusals.Unlock()
	for target, count := range counts {
		metrics <- prometheus.MustNewConstMetric(refusedNamespaces, prometheus.GaugeValue, count, target)
	}
}
