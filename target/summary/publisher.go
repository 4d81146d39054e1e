package summary

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/nodegroups"
	"outrigger.dev/outrigger/internal/optional"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// writeInterval is the least time between two writes.
const writeInterval = time.Second

// CacheLimits keep a manager's cache to the one ConfigMap that the agent may watch. Setup needs them.
func CacheLimits() map[client.Object]cache.ByObject {
	return map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {
		Namespaces: map[string]cache.Config{metav1.NamespaceSystem: {}},
		Field:      fields.OneTermEqualSelector(metav1.ObjectNameField, nodegroups.StatusName),
	}}
}

// Setup adds to mgr the controller that publishes the summary. It runs on the
// leader. The scale must tap the manager's cache of pods. The result tells it which
// namespaces have published copies.
func Setup(mgr ctrl.Manager, scale *Scale, quotas *optional.Cache[elasticquota.ElasticQuota], devices *Devices, opts Options) (setPublishing func(namespaces []string), err error) {
	request := ctrl.Request{NamespacedName: client.ObjectKey{Name: v1alpha1.ClusterSummaryName}}
	enqueue := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request {
		return []ctrl.Request{request}
	})
	weights := source.Func(func(_ context.Context, queue requestQueue) error {
		scale.observe(func() { queue.Add(request) })
		queue.Add(request)
		return nil
	})
	p := &publisher{client: mgr.GetClient(), scale: scale, quotas: quotas, devices: devices, opts: opts}
	// Every deletion passes: a node's last state can differ from the one that was counted.
	nodes := predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return !isVirtual(e.Object.(*corev1.Node)) },
		UpdateFunc: func(e event.UpdateEvent) bool {
			return nodeChanged(e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node))
		},
	}
	takeStock := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request {
		p.nodesChanged.Store(true)
		return []ctrl.Request{request}
	})
	// One event that waits is as good as several.
	told := make(chan event.GenericEvent, 1)
	tell := func() {
		select {
		case told <- event.GenericEvent{Object: &v1alpha1.ClusterSummary{}}:
		default:
		}
	}
	quotas.Observe(func(_, _ *elasticquota.ElasticQuota) { tell() })
	devices.observe(tell)
	setPublishing = func(namespaces []string) {
		p.publishing.Store(new(namespaces[:min(len(namespaces), maxPublishing)]))
		tell()
	}
	return setPublishing, ctrl.NewControllerManagedBy(mgr).Named("summary").
		WithOptions(controller.Options{
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](writeInterval, 30*time.Second),
		}).
		WatchesRawSource(weights).
		WatchesRawSource(source.Channel(told, enqueue)).
		Watches(&v1alpha1.ClusterSummary{}, enqueue).
		Watches(&storagev1.StorageClass{}, enqueue).
		// The autoscaler writes its status every few seconds.
		Watches(&corev1.ConfigMap{}, enqueue, builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
			return !slices.Equal(nodegroups.In(e.ObjectOld.(*corev1.ConfigMap)), nodegroups.In(e.ObjectNew.(*corev1.ConfigMap)))
		}})).
		Watches(&corev1.Node{}, takeStock, builder.WithPredicates(nodes)).
		// So the controller starts only when the scale has seen every pod.
		Watches(&corev1.Pod{}, handler.Funcs{}).
		Complete(p)
}

type requestQueue = workqueue.TypedRateLimitingInterface[ctrl.Request]

type publisher struct {
	client  client.Client
	scale   *Scale
	quotas  *optional.Cache[elasticquota.ElasticQuota]
	devices *Devices
	opts    Options

	// publishing is nil until the first sweep has ended.
	publishing atomic.Pointer[[]string]

	nodesChanged atomic.Bool
	inventory    *Inventory

	notBefore time.Time
	// last keeps the remembered pools through a deletion of the summary.
	last v1alpha1.ClusterSummaryStatus
}

func (p *publisher) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	now := time.Now()
	if wait := p.notBefore.Sub(now); wait > 0 {
		return ctrl.Result{RequeueAfter: wait}, nil
	}
	var summary v1alpha1.ClusterSummary
	err := p.client.Get(ctx, request.NamespacedName, &summary)
	if client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	exists := err == nil
	if exists {
		p.last = summary.Status
	}
	if devicesChanged := p.devices.refresh(ctx); p.nodesChanged.Swap(false) || devicesChanged || p.inventory == nil {
		var nodes corev1.NodeList
		if err := p.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
			p.inventory = nil
			return ctrl.Result{}, err
		}
		p.inventory = NewInventory(p.devices.catalogue.addTo(pointers(nodes.Items)))
	}
	p.inventory.claimed = p.devices.catalogue.claimedBy(p.devices.claims.List())
	if namespaces := p.publishing.Load(); namespaces != nil {
		p.last.PublishingNamespaces = *namespaces
	}
	if p.last.StorageClasses, err = p.storageClasses(ctx); err != nil {
		return ctrl.Result{}, err
	}
	if p.last.NodeGroups, err = p.nodeGroups(ctx); err != nil {
		return ctrl.Result{}, err
	}
	p.scale.read(func(load *Load) { p.last = Summarize(p.opts, p.last, p.inventory, load, p.quotas.List(), now) })

	if exists && equality.Semantic.DeepEqual(summary.Status, p.last) {
		// Rest as long as that took, so that no stream of events keeps a core busy.
		p.notBefore = time.Now().Add(time.Since(now))
		return ctrl.Result{RequeueAfter: untilForgotten(p.last.Pools, now)}, nil
	}
	// A copy, because the reply is decoded into it.
	summary.Name, summary.Status = request.Name, *p.last.DeepCopy()
	if exists {
		err = p.client.Update(ctx, &summary)
	} else {
		err = p.client.Create(ctx, &summary)
	}
	p.notBefore = time.Now().Add(writeInterval)
	// These mean that the cache is behind. Its event is on the way, as is that of a write.
	if err == nil || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, fmt.Errorf("write ClusterSummary %s: %w", request.Name, err)
}

func (p *publisher) storageClasses(ctx context.Context) (names []string, err error) {
	var classes storagev1.StorageClassList
	err = p.client.List(ctx, &classes, client.UnsafeDisableDeepCopy)
	for i := range classes.Items {
		names = append(names, classes.Items[i].Name)
	}
	slices.Sort(names)
	return names[:min(len(names), maxStorageClasses)], err
}

// nodeGroups returns all or none, as a source takes a pool that is not listed for one that cannot grow.
func (p *publisher) nodeGroups(ctx context.Context) (groups []v1alpha1.NodeGroup, err error) {
	var status corev1.ConfigMap
	err = client.IgnoreNotFound(p.client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: nodegroups.StatusName}, &status))
	groups = nodegroups.In(&status)
	if len(groups) > maxNodeGroups {
		return nil, err
	}
	return groups, err
}

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}
