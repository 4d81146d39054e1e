// Package metrics defines the source's Prometheus metrics. Their names and labels are a
// promise. The label target is a virtual node, pod_namespace is bounded, and every other has a fixed set of values.
package metrics

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

var (
	factory = promauto.With(ctrlmetrics.Registry)
	// From 10 ms to nearly three hours.
	buckets = prometheus.ExponentialBuckets(0.01, 2.5, 16)

	// Placement is labelled "true" for a pod that had to wait for room.
	Placement = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "outrigger_placement_duration_seconds", Help: "Time from a pod's creation to its binding.", Buckets: buckets,
	}, []string{"waited"})
	// ScaleUpDuration is by target.
	ScaleUpDuration = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "outrigger_scale_up_duration_seconds", Help: "Time that a candidate waited in the target that then bound it.", Buckets: buckets,
	}, []string{"target"})
	// Offers is by target and outcome.
	Offers = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "outrigger_offers_total", Help: "Offers that have ended, by outcome: Bound, Unschedulable, Refused, Withdrawn, Deleted or Unanswered.",
	}, []string{"target", "outcome"})
	// TargetReady is by target.
	TargetReady = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "outrigger_target_ready", Help: "Whether a target is Ready.",
	}, []string{"target"})
	// RoundTrip is by target.
	RoundTrip = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "outrigger_target_round_trip_seconds", Help: "Time that the last probe of a target took.",
	}, []string{"target"})

	waiting = prometheus.NewDesc("outrigger_waiting_pods", "Pods that are not placed, by what they wait for.", []string{"reason"}, nil)
)

// Outcomes of an offer, besides the reasons for which a target declines it.
const (
	OutcomeBound      = "Bound"
	OutcomeUnanswered = "Unanswered"
)

// Outcomes are all that Offers is labelled with.
var Outcomes = []string{
	OutcomeBound, OutcomeUnanswered, v1alpha1.ReasonUnschedulable, v1alpha1.ReasonRefused, v1alpha1.ReasonWithdrawn, v1alpha1.ReasonDeleted,
}

// Expect starts a target's series at zero. A rate would miss the event that a series began with.
func Expect(target string) {
	ScaleUpDuration.WithLabelValues(target)
	GPUWait.WithLabelValues(target)
	for _, outcome := range Outcomes {
		Offers.WithLabelValues(target, outcome)
	}
	Placement.WithLabelValues("true")
	Placement.WithLabelValues("false")
}

// listWaiting is nil unless this replica leads.
var listWaiting atomic.Pointer[func() []Waiting]

func init() {
	ctrlmetrics.Registry.MustRegister(gauges{})
}

// Lead shows the gauges, and has list called at each scrape.
func Lead(list func() []Waiting) {
	listWaiting.Store(&list)
}

// StepDown hides the gauges, and forgets what they said.
func StepDown() {
	listWaiting.Store(nil)
	TargetReady.Reset()
	RoundTrip.Reset()
	forgetRefusals()
}

// gauges collects what only a leader can keep true.
type gauges struct{}

func (gauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{waiting, backlogPods, backlogGPUs, backlogAge, refusedNamespaces} {
		descriptions <- description
	}
	TargetReady.Describe(descriptions)
	RoundTrip.Describe(descriptions)
}

func (gauges) Collect(metrics chan<- prometheus.Metric) {
	list := listWaiting.Load()
	if list == nil {
		return
	}
	TargetReady.Collect(metrics)
	RoundTrip.Collect(metrics)
	pods := (*list)()
	// These are there even at zero, as their absence tells that nobody leads.
	counts := map[Reason]float64{Answer: 0, ScaleUp: 0, Preemption: 0, Queue: 0, Line: 0, UnreachableTarget: 0, NoTarget: 0}
	for _, pod := range pods {
		counts[pod.Awaits]++
	}
	for reason, count := range counts {
		metrics <- prometheus.MustNewConstMetric(waiting, prometheus.GaugeValue, count, string(reason))
	}
	collectBacklog(metrics, pods)
	collectRefusals(metrics)
}

// Forget drops the series of a target that is gone.
func Forget(target string) {
	for _, vector := range []*prometheus.MetricVec{ScaleUpDuration.MetricVec, Offers.MetricVec, TargetReady.MetricVec, RoundTrip.MetricVec, GPUWait.MetricVec, gpuHours.MetricVec, cost.MetricVec} {
		vector.DeletePartialMatch(prometheus.Labels{"target": target})
	}
}
