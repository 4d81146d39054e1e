package coscheduling

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/podgroup"
)

// census is a gang's pods that this scheduler is to place, or has placed.
type census struct {
	minMember      int
	pending, bound sets.Set[types.UID]
}

func (c census) size() int {
	return len(c.pending) + len(c.bound)
}

// incomplete says that the gang has too few pods, or returns "".
func (c census) incomplete(gang podgroup.Ref) string {
	if c.size() >= c.minMember {
		return ""
	}
	return fmt.Sprintf("PodGroup %s has %d pods, and needs %d", gang.Name, c.size(), c.minMember)
}

// attempts decides which gang may take nodes, and when it must give them back. One
// gang at a time gathers nodes, so that two cannot each hold half of what one needs.
// It is not safe for concurrent use.
type attempts struct {
	// current is the gang that is gathering nodes, or nil.
	current *attempt
	// reserved are the pods that have been given a node, and may not be seen bound yet.
	reserved map[types.UID]podgroup.Ref
	// denied holds why each gang's last attempt failed. To try again is pointless
	// until the cluster changes, and would keep other pods off the nodes meanwhile.
	denied map[podgroup.Ref]string
	// queued are the gangs that were turned away for the current one.
	queued sets.Set[podgroup.Ref]
}

type attempt struct {
	gang podgroup.Ref
	// failed are the pods that found no node.
	failed sets.Set[types.UID]
	// outdated is set if the cluster has changed since it began.
	outdated bool
}

func newAttempts() *attempts {
	return &attempts{reserved: map[types.UID]podgroup.Ref{}, denied: map[podgroup.Ref]string{}, queued: sets.New[podgroup.Ref]()}
}

func (a *attempts) placed(gang podgroup.Ref, c census) int {
	count := len(c.bound)
	for uid := range c.pending {
		if a.reserved[uid] == gang {
			count++
		}
	}
	return count
}

// admit returns why a pod of the gang may not look for a node now, or "".
func (a *attempts) admit(gang podgroup.Ref, c census) string {
	switch {
	case a.placed(gang, c) >= c.minMember:
		return ""
	case c.size() < c.minMember:
		return c.incomplete(gang)
	case a.denied[gang] != "":
		return a.denied[gang]
	case a.current != nil && a.current.gang != gang:
		a.queued.Insert(gang)
		return "another gang is being placed"
	default:
		return ""
	}
}

// reserve notes that a pod has a node, and reports whether enough have. If not, began
// says whether it is the first to wait.
func (a *attempts) reserve(gang podgroup.Ref, pod types.UID, c census) (complete, began bool) {
	a.reserved[pod] = gang
	if a.placed(gang, c) >= c.minMember {
		return true, false
	}
	if began = a.current == nil; began {
		a.current = &attempt{gang: gang, failed: sets.New[types.UID]()}
	}
	a.current.failed.Delete(pod)
	return false, began
}

// fail notes that a pod found no node, and reports whether that ends the gang's attempt.
func (a *attempts) fail(gang podgroup.Ref, pod types.UID, c census) bool {
	if !a.gathering(gang) {
		return false
	}
	a.current.failed.Insert(pod)
	return c.size()-len(a.current.failed.Intersection(c.pending)) < c.minMember
}

func (a *attempts) gathering(gang podgroup.Ref) bool {
	return a.current != nil && a.current.gang == gang
}

// end ends the gang's attempt, if it has one, and returns the gangs to try now. The
// cause of a failure is "" for a success.
func (a *attempts) end(gang podgroup.Ref, cause string) []podgroup.Ref {
	if !a.gathering(gang) {
		return nil
	}
	if cause != "" {
		maps.DeleteFunc(a.reserved, func(_ types.UID, of podgroup.Ref) bool { return of == gang })
		a.denied[gang] = cause
	}
	next := a.queued.UnsortedList()
	a.current, a.queued = nil, sets.New[podgroup.Ref]()
	return next
}

// reopen notes that the cluster has changed, and returns the gangs to try again.
func (a *attempts) reopen() []podgroup.Ref {
	if a.current != nil {
		a.current.outdated = true
	}
	again := slices.Collect(maps.Keys(a.denied))
	clear(a.denied)
	return again
}
