package summary

import (
	"cmp"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Scale weighs every pod of the cluster as it passes by, so that no cache needs to hold them. It is
// a sieve.Tap. The zero value is ready.
type Scale struct {
	mu   sync.Mutex
	load *Load
	// next is the load of a list that has not ended, or nil.
	next *Load
	// changed is nil until this replica leads.
	changed func()
}

// Restart implements sieve.Tap.
func (s *Scale) Restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next = &Load{}
}

// Complete implements sieve.Tap.
func (s *Scale) Complete() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.load, s.next = s.next, nil
	s.announce()
}

// See implements sieve.Tap.
func (s *Scale) See(object client.Object, deleted bool) {
	pod := object.(*corev1.Pod)
	if deleted {
		pod = nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if cmp.Or(s.next, s.load).Set(client.ObjectKeyFromObject(object), pod) && s.next == nil {
		s.announce()
	}
}

func (s *Scale) announce() {
	if s.changed != nil {
		s.changed()
	}
}

func (s *Scale) observe(changed func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed = changed
}

// read must not be called before the first list has ended.
func (s *Scale) read(use func(*Load)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use(s.load)
}
