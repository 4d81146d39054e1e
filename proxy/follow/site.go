package follow

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// site is what an outpost knows of one namespace. A target lets a source watch only those
// that are open to it, so each has its own watches, for as long as it is in use.
type site struct {
	// copies shows every source's, because one may rely on another's until that goes.
	copies *watches
	close  context.CancelFunc
	// usedAt is under the outpost's lock.
	usedAt time.Time

	mu      sync.Mutex
	records map[copies.Ref]record
	// told holds the events that the pods have had.
	told sets.Set[notice]
	// unsurveyed is set until the copies that an earlier session left are watched.
	unsurveyed bool
	// passing is set while sync is at work.
	passing bool
}

// linger keeps a namespace's watches for its next pod, and for the copies that they have yet to show.
const linger = time.Minute

func (s *site) record(ref copies.Ref) (record, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, known := s.records[ref]
	return r, known
}

func (s *site) setRecord(ref copies.Ref, r record) {
	s.edit(func() { s.records[ref] = r })
}

func (s *site) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// siteOf returns nil for a namespace that is not in use.
func (o *Outpost) siteOf(namespace string) *site {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sites[namespace]
}

// useSite returns a namespace's site, which then stays for a while.
func (o *Outpost) useSite(namespace string) *site {
	o.mu.Lock()
	defer o.mu.Unlock()
	s := o.sites[namespace]
	if s == nil {
		lifetime, cancel := context.WithCancel(o.lifetime)
		s = &site{close: cancel, records: map[copies.Ref]record{}, copies: &watches{
			lifetime: lifetime, client: o.metadata, session: o.session, namespace: namespace, selector: v1alpha1.SourceIDLabel, changed: func(copies.Ref) { o.revisit(namespace) },
		}}
		o.sites[namespace] = s
	}
	s.usedAt = time.Now()
	return s
}

// leaveSite ends the watches of a namespace, unless it was used after a time. It reports whether it did.
func (o *Outpost) leaveSite(namespace string, unusedSince time.Time) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if s := o.sites[namespace]; s != nil && s.usedAt.Before(unusedSince) {
		s.close()
		delete(o.sites, namespace)
	}
	return o.sites[namespace] == nil
}

func (o *Outpost) allSites() map[string]*site {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.sites)
}

// Survey has the outpost look for the copies that an earlier session left in a namespace.
func (o *Outpost) Survey(namespace string) {
	if member := o.session.Member(); member.Spec.Self || !member.Serves(namespace) {
		return
	}
	s := o.useSite(namespace)
	s.edit(func() { s.unsurveyed = true })
	o.revisit(namespace)
}

// survey watches the kinds of which a namespace has copies of ours.
func (o *Outpost) survey(ctx context.Context, s *site, namespace string) error {
	for _, kind := range copies.Disposable {
		found, err := o.metadata.Resource(kind.Resource).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: o.session.Labels.String(), Limit: 1})
		switch {
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err): // Then none was made, or none is ours to remove.
		case err != nil:
			return err
		case len(found.Items) > 0 && !cache.WaitFor(ctx, "", s.copies.start(kind).HasSyncedChecker()):
			return fmt.Errorf("watching each %s: %w", kind.Name, ctx.Err())
		}
	}
	s.edit(func() { s.unsurveyed = false })
	return nil
}

// removable returns this session's own copies.
func (o *Outpost) removable(s *site) map[copies.Ref]metav1.Object {
	found := s.copies.all()
	maps.DeleteFunc(found, func(ref copies.Ref, object metav1.Object) bool {
		return !o.owns(object) || ref.MadeByEachCluster() || object.GetDeletionTimestamp() != nil
	})
	return found
}

func (o *Outpost) owns(object metav1.Object) bool {
	return copies.Is(object) && labels.ValidatedSetSelector(o.session.Labels).Matches(labels.Set(object.GetLabels()))
}
