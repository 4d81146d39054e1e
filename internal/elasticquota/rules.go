package elasticquota

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/resources"
)

// Rules are a cluster's quotas. A namespace may use up to its max, while all
// namespaces that have a quota together use no more than the sum of their min.
// The zero value has no quotas.
type Rules struct {
	quotas map[string]bounds
	// pool is the sum of the min. A resource that no min names is not shared out.
	pool resources.Amounts
}

type bounds struct {
	name     string
	min, max resources.Amounts
}

// RulesOf returns the rules that some quotas make. Of several in a namespace, the oldest counts.
func RulesOf(quotas []*ElasticQuota) Rules {
	r := Rules{quotas: map[string]bounds{}, pool: resources.Amounts{}}
	for _, quota := range slices.SortedFunc(slices.Values(quotas), func(a, b *ElasticQuota) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}) {
		if r.Has(quota.Namespace) {
			continue
		}
		b := bounds{name: quota.Name, min: resources.AmountsOf(quota.Spec.Min), max: resources.AmountsOf(quota.Spec.Max)}
		r.quotas[quota.Namespace] = b
		for name, amount := range b.min {
			r.pool[name] = saturatingSum(r.pool[name], amount)
		}
	}
	return r
}

// UsageIn returns what the statuses of some quotas say.
func UsageIn(quotas []*ElasticQuota) Usage {
	usage := Usage{}
	for _, quota := range quotas {
		usage[quota.Namespace] = resources.AmountsOf(quota.Status.Used)
	}
	return usage
}

// None reports whether there is no quota at all.
func (r Rules) None() bool { return len(r.quotas) == 0 }

// Has reports whether a namespace has a quota.
func (r Rules) Has(namespace string) bool { return r.QuotaOf(namespace) != "" }

// QuotaOf returns the name of the quota that counts in a namespace, or "".
func (r Rules) QuotaOf(namespace string) string { return r.quotas[namespace].name }

// Excess is a bound that some requests would pass.
type Excess struct {
	Namespace, Quota string
	Resource         corev1.ResourceName
	// OfPool is set if the bound is the sum of all min, and not the quota's max. Used is then that of all namespaces.
	OfPool                 bool
	Requested, Used, Bound int64
}

func (e Excess) String() string {
	requested, used, bound := resources.Quantity(e.Resource, e.Requested), resources.Quantity(e.Resource, e.Used), resources.Quantity(e.Resource, e.Bound)
	if e.OfPool {
		return fmt.Sprintf("ElasticQuota %s/%s finds no idle min to use for %s: requested %s, used by all quotas %s, sum of their min %s", e.Namespace, e.Quota, e.Resource, requested, used, bound)
	}
	return fmt.Sprintf("ElasticQuota %s/%s would pass its max for %s: requested %s, used %s, max %s", e.Namespace, e.Quota, e.Resource, requested, used, bound)
}

// Excesses returns the bounds that a namespace would pass with more requests, those of its max first.
func (r Rules) Excesses(usage Usage, namespace string, requests resources.Amounts) []Excess {
	quota, has := r.quotas[namespace]
	if !has {
		return nil
	}
	var ofMax, ofPool []Excess
	for _, name := range requests.Names() {
		e := Excess{Namespace: namespace, Quota: quota.name, Resource: name, Requested: requests[name]}
		if bound, limited := quota.max[name]; limited && usage[namespace][name] > bound-e.Requested {
			e.Used, e.Bound = usage[namespace][name], bound
			ofMax = append(ofMax, e)
		}
		if bound, pooled := r.pool[name]; pooled {
			if used := r.usedByAll(usage, name); used > bound-e.Requested {
				e.OfPool, e.Used, e.Bound = true, used, bound
				ofPool = append(ofPool, e)
			}
		}
	}
	return slices.Concat(ofMax, ofPool)
}

func (r Rules) usedByAll(usage Usage, name corev1.ResourceName) (sum int64) {
	for namespace := range r.quotas {
		sum = saturatingSum(sum, usage[namespace][name])
	}
	return sum
}

// Guarantees reports whether more requests would keep a namespace within its min, so that it may take them back
// from borrowers. That must hold for every resource that is shared out. If one were enough, two namespaces
// could evict each other's pods for ever, each for another resource.
func (r Rules) Guarantees(usage Usage, namespace string, requests resources.Amounts) bool {
	quota, has := r.quotas[namespace]
	for name, amount := range requests {
		if _, pooled := r.pool[name]; pooled && usage[namespace][name] > quota.min[name]-amount {
			return false
		}
		if bound, limited := quota.max[name]; limited && usage[namespace][name] > bound-amount {
			return false
		}
	}
	return has
}

// Borrowed returns how much of a resource a namespace uses beyond its min.
func (r Rules) Borrowed(usage Usage, namespace string, name corev1.ResourceName) int64 {
	quota, has := r.quotas[namespace]
	if _, pooled := r.pool[name]; !has || !pooled {
		return 0
	}
	return max(0, usage[namespace][name]-quota.min[name])
}

// Shares returns, for each namespace that others borrow from, how much more it is guaranteed of each resource
// that is shared out. That is cut to what is free or borrowed, as the min may add up to more than there is.
func (r Rules) Shares(usage Usage, free resources.Amounts) Usage {
	borrowed := resources.Amounts{}
	for name := range r.pool {
		for namespace := range r.quotas {
			borrowed[name] = saturatingSum(borrowed[name], r.Borrowed(usage, namespace, name))
		}
	}
	shares := Usage{}
	for namespace, quota := range r.quotas {
		share, lent := resources.Amounts{}, false
		for name := range r.pool {
			guaranteed := quota.min[name]
			if bound, limited := quota.max[name]; limited {
				guaranteed = min(guaranteed, bound)
			}
			share[name] = min(max(0, guaranteed-usage[namespace][name]), saturatingSum(free[name], borrowed[name]))
			lent = lent || share[name] > 0 && borrowed[name] > 0
		}
		if lent {
			shares[namespace] = share
		}
	}
	return shares
}

func saturatingSum(a, b int64) int64 {
	return a + min(b, math.MaxInt64-a)
}
