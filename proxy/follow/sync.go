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

	"outrigger.dev/outrigger/internal/copies"
)

// sync brings the copies in a namespace up to date, and removes those that nothing needs.
func (o *Outpost) sync(ctx context.Context, namespace string) error {
	s := o.siteOf(namespace)
	if len(o.users(o.session.Node, namespace)) > 0 {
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
	pods, around, present := o.users(o.session.Node, namespace), o.surroundingsIn(namespace), o.removable(s)
	users := map[copies.Ref][]*corev1.Pod{}
	if !o.session.Member().Draining() {
		for _, ref := range around.lasting(present) {
			users[ref] = nil
		}
	}
	for _, pod := range pods {
		for _, ref := range around.needs(pod) {
			users[ref] = append(users[ref], pod)
		}
	}
	err := errors.Join(o.ensureAll(ctx, s, users), o.removeAll(ctx, s, present, users, began))
	o.tell(s, pods, users, around)

	var closed bool
	s.edit(func() {
		maps.DeleteFunc(s.records, func(ref copies.Ref, r record) bool {
			_, wanted := users[ref]
			closed = closed || r.refusal != nil && apierrors.IsForbidden(r.refusal)
			return !wanted && r.usedAt.Before(began)
		})
	})
	switch {
	case len(pods) > 0:
	case (closed || apierrors.IsForbidden(err)) && o.isClosed(ctx, namespace):
		// The agent removes what is left, and the watches may never hear of that.
		o.leaveSite(namespace, began)
		return nil
	case len(users)+len(present) == 0 && !o.leaveSite(namespace, began.Add(-linger)):
		o.queue.AddAfter(namespace, linger)
	}
	return err
}

// ensureAll does the Ingresses last, as they may lead only to the Services that are in place.
func (o *Outpost) ensureAll(ctx context.Context, s *site, users map[copies.Ref][]*corev1.Pod) error {
	pass := func(ingresses bool, backends sets.Set[string]) error {
		var group errgroup.Group
		group.SetLimit(copiers)
		for ref, pods := range users {
			if ingresses != (ref.Kind == copies.Ingresses) {
				continue
			}
			group.Go(func() error {
				r, err := o.ensure(ctx, s, ref, use{pods: pods, backends: backends})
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
	for ref := range users {
		if r, _ := s.record(ref); ref.Kind == copies.Services && (r.ours || r.reason == reasonNotCopied && o.hasCopy(s, ref)) {
			backends.Insert(ref.Name)
		}
	}
	return pass(true, backends)
}

func (o *Outpost) hasCopy(s *site, ref copies.Ref) bool {
	return o.removable(s)[ref] != nil
}

func (o *Outpost) removeAll(ctx context.Context, s *site, present map[copies.Ref]metav1.Object, users map[copies.Ref][]*corev1.Pod, since time.Time) error {
	var group errgroup.Group
	group.SetLimit(copiers)
	for ref, object := range present {
		if _, wanted := users[ref]; !wanted {
			group.Go(func() error { return o.remove(ctx, s, ref, object, since) })
		}
	}
	return group.Wait()
}
