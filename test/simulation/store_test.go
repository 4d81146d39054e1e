package simulation

import (
	"errors"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// An API server's answers.
var (
	errNotFound      = errors.New("not found")
	errAlreadyExists = errors.New("already exists")
	errConflict      = errors.New("conflict")
	errInvalid       = errors.New("invalid")
	errForbidden     = errors.New("forbidden by admission")
)

type object[T any] interface {
	comparable
	metav1.Object
	DeepCopy() T
}

// snapshot is all objects of one kind at one moment. It is never edited.
type snapshot[T object[T]] []T

// get returns the object of that name, or nil.
func (s snapshot[T]) get(name string) (found T) {
	for _, obj := range s {
		if obj.GetName() == name {
			return obj
		}
	}
	return found
}

// store is one kind in one API server. It keeps every version, for the caches.
type store[T object[T]] struct {
	history []snapshot[T]
	// uidPrefix keeps UIDs apart across stores.
	uidPrefix string
}

func newStore[T object[T]](uidPrefix string) *store[T] {
	return &store[T]{history: []snapshot[T]{nil}, uidPrefix: uidPrefix}
}

func (s *store[T]) version() int      { return len(s.history) - 1 }
func (s *store[T]) live() snapshot[T] { return s.history[s.version()] }

// precondition names the object that a write is for. An empty UID or version
// matches any.
type precondition struct {
	name    string
	uid     types.UID
	version string
}

func sameName(obj metav1.Object) precondition { return precondition{name: obj.GetName()} }

func sameUID(obj metav1.Object) precondition {
	return precondition{name: obj.GetName(), uid: obj.GetUID()}
}

func sameVersion(obj metav1.Object) precondition {
	return precondition{name: obj.GetName(), uid: obj.GetUID(), version: obj.GetResourceVersion()}
}

func (s *store[T]) create(obj T) error {
	var none T
	if s.live().get(obj.GetName()) != none {
		return errAlreadyExists
	}
	obj = obj.DeepCopy()
	version := strconv.Itoa(s.version() + 1)
	obj.SetUID(types.UID(s.uidPrefix + version))
	obj.SetResourceVersion(version)
	s.history = append(s.history, append(slices.Clone(s.live()), obj))
	return nil
}

// errUnchanged ends an update that succeeds without making a new version.
var errUnchanged = errors.New("unchanged")

// update changes an object, and removes it once nothing holds up its deletion.
func (s *store[T]) update(want precondition, change func(T) error) error {
	i := slices.IndexFunc(s.live(), func(obj T) bool { return obj.GetName() == want.name })
	if i < 0 {
		return errNotFound
	}
	obj := s.live()[i]
	if want.uid != "" && want.uid != obj.GetUID() || want.version != "" && want.version != obj.GetResourceVersion() {
		return errConflict
	}
	obj = obj.DeepCopy()
	if err := change(obj); errors.Is(err, errUnchanged) {
		return nil
	} else if err != nil {
		return err
	}
	obj.SetResourceVersion(strconv.Itoa(s.version() + 1))

	next := slices.Clone(s.live())
	next[i] = obj
	if grace := obj.GetDeletionGracePeriodSeconds(); grace != nil && *grace == 0 && len(obj.GetFinalizers()) == 0 {
		next = slices.Delete(next, i, i+1)
	}
	s.history = append(s.history, next)
	return nil
}

// cache is an informer: it may be any distance behind, and never goes back.
type cache[T object[T]] struct {
	store   *store[T]
	version int
}

// cacheOf returns a cache that starts up to lag versions behind.
func cacheOf[T object[T]](s *store[T], lag int) *cache[T] {
	return &cache[T]{store: s, version: max(0, s.version()-lag)}
}

func (c *cache[T]) list() snapshot[T] { return c.store.history[c.version] }

// advance takes in one watch event, and reports whether there was one.
func (c *cache[T]) advance() bool {
	if c.version == c.store.version() {
		return false
	}
	c.version++
	return true
}
