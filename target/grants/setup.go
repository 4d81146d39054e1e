// Package grants gives the identities that Sources and ClusterSources name the
// roles that a source needs, and takes them back.
package grants

import (
	"context"
	"fmt"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// CacheOptions must be part of the manager's cache options: the agent may list
// RoleBindings of one name only.
func CacheOptions() map[client.Object]cache.ByObject {
	return map[client.Object]cache.ByObject{&rbacv1.RoleBinding{}: {Field: named(sourceRole)}}
}

// Setup adds the controller to mgr, whose scheme must know RBAC and v1alpha1.
// It runs on the leader.
func Setup(mgr ctrl.Manager) error {
	// Sources share bindings and are few, so any change reconciles them all.
	everything := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request {
		return []ctrl.Request{{}}
	})
	builder := ctrl.NewControllerManagedBy(mgr).Named("grants").
		WithOptions(controller.Options{
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](100*time.Millisecond, 30*time.Second),
		}).
		Watches(&v1alpha1.ClusterSource{}, everything).
		Watches(&v1alpha1.Source{}, everything).
		Watches(&rbacv1.RoleBinding{}, everything)

	r := &reconciler{client: mgr.GetClient(), clusterBindings: map[string]client.Reader{}}
	for _, role := range []string{sourceRole, readerRole} {
		// A field selector matches one name, so each binding has its own cache.
		one, err := cache.New(mgr.GetConfig(), cache.Options{
			HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
			DefaultFieldSelector: named(role),
		})
		if err != nil {
			return fmt.Errorf("make the cache of ClusterRoleBinding %s: %w", role, err)
		}
		if err := mgr.Add(managedCache{one}); err != nil {
			return err
		}
		r.clusterBindings[role] = one
		builder = builder.WatchesRawSource(source.Kind[client.Object](one, &rbacv1.ClusterRoleBinding{}, everything))
	}
	return builder.Complete(r)
}

func named(name string) fields.Selector {
	return fields.OneTermEqualSelector("metadata.name", name)
}

// managedCache has the manager start a cache with its own, before any controller.
type managedCache struct{ cache.Cache }

func (c managedCache) GetCache() cache.Cache { return c.Cache }
