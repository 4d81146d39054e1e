package placement

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// copiesInShare returns how many such units the namespace could take back under its ElasticQuota in a
// target. The default scheduler enforces none.
func (d *Demand) copiesInShare(t *Target) int64 {
	if t.Summary == nil || len(t.Summary.Shares) == 0 || d.preempts == nil || d.SchedulerName() == corev1.DefaultSchedulerName {
		return 0
	}
	key := names.ShareKey(t.Summary.ClusterID, d.namespace)
	i := slices.IndexFunc(t.Summary.Shares, func(share v1alpha1.QuotaShare) bool { return share.Key == key })
	whole := d.asOne()
	if i < 0 || !whole.packs(t, wholeNodes) {
		return 0
	}
	share, shared := t.Summary.Shares[i].Resources, false
	copies := whole.copies(func(name corev1.ResourceName) int64 {
		if quantity, listed := share[name]; listed {
			shared = true
			return Amount(name, quantity) - t.Unreported[name]
		}
		if v1helper.IsExtendedResourceName(name) {
			return Amount(name, t.Summary.Free[name]) - t.Unreported[name]
		}
		// The victims give up their CPU and memory too.
		return math.MaxInt64
	})
	return copies * costIf(shared)
}

// asOne returns a demand that has a unit's pods as its members, and the sum of their requests as its own.
func (d *Demand) asOne() *Demand {
	whole := &Demand{members: d.members, requests: Resources{}}
	if d.members == nil {
		whole.members = []*Demand{d}
	}
	for _, member := range whole.members {
		for name, request := range member.requests {
			whole.requests[name] += request * member.count
		}
	}
	return whole
}
