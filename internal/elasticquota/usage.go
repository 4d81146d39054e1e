package elasticquota

import (
	"maps"

	"outrigger.dev/outrigger/internal/resources"
)

// Usage holds what each namespace uses.
type Usage map[string]resources.Amounts

// Add counts requests against a namespace.
func (u Usage) Add(namespace string, requests resources.Amounts) { u.change(namespace, requests, 1) }

// Remove undoes Add.
func (u Usage) Remove(namespace string, requests resources.Amounts) {
	u.change(namespace, requests, -1)
}

func (u Usage) change(namespace string, requests resources.Amounts, sign int64) {
	used := u[namespace]
	if used == nil {
		used = resources.Amounts{}
		u[namespace] = used
	}
	for name, amount := range requests {
		if used[name] += sign * amount; used[name] == 0 {
			delete(used, name)
		}
	}
	if len(used) == 0 {
		delete(u, namespace)
	}
}

// Clone returns a copy that shares nothing.
func (u Usage) Clone() Usage {
	clone := make(Usage, len(u))
	for namespace, used := range u {
		clone[namespace] = maps.Clone(used)
	}
	return clone
}
