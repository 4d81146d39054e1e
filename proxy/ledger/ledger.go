// Package ledger knows where each proxy pod is, or is on its way to. It never
// counts too few: an offer is entered before it is sent, and stays until its claim is.
package ledger

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/proxy/placement"
)

// Entry is a proxy pod that has not ended. It is never modified.
type Entry struct {
	Pod *corev1.Pod
	// Claim and Offer are zero if it has none. A pod that is moving has both.
	Claim, Offer placement.Place
}

// Places returns each place that the pod may end up in.
func (e *Entry) Places() []placement.Place {
	return slices.DeleteFunc(slices.Compact([]placement.Place{e.Claim, e.Offer}), func(p placement.Place) bool { return p.Node == "" })
}

// Ledger is safe for concurrent use. The zero value is empty.
type Ledger struct {
	observers []func(before, after *Entry)

	mu         sync.RWMutex
	namespaces map[string]map[string]*Entry
}

// Observe registers a function for each change. Either entry may be nil. It must
// not block, or call the ledger's writer. Call it before the first Set.
func (l *Ledger) Observe(observer func(before, after *Entry)) {
	l.observers = append(l.observers, observer)
}

// Set replaces the entry of a pod, or removes it for nil.
func (l *Ledger) Set(name cache.ObjectName, entry *Entry) {
	before := l.swap(name, entry)
	if before == entry || before != nil && entry != nil && *before == *entry {
		return
	}
	for _, observer := range l.observers {
		observer(before, entry)
	}
}

func (l *Ledger) swap(name cache.ObjectName, entry *Entry) (before *Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	pods := l.namespaces[name.Namespace]
	before = pods[name.Name]
	switch {
	case entry == nil:
		if delete(pods, name.Name); len(pods) == 0 {
			delete(l.namespaces, name.Namespace)
		}
	case pods != nil:
		pods[name.Name] = entry
	default:
		if l.namespaces == nil {
			l.namespaces = map[string]map[string]*Entry{}
		}
		l.namespaces[name.Namespace] = map[string]*Entry{name.Name: entry}
	}
	return before
}

// Namespaces returns those that have entries, in no order.
func (l *Ledger) Namespaces() []string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Collect(maps.Keys(l.namespaces))
}

// In returns the entries of a namespace, in no order.
func (l *Ledger) In(namespace string) []*Entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Collect(maps.Values(l.namespaces[namespace]))
}
