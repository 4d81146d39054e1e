package capacity

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/resources"
)

// ledger is what each namespace uses. A pod counts from when it is given a node, so a burst cannot
// overtake the cache. It is not safe for concurrent use.
type ledger struct {
	pods map[types.UID]charge
	// used is for all of those pods, and bound leaves out those whose binding has not been seen.
	used, bound elasticquota.Usage
	// priorities counts the pods of each, by namespace.
	priorities map[string]map[int32]int
}

type charge struct {
	namespace string
	requests  resources.Amounts
	bound     bool
	priority  int32
}

func newLedger() *ledger {
	return &ledger{pods: map[types.UID]charge{}, used: elasticquota.Usage{}, bound: elasticquota.Usage{}, priorities: map[string]map[int32]int{}}
}

// set counts a pod in place of what it counted for before, and reports whether that is a change.
func (l *ledger) set(uid types.UID, c charge) bool {
	if before, known := l.pods[uid]; known && (before.bound && !c.bound || before.bound == c.bound && maps.Equal(before.requests, c.requests)) {
		return false
	}
	l.remove(uid)
	if l.pods[uid] = c; l.priorities[c.namespace] == nil {
		l.priorities[c.namespace] = map[int32]int{}
	}
	l.priorities[c.namespace][c.priority]++
	if l.used.Add(c.namespace, c.requests); c.bound {
		l.bound.Add(c.namespace, c.requests)
	}
	return true
}

func (l *ledger) remove(uid types.UID) {
	c, known := l.pods[uid]
	if !known {
		return
	}
	delete(l.pods, uid)
	if l.used.Remove(c.namespace, c.requests); c.bound {
		l.bound.Remove(c.namespace, c.requests)
	}
	counts := l.priorities[c.namespace]
	if counts[c.priority]--; counts[c.priority] == 0 {
		delete(counts, c.priority)
	}
	if len(counts) == 0 {
		delete(l.priorities, c.namespace)
	}
}

// hasBelow reports whether a namespace has a pod of lower priority.
func (l *ledger) hasBelow(namespace string, priority int32) bool {
	for other := range l.priorities[namespace] {
		if other < priority {
			return true
		}
	}
	return false
}

// unreserve keeps a pod whose binding was reported to have failed, and was made all the same.
func (l *ledger) unreserve(uid types.UID) {
	if !l.pods[uid].bound {
		l.remove(uid)
	}
}

// share is one pod's part of what a unit requests.
type share struct {
	uid      types.UID
	requests resources.Amounts
}

// uncounted returns the sum of the shares that are not in the ledger yet.
func (l *ledger) uncounted(shares []share) resources.Amounts {
	sum := resources.Amounts{}
	for _, s := range shares {
		if _, counted := l.pods[s.uid]; counted {
			continue
		}
		for name, amount := range s.requests {
			sum[name] += amount
		}
	}
	return sum
}
