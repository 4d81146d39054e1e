// Package targets turns each ClusterTarget and Target into a member of the fleet
// and a virtual node, says whether it is Ready, and drains it when it is deleted.
package targets

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"outrigger.dev/outrigger/internal/accelerators"
	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/exclusive"
	"outrigger.dev/outrigger/internal/kubeconfig"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/dispatch"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/state"
	"outrigger.dev/outrigger/proxy/virtualnode"
)

const workers = 4

// Options configure the controller.
type Options struct {
	Fleet      *fleet.Fleet
	Dispatcher *dispatch.Dispatcher
	State      *state.State
	Nodes      *virtualnode.Nodes
	Recorder   events.EventRecorder
	Models     accelerators.Table
	// NodeInformer shows the virtual nodes.
	NodeInformer cache.SharedIndexInformer
	// Synced is closed when that cache, and the dispatcher's, are complete.
	Synced <-chan struct{}
	// Plugins may be used by ClusterProfiles, and by kubeconfigs in Namespace.
	Plugins   kubeconfig.Plugins
	Namespace string
	// Endpoint is this replica's kubelet API, if it has one.
	Endpoint netip.AddrPort
	// SilenceTimeout is how long a target may fail before its node is tainted.
	SilenceTimeout time.Duration
}

// Setup adds the controller to the manager. Connections last until ctx ends.
func Setup(ctx context.Context, mgr ctrl.Manager, options Options) (*Controller, error) {
	if err := addIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return nil, err
	}
	r := &Controller{
		Options:      options,
		lifetime:     ctx,
		leadingSince: sync.OnceValue(time.Now),
		client:       mgr.GetClient(),
		keyring:      &keyring{cached: mgr.GetCache(), live: mgr.GetAPIReader(), self: mgr.GetConfig(), plugins: options.Plugins, namespace: options.Namespace, keys: map[string]key{}},
	}
	nodeOfTarget := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
		return []ctrl.Request{requestFor(declared.Of(obj).Node())}
	})
	// A standby has no queue. A new leader begins with every target.
	var queue atomic.Pointer[workqueue.TypedRateLimitingInterface[ctrl.Request]]
	revisit := func(node string) {
		if q := queue.Load(); q != nil && node != "" {
			(*q).Add(requestFor(node))
		}
	}
	options.State.Observe(func(c *state.Change) {
		revisit(c.Rejects)
		revisit(c.Taught)
		if entry := cmp.Or(c.After, c.Before); entry != nil && exclusive.Of(entry.Pod).Key != "" && (c.Before == nil || c.After == nil || c.Before.Offer != c.After.Offer) {
			for _, place := range slices.Concat(c.Before.Places(), c.After.Places()) {
				revisit(place.Node)
			}
		}
	})
	options.Fleet.Observe(func(_, after *fleet.State) {
		if after != nil {
			revisit(after.Node)
		}
	})
	return r, ctrl.NewControllerManagedBy(mgr).
		Named("target").
		Watches(&v1alpha1.ClusterTarget{}, nodeOfTarget).
		Watches(&v1alpha1.Target{}, nodeOfTarget).
		WatchesMetadata(secretMetadata(), handler.EnqueueRequestsFromMapFunc(r.usersOfSecret)).
		WatchesRawSource(&source.Informer{Informer: options.NodeInformer, Handler: &handler.EnqueueRequestForObject{}}).
		WatchesRawSource(source.Func(func(_ context.Context, q workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
			queue.Store(&q)
			return nil
		})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			ReconciliationTimeout:   30 * time.Second,
			RateLimiter:             worker.Backoff[ctrl.Request](),
		}).
		Complete(r)
}

func (r *Controller) usersOfSecret(ctx context.Context, secret client.Object) []ctrl.Request {
	users, err := declared.List(ctx, r.client, client.MatchingFields{bySecret: client.ObjectKeyFromObject(secret).String()})
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot find the targets that use a Secret", "secret", client.ObjectKeyFromObject(secret))
	}
	requests := make([]ctrl.Request, len(users))
	for i, target := range users {
		requests[i] = requestFor(target.Node())
	}
	return requests
}

func requestFor(node string) ctrl.Request {
	return ctrl.Request{NamespacedName: types.NamespacedName{Name: node}}
}
