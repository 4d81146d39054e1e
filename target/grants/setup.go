// Package grants gives the identities that Sources and ClusterSources name the
// roles that a source needs, where it may use them, and takes them back.
package grants

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Setup adds the controller to mgr, whose scheme must know RBAC and v1alpha1.
// It runs on the leader.
func Setup(mgr ctrl.Manager, gate *Gate) error {
	// Sources share bindings and are few, so any change reconciles them all.
	everything := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request {
		return []ctrl.Request{{}}
	})
	inClosedNamespace := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, chaperon client.Object) []ctrl.Request {
		if closed, err := gate.closedTo(ctx, mgr.GetClient(), chaperon.(*v1alpha1.PodChaperon)); err == nil && !closed {
			return nil
		}
		return []ctrl.Request{{}}
	})
	b := ctrl.NewControllerManagedBy(mgr).Named("grants").
		WithOptions(controller.Options{
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](100*time.Millisecond, 30*time.Second),
		}).
		Watches(&v1alpha1.ClusterSource{}, everything).
		Watches(&v1alpha1.Source{}, everything).
		Watches(&corev1.Namespace{}, everything).
		Watches(&v1alpha1.PodChaperon{}, inClosedNamespace, builder.WithPredicates(predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }}))

	r := &reconciler{Gate: gate, client: mgr.GetClient(), live: mgr.GetAPIReader(), clusterBindings: map[string]client.Reader{}, bindings: map[string]client.Reader{}}
	// The agent may list bindings only by name. A field selector matches one, so each name has its own cache.
	watch := func(readers map[string]client.Reader, kind client.Object, name string) error {
		one, err := cache.New(mgr.GetConfig(), cache.Options{
			HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
			DefaultFieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name), DefaultTransform: cache.TransformStripManagedFields(),
		})
		if err != nil {
			return fmt.Errorf("make the cache of the bindings named %s: %w", name, err)
		}
		readers[name], b = one, b.WatchesRawSource(source.Kind(one, kind, everything))
		return mgr.Add(managedCache{one})
	}
	err := errors.Join(
		watch(r.clusterBindings, &rbacv1.ClusterRoleBinding{}, sourceRole), watch(r.clusterBindings, &rbacv1.ClusterRoleBinding{}, readerRole),
		watch(r.bindings, &rbacv1.RoleBinding{}, sourceRole), watch(r.bindings, &rbacv1.RoleBinding{}, closingRole))
	if err != nil {
		return err
	}
	return b.Complete(r)
}

// managedCache has the manager start a cache with its own, before any controller.
type managedCache struct{ cache.Cache }

func (c managedCache) GetCache() cache.Cache { return c.Cache }
