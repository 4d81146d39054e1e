package follow

import (
	"context"
	"errors"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/proxy/expose"
	"outrigger.dev/outrigger/proxy/protocol"
)

// wants are what one pass finds that a namespace needs in the target, its protection aside.
type wants struct {
	uses map[copies.Ref]use
	// present are this session's copies.
	present map[copies.Ref]metav1.Object
	remarks []remark
}

func (o *Outpost) wantsOf(ctx context.Context, s *site, pods []*corev1.Pod, around *surroundings, called []*corev1.Service) (*wants, error) {
	w := &wants{uses: map[copies.Ref]use{}, present: o.removable(s)}
	if !o.session.Member().Draining() {
		for _, ref := range around.lasting(w.present) {
			w.uses[ref] = use{}
		}
	}
	for _, pod := range pods {
		for _, ref := range around.needs(pod) {
			w.uses[ref] = use{pods: append(w.uses[ref].pods, pod)}
		}
	}
	o.wantEntries(w, around, pods)
	for _, service := range called {
		if leadsToDelegates(around, service, w) {
			continue
		}
		if err := o.wantOffer(ctx, w, service); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// sync brings the copies in a namespace up to date, and removes those that nothing needs.
func (o *Outpost) sync(ctx context.Context, namespace string) error {
	s, called := o.siteOf(namespace), o.calledIn(namespace)
	if len(o.users(o.session.Node, namespace))+len(called) > 0 {
		s = o.useSite(namespace)
	} else if s == nil {
		return nil
	}
	var unsurveyed bool
	s.edit(func() { s.passing, unsurveyed = true, s.unsurveyed })
	defer s.edit(func() { s.passing = false })
	if unsurveyed {
		if err := o.survey(ctx, s, namespace); err != nil {
			return err
		}
	}

	began := time.Now()
	pods, around := o.users(o.session.Node, namespace), o.surroundingsIn(namespace)
	w, err := o.wantsOf(ctx, s, pods, around, called)
	if err != nil {
		return err
	}
	p, err := o.protect(ctx, s, namespace, nil)
	if p != nil {
		w.remarks = append(w.remarks, p.remarks...)
		for pod := range p.refusals {
			if protocol.Pending(pod) {
				o.recall(pod)
			}
		}
	}
	err = errors.Join(err, o.ensureAll(ctx, s, w.uses), o.removeAll(ctx, s, w, began))
	o.tell(s, w)

	var closed bool
	s.edit(func() {
		maps.DeleteFunc(s.records, func(ref copies.Ref, r record) bool {
			_, wanted := w.uses[ref]
			closed = closed || r.refusal != nil && apierrors.IsForbidden(r.refusal)
			return !wanted && r.usedAt.Before(began)
		})
	})
	switch {
	case len(pods)+len(called) > 0:
	case (closed || apierrors.IsForbidden(err)) && o.isClosed(ctx, namespace):
		// The agent removes what is left, and the watches may never hear of that.
		o.leaveSite(namespace, began)
		return nil
	case len(w.uses)+len(w.present) == 0 && !o.leaveSite(namespace, began.Add(-linger)):
		o.queue.AddAfter(namespace, linger)
	}
	return err
}

// ensureAll does the Ingresses and ServiceExports last, as they may lead only to the Services that are in place.
func (o *Outpost) ensureAll(ctx context.Context, s *site, uses map[copies.Ref]use) error {
	pass := func(last bool, backends sets.Set[string]) error {
		var group errgroup.Group
		group.SetLimit(copiers)
		for ref, u := range uses {
			if last != leadsToService(ref) {
				continue
			}
			group.Go(func() error {
				u.backends = backends
				r, err := o.ensure(ctx, s, ref, u)
				if u.isEntry && err == nil && !r.ours {
					r.entry = &expose.Entry{} // The ports of an earlier one may be another Service's by now.
				}
				if r.entry != nil {
					o.Exposer.Report(cache.MetaObjectToName(u.made.from), o.session.Node, *r.entry)
				}
				if err == nil && !r.recheckAt.IsZero() {
					o.queue.AddAfter(ref.Namespace, time.Until(r.recheckAt))
				}
				return err
			})
		}
		return group.Wait()
	}
	// An Ingress must not lose its address because a request about a Service has failed.
	if err := pass(false, nil); err != nil {
		return err
	}
	backends := sets.New[string]()
	for ref, u := range uses {
		if r, _ := s.record(ref); ref.Kind == copies.Services && u.made == nil && (r.ours || r.reason == reasonNotCopied && o.hasCopy(s, ref)) {
			backends.Insert(ref.Name)
		}
	}
	return pass(true, backends)
}

func (o *Outpost) hasCopy(s *site, ref copies.Ref) bool {
	return o.removable(s)[ref] != nil
}

func (o *Outpost) removeAll(ctx context.Context, s *site, w *wants, since time.Time) error {
	var group errgroup.Group
	group.SetLimit(copiers)
	for ref, object := range w.present {
		if _, wanted := w.uses[ref]; !wanted && !ref.Kind.Protective() {
			group.Go(func() error { return o.remove(ctx, s, ref, object, since) })
		}
	}
	return group.Wait()
}
