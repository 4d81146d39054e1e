// Package sweep removes the copies that their source has left behind: it was revoked, rebuilt
// or out of reach when their last pod ended. It never removes a claim.
package sweep

import (
	"context"
	"errors"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/target/chaperon"
)

// interval is the time between two sweeps. A copy goes when two in a row find it unneeded, which
// leaves a source the time between making a copy and offering its pod.
const interval = 30 * time.Second

type sweeper struct {
	cached client.Client
	// live is for the copies. To watch them would keep the name of each in memory, for little gain.
	live client.Reader
	// publishing is told which namespaces have a published copy.
	publishing func(namespaces []string)
	// suspects holds the version of each copy that the last sweep found unneeded.
	suspects map[copies.Ref]string
}

// Setup adds the sweeps to mgr. They run on the leader, with a pause between them that is the usual one for 0.
func Setup(mgr ctrl.Manager, pause time.Duration, publishing func(namespaces []string)) error {
	s := &sweeper{cached: mgr.GetClient(), live: mgr.GetAPIReader(), publishing: publishing}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		wait.UntilWithContext(ctx, func(lifetime context.Context) {
			ctx, cancel := context.WithTimeout(lifetime, 2*interval)
			defer cancel()
			if err := s.sweep(ctx); err != nil && lifetime.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot sweep the copies; will try again")
			}
		}, max(pause, interval))
		return nil
	}))
}

func (s *sweeper) sweep(ctx context.Context) (err error) {
	found := &contents{copies: map[copies.Ref]metav1.Object{}, published: sets.New[copies.Ref](), now: time.Now()}
	// The pods last, so that none that came meanwhile is missed.
	for _, read := range []func(context.Context, *contents) error{s.readCopies, s.readPublishers, s.readPods} {
		if err := read(ctx, found); err != nil {
			return errors.Join(err, s.removeLapsed(ctx))
		}
	}
	before := s.suspects
	s.suspects = map[copies.Ref]string{}
	for ref := range found.unneeded() {
		object := found.copies[ref]
		if s.suspects[ref] = object.GetResourceVersion(); before[ref] == s.suspects[ref] {
			err = errors.Join(err, s.remove(ctx, ref, object))
		}
	}
	return err
}

// removeLapsed is for a sweep that has failed, which must not leave a drain blocked.
func (s *sweeper) removeLapsed(ctx context.Context) error {
	budgets, err := copies.List(ctx, s.live, copies.Budgets)
	for i := range budgets {
		if budget := &budgets[i]; copies.Lapsed(budget, time.Now()) {
			err = errors.Join(err, s.remove(ctx, refTo(copies.Budgets, budget), budget))
		}
	}
	return err
}

func (s *sweeper) readCopies(ctx context.Context, found *contents) error {
	for _, kind := range copies.Disposable {
		objects, err := copies.List(ctx, s.live, kind)
		if err != nil {
			return err
		}
		for i := range objects {
			found.copies[refTo(kind, &objects[i])] = &objects[i]
		}
	}
	var services corev1.ServiceList
	var ingresses networkingv1.IngressList
	marked := client.HasLabels{v1alpha1.SourceIDLabel}
	err := errors.Join(s.live.List(ctx, &services, marked), s.live.List(ctx, &ingresses, marked))
	found.services, found.ingresses = services.Items, ingresses.Items
	return err
}

func (s *sweeper) readPublishers(ctx context.Context, found *contents) error {
	namespaces, answers := sets.New[string](), map[[2]string]bool{}
	for ref, object := range found.copies {
		publisher, published := copies.PublisherOf(object)
		if !published {
			continue
		}
		question := [2]string{ref.Namespace, publisher.String()}
		if _, asked := answers[question]; !asked {
			var err error
			if answers[question], err = s.hasAccess(ctx, publisher, ref.Namespace); err != nil {
				return err
			}
		}
		if answers[question] {
			found.published.Insert(ref)
			namespaces.Insert(ref.Namespace)
		}
	}
	s.publishing(sets.List(namespaces))
	return nil
}

func (s *sweeper) hasAccess(ctx context.Context, publisher copies.Publisher, namespace string) (bool, error) {
	// A binding outlives its ServiceAccount, whose tokens do not.
	if home, name, err := serviceaccount.SplitUsername(publisher.User); err == nil {
		var accounts corev1.ServiceAccountList
		if err := s.live.List(ctx, &accounts, client.InNamespace(home), client.MatchingFields{metav1.ObjectNameField: name}); err != nil || len(accounts.Items) == 0 {
			return false, err
		}
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: publisher.User, Groups: publisher.Groups,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "update", Resource: copies.Services.Resource.Resource},
	}}
	err := s.cached.Create(ctx, review)
	return review.Status.Allowed, err
}

func (s *sweeper) readPods(ctx context.Context, found *contents) error {
	var chaperons v1alpha1.PodChaperonList
	var pods corev1.PodList
	if err := errors.Join(s.cached.List(ctx, &chaperons, client.UnsafeDisableDeepCopy),
		s.cached.List(ctx, &pods, client.HasLabels{v1alpha1.SourceIDLabel}, client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	made := sets.New[types.UID]()
	for i := range pods.Items {
		if pod := &pods.Items[i]; !podstatus.Terminal(&pod.Status) {
			found.pods = append(found.pods, pod)
			made.Insert(pod.UID)
		}
	}
	for i := range chaperons.Items {
		if c := &chaperons.Items[i]; !c.Status.Phase.Final() && !made.Has(c.Status.PodUID) {
			// One that cannot be read will make no pod.
			if pod, err := chaperon.HeldPod(c); err == nil {
				found.pods = append(found.pods, pod)
			}
		}
	}
	return nil
}

func (s *sweeper) remove(ctx context.Context, ref copies.Ref, object metav1.Object) error {
	doomed := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
	doomed.SetGroupVersionKind(ref.Kind.GroupVersionKind())
	err := s.cached.Delete(ctx, doomed, client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())})
	if err == nil {
		klog.FromContext(ctx).Info("Removed a copy that its source left behind", "kind", ref.Kind.Name, "copy", klog.KObj(object), "source", object.GetLabels()[v1alpha1.SourceIDLabel])
	}
	if apierrors.IsConflict(err) {
		return nil // Its source is at work on it.
	}
	return client.IgnoreNotFound(err)
}
