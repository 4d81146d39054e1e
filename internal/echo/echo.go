// Package echo keeps a controller from deciding on an object that it has just
// replaced. Such a decision is safe, because its write is conditional, but the
// write would be wasted.
package echo

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
)

// patience is far longer than a healthy watch lags.
const patience = 10 * time.Second

// Tracker remembers which versions of objects were written over.
type Tracker struct {
	replaced *cache.Expiring
}

// NewTracker returns an empty Tracker.
func NewTracker() Tracker {
	return Tracker{replaced: cache.NewExpiring()}
}

// Wrote records a write that turned before into the given version. A write that
// changed nothing brings no watch event, so it is not waited for.
func (t Tracker) Wrote(before metav1.Object, resourceVersion string) {
	if before.GetResourceVersion() != resourceVersion {
		t.Changed(before)
	}
}

// Changed records a write that is known to have changed before.
func (t Tracker) Changed(before metav1.Object) {
	t.replaced.Set(before.GetUID(), before.GetResourceVersion(), patience)
}

// Awaited reports whether a newer version of cached is on its way to the cache.
func (t Tracker) Awaited(cached metav1.Object) bool {
	version, ok := t.replaced.Get(cached.GetUID())
	return ok && version == cached.GetResourceVersion()
}
