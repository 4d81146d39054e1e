package target

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/profile"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/operator"
	"outrigger.dev/outrigger/internal/optional"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/schedulerconfig"
	"outrigger.dev/outrigger/target/scheduler/coscheduling"
	"outrigger.dev/outrigger/target/scheduler/preemption"
)

const schedulerName = names.Scheduler

var dialect = schedulerconfig.Dialect{
	// A configuration is read before there is anything to share, and calls no constructor.
	Plugins: new(shared).plugins(),
	Default: schedulerconfig.Header + `
profiles:
- schedulerName: ` + schedulerName + `
  plugins: {multiPoint: {enabled: [{name: ` + coscheduling.Name + `}]}}
`,
	Prepare: prepare,
}

// RunScheduler runs upstream's scheduler, with our plugins, until ctx
// ends. The configuration is the default if its path is "".
func RunScheduler(ctx context.Context, flags operator.Flags, configPath string) error {
	cfg, err := dialect.Load(configPath)
	if err != nil {
		return err
	}
	cluster, err := schedulerconfig.Connect(ctx, flags, cfg, schedulerName)
	if err != nil {
		return err
	}
	mgr, err := schedulerconfig.NewManager(cluster, flags, cfg, schedulerName, ctrl.Options{})
	if err != nil {
		return err
	}
	if err := adaptToRelease(cluster); err != nil {
		return err
	}
	anyKind, err := dynamic.NewForConfigAndClient(cluster.Config, mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	scheduler, err := newScheduler(ctx, cluster, anyKind, cfg)
	if err != nil {
		return err
	}
	if err := mgr.Add(scheduler); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// adaptToRelease keeps upstream's scheduler from waiting forever for a kind that is not served.
func adaptToRelease(cluster *operator.Cluster) error {
	served, err := cluster.Client.Discovery().ServerResourcesForGroupVersion("resource.k8s.io/v1")
	if err != nil {
		return fmt.Errorf("this scheduler needs resource.k8s.io/v1, which Kubernetes serves from 1.34: %w", err)
	}
	if slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == "DeviceTaintRule" }) {
		return nil
	}
	return feature.DefaultMutableFeatureGate.Set("DRADeviceTaintRules=false")
}

func newScheduler(ctx context.Context, cluster *operator.Cluster, anyKind dynamic.Interface, cfg *config.KubeSchedulerConfiguration) (manager.RunnableFunc, error) {
	informers, dynamicInformers := upstream.NewInformerFactory(cluster.Client, 0, nil), dynamicinformer.NewDynamicSharedInformerFactory(anyKind, 0)
	// The scheduler's own cache leaves out the pods that have ended.
	gangPods := coreinformers.NewFilteredPodInformer(cluster.Client, metav1.NamespaceAll, 0, cache.Indexers{}, func(options *metav1.ListOptions) {
		options.LabelSelector = podgroup.Label
	})
	members, err := podgroup.IndexMembers(gangPods)
	if err != nil {
		return nil, err
	}
	groups := podgroup.NewCache(ctx, anyKind)
	gangs, err := coscheduling.NewGangs(groups, members, informers)
	if err != nil {
		return nil, err
	}
	statuses := podgroup.NewStatusKeeper(groups, members, placedBy(schedulerconfig.ProfileNames(cfg)))
	reservations := preemption.NewReservations(informers.Core().V1().Pods().Lister())
	reservations.OnChange(gangs.ClusterChanged)
	common := &shared{
		cluster:      optional.Cluster{Discovery: cluster.Client.Discovery(), Dynamic: anyKind, Poll: time.Second},
		informers:    informers,
		gangs:        gangs,
		reservations: reservations,
		preemptors:   map[string]*preemption.Preemptor{},
		loops:        []func(context.Context) error{gangs.Start, statuses.Start, reservations.Start},
	}

	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: cluster.Client.EventsV1()})
	scheduler, err := upstream.New(ctx, cluster.Client, informers, dynamicInformers, profile.NewRecorderFactory(broadcaster),
		append(schedulerconfig.Options(cfg),
			upstream.WithKubeConfig(cluster.Config),
			upstream.WithFrameworkOutOfTreeRegistry(schedulerconfig.Registry(cfg, common.plugins())),
		)...)
	if err != nil {
		return nil, fmt.Errorf("scheduler configuration: %w", err)
	}
	scheduler.FailureHandler = reservations.Nominating(scheduler.FailureHandler)
	if common.quotas != nil {
		scheduler.FailureHandler = common.quotas.Explaining(scheduler)
	}

	return func(ctx context.Context) error {
		if err := broadcaster.StartRecordingToSinkWithContext(ctx); err != nil {
			return err
		}
		defer broadcaster.Shutdown()
		go gangPods.RunWithContext(ctx)
		informers.Start(ctx.Done())
		dynamicInformers.Start(ctx.Done())
		informers.WaitForCacheSync(ctx.Done())
		dynamicInformers.WaitForCacheSync(ctx.Done())
		if !cache.WaitFor(ctx, "", gangPods.HasSyncedChecker()) || scheduler.WaitForHandlersSync(ctx) != nil {
			return nil // Either fails only when ctx has ended.
		}
		group, ctx := errgroup.WithContext(ctx)
		for _, c := range common.caches {
			group.Go(func() error { return c.Start(ctx) })
			select {
			case <-c.Settled():
			case <-ctx.Done():
			}
		}
		for _, loop := range common.loops {
			group.Go(func() error { return loop(ctx) })
		}
		scheduler.Run(ctx)
		return group.Wait()
	}, nil
}

// placedBy chooses the gangs of these schedulers. With a self target a group has
// proxy pods too, and the proxy keeps its status.
func placedBy(schedulers []string) func([]*corev1.Pod) bool {
	return func(pods []*corev1.Pod) bool {
		return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !slices.Contains(schedulers, pod.Spec.SchedulerName) })
	}
}
