package preemption

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/apis/scheduling"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/resources"
)

// victim is a pod that may be evicted.
type victim struct {
	uid             types.UID
	namespace, node string
	priority        int32
	requests        resources.Amounts
	started         time.Time
	// budgeted is set if its eviction would break a PodDisruptionBudget.
	budgeted bool
	inGang   bool
}

// judge says whom a pod, or a gang, may evict. With no quotas it goes by priority alone.
type judge struct {
	rules elasticquota.Rules
	// usage leaves out the pods that are leaving, and the victims that have been taken.
	usage elasticquota.Usage

	namespace string
	priority  int32
	// reclaims is set if the preemptor is within its quota's min.
	reclaims bool
}

// threatens reports whether a pod could be a victim, whatever it requests.
func (j *judge) threatens(namespace string, priority int32) bool {
	switch {
	case namespace == j.namespace, !j.rules.Has(j.namespace), j.isCritical():
		return priority < j.priority
	default:
		return j.reclaims && j.rules.Has(namespace) && priority < scheduling.SystemCriticalPriority
	}
}

func (j *judge) isCritical() bool { return j.priority >= scheduling.SystemCriticalPriority }

// mayEvict reports whether a pod may be the next victim, for a preemptor that lacks some resources. Another
// namespace's min is safe from all but the pods that the cluster itself cannot do without.
func (j *judge) mayEvict(v *victim, lacks []corev1.ResourceName) bool {
	switch {
	case !j.threatens(v.namespace, v.priority):
		return false
	case v.namespace == j.namespace, !j.rules.Has(v.namespace), j.isCritical():
		return true
	default:
		return slices.ContainsFunc(lacks, func(name corev1.ResourceName) bool {
			return v.requests[name] > 0 && j.rules.Borrowed(j.usage, v.namespace, name) > 0
		})
	}
}

func (j *judge) take(victims ...*victim) {
	for _, v := range victims {
		j.usage.Remove(v.namespace, v.requests)
	}
}

func (j *judge) spare(victims ...*victim) {
	for _, v := range victims {
		j.usage.Add(v.namespace, v.requests)
	}
}

// byLoss puts the victim first whose eviction does least harm.
func (j *judge) byLoss(a, b *victim) int {
	own := func(v *victim) bool { return j.reclaims && v.namespace == j.namespace }
	return cmp.Or(
		falseFirst(own(a), own(b)), falseFirst(a.budgeted, b.budgeted), cmp.Compare(a.priority, b.priority),
		falseFirst(a.inGang, b.inGang), b.started.Compare(a.started), cmp.Compare(a.uid, b.uid),
	)
}

// byLosses orders whole choices, each in the order of byLoss: by their gravest loss, and then by their size.
func (j *judge) byLosses(a, b []*victim) int {
	if len(a) == 0 || len(b) == 0 {
		return cmp.Compare(len(a), len(b))
	}
	x, y := *a[len(a)-1], *b[len(b)-1]
	byAge := j.byLoss(&x, &y)
	y.started, y.uid = x.started, x.uid
	return cmp.Or(j.byLoss(&x, &y), cmp.Compare(len(a), len(b)), byAge)
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}

// choose returns victims among some candidates whose eviction is enough, and of which none could be spared. It
// takes none of them. Enough is asked while the usage leaves out the victims that it is asked about.
func (j *judge) choose(candidates []*victim, lacks []corev1.ResourceName, enough func([]*victim) bool) (victims []*victim, found bool) {
	gentlest := slices.SortedFunc(slices.Values(candidates), j.byLoss)
	if victims, found = j.chooseInOrder(gentlest, lacks, enough); found || j.rules.None() {
		return victims, found
	}
	// Small victims can bring a borrower down to its min before the large one is reached that would have helped.
	for _, name := range lacks {
		largest := slices.SortedStableFunc(slices.Values(gentlest), func(a, b *victim) int { return cmp.Compare(b.requests[name], a.requests[name]) })
		if slices.Equal(largest, gentlest) {
			continue
		}
		if victims, found = j.chooseInOrder(largest, lacks, enough); found {
			return slices.SortedFunc(slices.Values(victims), j.byLoss), true
		}
	}
	return nil, false
}

func (j *judge) chooseInOrder(candidates []*victim, lacks []corev1.ResourceName, enough func([]*victim) bool) (victims []*victim, found bool) {
	defer func() { j.spare(victims...) }()
	for _, v := range candidates {
		if found = j.mayEvict(v, lacks); !found {
			continue
		}
		j.take(v)
		victims = append(victims, v)
		if found = enough(victims); found {
			break
		}
	}
	// The last one made the difference.
	for i := len(victims) - 2; found && i >= 0; i-- {
		j.spare(victims[i])
		if fewer := slices.Delete(slices.Clone(victims), i, i+1); enough(fewer) {
			victims = fewer
		} else {
			j.take(victims[i])
		}
	}
	return victims, found
}

// forQuota returns the victims, anywhere in the cluster, without which the preemptor's quota would not admit some requests.
func (j *judge) forQuota(candidates []*victim, requests resources.Amounts) (victims []*victim, found bool) {
	excesses := j.rules.Excesses(j.usage, j.namespace, requests)
	if len(excesses) == 0 {
		return nil, true
	}
	var lacks []corev1.ResourceName
	for _, excess := range excesses {
		lacks = append(lacks, excess.Resource)
	}
	helpful := slices.DeleteFunc(slices.Clone(candidates), func(v *victim) bool {
		return !j.rules.Has(v.namespace) || !slices.ContainsFunc(lacks, func(name corev1.ResourceName) bool { return v.requests[name] > 0 })
	})
	return j.choose(helpful, lacks, func([]*victim) bool { return len(j.rules.Excesses(j.usage, j.namespace, requests)) == 0 })
}
