// Package metrics defines the source's Prometheus metrics. Their names and labels are a
// promise. The label target is a virtual node, and every other has a fixed set of values.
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
	// ScaleUp is by target.
	ScaleUp = factory.NewHistogramVec(prometheus.HistogramOpts{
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
	ScaleUp.WithLabelValues(target)
	for _, outcome := range Outcomes {
		Offers.WithLabelValues(target, outcome)
	}
	Placement.WithLabelValues("true")
	Placement.WithLabelValues("false")
}

// countWaiting is nil unless this replica leads.
var countWaiting atomic.Pointer[func() map[string]int]

func init() {
	ctrlmetrics.Registry.MustRegister(gauges{})
}

// Lead shows the gauges, and has count called at each scrape.
func Lead(count func() map[string]int) {
	countWaiting.Store(&count)
}

// StepDown hides the gauges, and forgets what they said.
func StepDown() {
	countWaiting.Store(nil)
	TargetReady.Reset()
	RoundTrip.Reset()
}

// gauges collects what only a leader can keep true.
type gauges struct{}

func (gauges) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- waiting
	TargetReady.Describe(descriptions)
	RoundTrip.Describe(descriptions)
}

func (gauges) Collect(metrics chan<- prometheus.Metric) {
	count := countWaiting.Load()
	if count == nil {
		return
	}
	TargetReady.Collect(metrics)
	RoundTrip.Collect(metrics)
	for reason, pods := range (*count)() {
		metrics <- prometheus.MustNewConstMetric(waiting, prometheus.GaugeValue, float64(pods), reason)
	}
}

// Forget drops the series of a target that is gone.
func Forget(target string) {
	for _, vector := range []*prometheus.MetricVec{ScaleUp.MetricVec, Offers.MetricVec, TargetReady.MetricVec, RoundTrip.MetricVec} {
		vector.DeletePartialMatch(prometheus.Labels{"target": target})
	}
}
