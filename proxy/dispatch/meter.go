package dispatch

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/metrics"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/state"
)

// meterInterval is how often the bound pods are counted. Each counts for the whole interval before it.
const meterInterval = 15 * time.Second

func (d *Dispatcher) meter(ctx context.Context) {
	last := time.Now()
	wait.UntilWithContext(ctx, func(context.Context) {
		now := time.Now()
		metrics.Bill(d.usage(), now.Sub(last), now)
		last = now
	}, meterInterval)
}

func (d *Dispatcher) usage() (pods []metrics.Usage) {
	prices := map[placement.Place]*v1alpha1.Price{}
	for _, namespace := range d.State.Namespaces() {
		for _, entry := range d.State.PlacedIn(namespace) {
			target := d.Fleet.Get(entry.Claim.Node)
			if !entry.Bound || target == nil {
				continue
			}
			if _, known := prices[entry.Claim]; !known {
				prices[entry.Claim] = placement.PriceAt(entry.Claim, target.Spec.Prices)
			}
			use, requests := metrics.Usage{Namespace: namespace, Target: target.Node}, placement.Resources{}
			for name, quantity := range entry.Takes {
				if strings.HasPrefix(string(name), state.LimitsPrefix) {
					continue
				}
				if requests[name] = placement.Amount(name, quantity); names.IsGPU(name) {
					use.GPUs += quantity.AsApproximateFloat64()
				}
			}
			if cost := placement.CostOf(requests, prices[entry.Claim]); cost != placement.Unpriced {
				use.CostPerHour, use.Priced = cost.Float(), true
			}
			if use.GPUs > 0 || use.Priced {
				pods = append(pods, use)
			}
		}
	}
	return pods
}
