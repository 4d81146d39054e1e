package lab

import (
	"slices"
	"sync"
	"time"
)

// The reasons of the events that the autoscaler writes on pods. They are Cluster Autoscaler's.
const (
	TriggeredScaleUp  = "TriggeredScaleUp"
	NotTriggerScaleUp = "NotTriggerScaleUp"
)

const defaultPoolMax = 20

// Pool is a group of like nodes that the autoscaler may grow. Its name is Shape.Pool.
type Pool struct {
	Shape Shape
	// Max is the most nodes that it may have, those from AddNode included.
	Max int
}

// Stock is how the simulated cloud answers an order for a node.
type Stock string

const (
	// InStock delivers the node.
	InStock Stock = "in"
	// OutOfStock fails the order when it is due, and the autoscaler backs off from the pool.
	OutOfStock Stock = "out"
	// NeverDelivers accepts the order, and keeps it open until the stock changes.
	NeverDelivers Stock = "never"
)

// Autoscaler is a small imitation of Cluster Autoscaler. Its settings can change while it runs.
type Autoscaler struct {
	cluster *Cluster

	mu       sync.Mutex
	settings autoscalerSettings
}

type autoscalerSettings struct {
	enabled bool
	pools   []Pool
	stock   Stock

	minPodAge, provisionDelay, backoff, idleTime time.Duration
}

func newAutoscaler(c *Cluster) *Autoscaler {
	return &Autoscaler{cluster: c, settings: autoscalerSettings{
		stock:          InStock,
		minPodAge:      time.Second,
		provisionDelay: 2 * time.Second,
		backoff:        30 * time.Second,
		idleTime:       30 * time.Second,
	}}
}

// SetEnabled turns the autoscaler on or off. Turning it off drops its open orders and backoffs.
func (a *Autoscaler) SetEnabled(enabled bool) {
	a.update(func(s *autoscalerSettings) { s.enabled = enabled })
}

// SetPools replaces the pools. Of those that fit a pod, the first is grown.
func (a *Autoscaler) SetPools(pools ...Pool) {
	a.update(func(s *autoscalerSettings) { s.pools = slices.Clone(pools) })
}

// SetStock sets the stock of all pools. InStock also ends their backoffs.
func (a *Autoscaler) SetStock(stock Stock) {
	a.update(func(s *autoscalerSettings) { s.stock = stock })
}

// SetMinPodAge sets how old a pod must be to cause a scale-up. The default is 1 s.
func (a *Autoscaler) SetMinPodAge(d time.Duration) {
	a.update(func(s *autoscalerSettings) { s.minPodAge = d })
}

// SetProvisionDelay sets the time from an order to its node, or its failure. The default is 2 s.
func (a *Autoscaler) SetProvisionDelay(d time.Duration) {
	a.update(func(s *autoscalerSettings) { s.provisionDelay = d })
}

// SetBackoff sets how long a pool is left alone after a failed order. The default is 30 s.
func (a *Autoscaler) SetBackoff(d time.Duration) {
	a.update(func(s *autoscalerSettings) { s.backoff = d })
}

// SetIdleTime sets how long one of the autoscaler's nodes may stay empty. The default is 30 s.
func (a *Autoscaler) SetIdleTime(d time.Duration) {
	a.update(func(s *autoscalerSettings) { s.idleTime = d })
}

func (a *Autoscaler) update(change func(*autoscalerSettings)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.settings)
}

func (a *Autoscaler) currentSettings() autoscalerSettings {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.settings
}
