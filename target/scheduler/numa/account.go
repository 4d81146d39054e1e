package numa

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
)

// reportLag is twice the interval at which exporters report by default. They need not write if nothing has
// changed, as when a pod takes the place of a like one.
const reportLag = 2 * time.Minute

// resident is a pod on a node that has something aligned there.
type resident struct {
	uid  types.UID
	need need
	// started is when the kubelet admitted it, or zero.
	started time.Time
	// unseen is set if no report has changed since the pod was bound.
	unseen bool
}

// receipt is a report, with what was known of its node when it came.
type receipt struct {
	*Report
	// bound are the pods that were bound to the node.
	bound []resident
	// churned is set if a pod had left the node since the report before.
	churned bool
}

// next returns the receipt for the node's next report.
func (r receipt) next(report *Report, bound []resident, churned bool) receipt {
	if r.Report != nil && !churned && slices.EqualFunc(r.available, report.available, slices.Equal) {
		for i, pod := range bound {
			before := slices.IndexFunc(r.bound, pod.is)
			bound[i].unseen = before < 0 || r.bound[before].unseen
		}
	}
	return receipt{Report: report, bound: bound, churned: churned}
}

// account is what a node has available, as far as its report and the pods on it tell.
type account struct {
	// available is as reported. The report lacks the pods that have been admitted since, and those that are coming.
	available        table
	admitted, coming []need
	// freed is what will be available once a report shows that pods have left, or nil. Their zones are a guess.
	freed table
	// until is when the account must be made anew, unless it is zero.
	until time.Time
}

// accountOf works out which of the pods that are on a node now its report shows. A report names no pods, and may have been
// made before the last ones were admitted. So a pod counts as shown only if the report has that much in use for it.
func accountOf(r receipt, present []resident, now time.Time) account {
	a := account{available: r.available}
	unexplained := r.used.clone()
	// shown holds what each pod that the report shows is taken to have.
	shown := map[types.UID]table{}
	for _, pod := range slices.SortedFunc(slices.Values(r.bound), byStart) {
		// After churn, what is in use may be that of the pod which has left.
		if pod.unseen || pod.started.IsZero() && r.churned {
			continue
		}
		if zones := r.explain(unexplained, pod.need); zones != nil {
			shown[pod.uid] = r.spread(pod.need, zones)
		}
	}
	var left []table
	for _, pod := range r.bound {
		if has := shown[pod.uid]; has != nil && !slices.ContainsFunc(present, pod.is) {
			left = append(left, has)
		}
	}

	for _, pod := range slices.SortedFunc(slices.Values(present), byStart) {
		due := pod.started.Add(reportLag)
		switch {
		case shown[pod.uid] != nil:
		case pod.started.IsZero():
			a.coming = append(a.coming, pod.need)
		case now.Before(due):
			a.admitted, a.until = append(a.admitted, pod.need), cmp.Or(a.until, due)
		case slices.ContainsFunc(r.bound, pod.is):
			// The kubelet has given it nothing of its own, as where the CPU manager's policy is none.
		default:
			if i := slices.IndexFunc(left, func(has table) bool { return slices.Equal(has.total(), pod.need.peak()) }); i >= 0 {
				left = slices.Delete(left, i, i+1)
			} else {
				a.admitted = append(a.admitted, pod.need)
			}
		}
	}
	if len(left) > 0 {
		a.freed = r.available.clone()
		for _, has := range left {
			for zone := range has {
				a.freed[zone].add(has[zone], 1)
			}
		}
	}
	return a
}

func (p resident) is(other resident) bool { return p.uid == other.uid }

// byStart puts the pods that have not started last.
func byStart(a, b resident) int {
	if a.started.IsZero() != b.started.IsZero() {
		return b.started.Compare(a.started)
	}
	return cmp.Or(a.started.Compare(b.started), cmp.Compare(a.uid, b.uid))
}

// explain takes a pod's part out of what a report has in use, and returns the zone of each step. It returns
// nil, and takes nothing, if there is too little.
func (r *Report) explain(unexplained table, n need) []int {
	marked := slices.Clone(n)
	for i := range marked {
		marked[i].requests = r.mark(n[i].requests)
	}
	after, zones := admit(unexplained, marked)
	copy(unexplained, after)
	return zones
}

// mark returns the part of some requests by which a pod shows in a report. Devices always do. CPUs and memory
// do only under some policies of the kubelet, so they are left out beside a device, and memory beside CPUs.
func (r *Report) mark(requests row) row {
	marked := make(row, len(requests))
	for _, shows := range []func(corev1.ResourceName) bool{
		v1helper.IsExtendedResourceName,
		func(name corev1.ResourceName) bool { return name == corev1.ResourceCPU },
	} {
		for i, name := range r.resources {
			if shows(name) {
				marked[i] = requests[i]
			}
		}
		if !marked.isZero() {
			return marked
		}
	}
	return requests
}

// spread returns what a pod has in each zone, given that of each step.
func (r *Report) spread(n need, zones []int) table {
	has := make(table, len(r.available))
	for zone := range has {
		var there need
		for i, s := range n {
			if zones[i] == zone {
				there = append(there, s)
			}
		}
		if has[zone] = make(row, len(r.resources)); there != nil {
			has[zone] = there.peak()
		}
	}
	return has
}

func (t table) total() row {
	sum := make(row, len(t[0]))
	for _, amounts := range t {
		sum.add(amounts, 1)
	}
	return sum
}

// admits reports whether the kubelet is sure to admit one more pod.
func (a account) admits(n need) bool {
	return admitsAll(a.available, a.admitted, append(slices.Clip(a.coming), n)) && (a.freed == nil || a.willAdmit(n))
}

// willAdmit is admits for when a report has shown that pods have left.
func (a account) willAdmit(n need) bool {
	if a.freed == nil {
		return a.admits(n)
	}
	return admitsAll(a.freed, a.admitted, append(slices.Clip(a.coming), n))
}
