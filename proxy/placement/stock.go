package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Stock is the GPUs of one model and one price in a target.
type Stock struct {
	Resource corev1.ResourceName
	// Model is "" if it is not known. PricedBy is the selector of its price, and Price that of one GPU.
	Model, PricedBy string
	Price           Money
	Free, InUse     int64
	// Addable is nil if no limit is known.
	Addable *int64
	// Usual is the time to a new node, and FailedAt when one last failed to come. Either may be zero.
	Usual    time.Duration
	FailedAt time.Time

	// shapes are the indexes of its pools among the target's.
	shapes []int
	labels []labels.Set
}

// Serves reports whether pods that wait for a kind of node could use this stock.
func (s *Stock) Serves(kind v1alpha1.NodeKind) bool {
	return kind.Resource == s.Resource && slices.ContainsFunc(s.labels, parsePool(kind.NodeSelector).matches)
}

// StockOf describes the GPUs that a target has, or can add.
func StockOf(t *Target, records []v1alpha1.ScaleUpRecord, now time.Time) (all []Stock) {
	shapes := t.shapes()
	for i, shape := range shapes {
		for _, name := range slices.Sorted(maps.Keys(shape.Allocatable)) {
			if !names.IsGPU(name) || Amount(name, shape.Allocatable[name]) == 0 {
				continue
			}
			s := Stock{Resource: name, Model: t.modelOf(shape.Labels), Price: Unpriced}
			if p := priceOfNodes(shape.Labels, t.Prices); p < len(t.Prices) {
				s.PricedBy, s.Price = selectorOfPrice(&t.Prices[p]).String(), CostOf(Resources{name: 1}, &t.Prices[p])
			}
			at := slices.IndexFunc(all, func(other Stock) bool {
				return other.Resource == s.Resource && other.Model == s.Model && other.PricedBy == s.PricedBy && other.Price == s.Price
			})
			if at < 0 {
				at, all = len(all), append(all, s)
			}
			all[at].shapes, all[at].labels = append(all[at].shapes, i), append(all[at].labels, shape.Labels)
		}
	}
	for i := range all {
		all[i].count(t, shapes)
		all[i].recall(records, now)
	}
	return all
}

// UnmatchedPrices returns the selectors of the prices that match no pool that a target is known to have.
func UnmatchedPrices(t *Target) (selectors []string) {
	for i := range t.Prices {
		selector := selectorOfPrice(&t.Prices[i])
		if len(selector) > 0 && !slices.ContainsFunc(t.shapes(), func(shape *v1alpha1.NodeShape) bool { return priceOfNodes(shape.Labels, t.Prices) == i }) {
			selectors = append(selectors, selector.String())
		}
	}
	return selectors
}

func (s *Stock) count(t *Target, shapes []*v1alpha1.NodeShape) {
	pools := (&Demand{}).poolsIn(t) // They are in the order of the shapes, and hold nothing.
	var nodes int32
	var each int64
	for _, i := range s.shapes {
		pools[i].holds = Amount(s.Resource, shapes[i].Allocatable[s.Resource])
		nodes, each, s.InUse = nodes+pools[i].nodes, max(each, pools[i].holds), s.InUse+int64(pools[i].nodes)*pools[i].holds
		if !pools[i].declared {
			for _, room := range t.Summary.Pools[i-len(t.ScaleUp.Pools)].Room {
				s.Free += int64(room.Nodes) * Amount(s.Resource, room.Free[s.Resource])
			}
		}
	}
	s.InUse -= s.Free
	if limit, known := shownLimit(pools, t); !t.canGrow() {
		s.Addable = new(int64(0))
	} else if known {
		s.Addable = new(max(0, int64(limit-nodes)) * each)
	}
}

func (s *Stock) recall(records []v1alpha1.ScaleUpRecord, now time.Time) {
	for _, record := range records {
		if !s.Serves(record.NodeKind) {
			continue
		}
		s.Usual = cmp.Or(s.Usual, outlookOf(record, now).usual)
		for _, attempt := range record.Attempts {
			failed := attempt.Outcome == v1alpha1.ScaleUpFailed || attempt.Outcome == v1alpha1.ScaleUpTimedOut
			if failed && attempt.Time.After(s.FailedAt) {
				s.FailedAt = attempt.Time.Time
			}
		}
	}
}
