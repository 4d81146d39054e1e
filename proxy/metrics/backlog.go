package metrics

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

const (
	// maxNamespaces bounds those that are shown by name. The rest count under otherNamespaces, which none can be called.
	maxNamespaces   = 100
	otherNamespaces = "_other"
)

var (
	// The Prometheus Operator sets the label namespace to that of the proxy itself.
	backlogLabels = []string{"pod_namespace", "reason"}

	backlogPods = prometheus.NewDesc("outrigger_backlog_pods", "Pods that are not placed, by their namespace and why.", backlogLabels, nil)
	backlogGPUs = prometheus.NewDesc("outrigger_backlog_gpus", "GPUs that those pods ask for.", backlogLabels, nil)
	backlogAge  = prometheus.NewDesc("outrigger_backlog_oldest_age_seconds", "Age of the oldest of those pods.", backlogLabels, nil)
)

// Waiting is a pod that is not placed.
type Waiting struct {
	Pod *corev1.Pod
	// Awaits is the step of the protocol that it waits for.
	Awaits Reason
	// Explanation may be nil.
	Explanation *reason.Explanation
}

type backlogKey struct {
	namespace string
	reason    Reason
}

type backlog struct {
	pods, gpus float64
	oldestAge  time.Duration
}

func collectBacklog(metrics chan<- prometheus.Metric, pods []Waiting) {
	for key, b := range tally(pods, time.Now()) {
		for desc, value := range map[*prometheus.Desc]float64{backlogPods: b.pods, backlogGPUs: b.gpus, backlogAge: b.oldestAge.Seconds()} {
			metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, key.namespace, string(key.reason))
		}
	}
}

func tally(pods []Waiting, now time.Time) map[backlogKey]backlog {
	named, lines := longestWaiting(pods), stuckLines(pods)
	sums := map[backlogKey]backlog{}
	for _, w := range pods {
		key := backlogKey{cmp.Or(named[w.Pod.Namespace], otherNamespaces), ReasonOf(w.Explanation)}
		if key.reason == Line {
			key.reason = cmp.Or(lines[w.Explanation.Line], Line)
		}
		sum := sums[key]
		sums[key] = backlog{sum.pods + 1, sum.gpus + GPUsOf(w.Pod), max(sum.oldestAge, now.Sub(w.Pod.CreationTimestamp.Time))}
	}
	return sums
}

// longestWaiting returns the label of each namespace that is shown by name. As it goes by age, a flood of new ones displaces none.
func longestWaiting(pods []Waiting) map[string]string {
	since := map[string]time.Time{}
	for _, w := range pods {
		if first, seen := since[w.Pod.Namespace]; !seen || w.Pod.CreationTimestamp.Time.Before(first) {
			since[w.Pod.Namespace] = w.Pod.CreationTimestamp.Time
		}
	}
	inOrder := slices.SortedFunc(maps.Keys(since), func(a, b string) int { return cmp.Or(since[a].Compare(since[b]), cmp.Compare(a, b)) })
	named := map[string]string{}
	for _, namespace := range inOrder[:min(len(inOrder), maxNamespaces)] {
		named[namespace] = namespace
	}
	return named
}

// stuckLines returns what the pods in each line wait for. They are told nothing new while they stand there, so
// the pods at its head speak for them. If those differ, the most hopeful does.
func stuckLines(pods []Waiting) map[string]Reason {
	byHope := []Reason{Line, Full, OutOfStock, Unplaceable}
	lines := map[string]Reason{}
	for _, w := range pods {
		e := w.Explanation
		if e == nil || e.Shortage == "" && e.Awaits != reason.ScaleUp {
			continue
		}
		head := cmp.Or(shortages[e.Shortage], Line)
		if other, seen := lines[e.Line]; !seen || slices.Index(byHope, head) < slices.Index(byHope, other) {
			lines[e.Line] = head
		}
	}
	return lines
}

// GPUsOf returns how many a pod asks for.
func GPUsOf(pod *corev1.Pod) (gpus float64) {
	for name, quantity := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if names.IsGPU(name) {
			gpus += quantity.AsApproximateFloat64()
		}
	}
	return gpus
}
