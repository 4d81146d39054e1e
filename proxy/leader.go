package proxy

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"outrigger.dev/outrigger/internal/accelerators"
	"outrigger.dev/outrigger/internal/kubeconfig"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/operator"
	"outrigger.dev/outrigger/internal/optional"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/schedulerconfig"
	"outrigger.dev/outrigger/proxy/dispatch"
	"outrigger.dev/outrigger/proxy/expose"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/fleet/targets"
	"outrigger.dev/outrigger/proxy/fleetsummary"
	"outrigger.dev/outrigger/proxy/follow"
	"outrigger.dev/outrigger/proxy/follow/devices"
	"outrigger.dev/outrigger/proxy/follow/volume"
	"outrigger.dev/outrigger/proxy/placement/policy"
	"outrigger.dev/outrigger/proxy/rebalance"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
	"outrigger.dev/outrigger/proxy/scheduler"
	"outrigger.dev/outrigger/proxy/state"
	"outrigger.dev/outrigger/proxy/state/owners"
	"outrigger.dev/outrigger/proxy/state/podcache"
	"outrigger.dev/outrigger/proxy/virtualnode"
	"outrigger.dev/outrigger/proxy/virtualnode/bystander"
	"outrigger.dev/outrigger/proxy/virtualnode/kubeletapi"
)

const (
	// connectGrace is how long a new leader waits to hear from every target before
	// it places pods, lest the first to answer be asked to grow.
	connectGrace = time.Second
	// standbyDelay keeps a standby's lists from slowing those of a leader that starts at the same time.
	standbyDelay = 10 * time.Second
)

// leader is one term's work. A standby keeps its caches, its state and its sessions current, and starts the rest with the lease.
type leader struct {
	declared   client.Reader
	metadata   metadata.Interface
	pods       *podcache.Cache
	fleet      *fleet.Fleet
	state      *state.State
	dispatcher *dispatch.Dispatcher
	policies   *policy.Controller
	scheduler  *scheduler.Scheduler
	targets    *targets.Controller
	models     accelerators.Table
	templates  *optional.Cache[resourcev1.ResourceClaimTemplate]
	// others need only the caches of pods and nodes.
	others []manager.Runnable
	// These are closed in turn: with the lease, when the standby's work is over, and when the caches are current.
	elected      <-chan struct{}
	warm, synced chan struct{}
	// listedAsLeader says that the caches were filled after the election, and so lack nothing of the last leader's.
	listedAsLeader bool
}

func addLeader(ctx context.Context, mgr ctrl.Manager, cluster *operator.Cluster, options Options, cfg *config.KubeSchedulerConfiguration) (err error) {
	l := &leader{
		declared: mgr.GetCache(),
		pods:     podcache.New(cluster.Client, schedulerconfig.ProfileNames(cfg)),
		fleet:    fleet.New(cluster.ID, options.WrapTargets),
		elected:  mgr.Elected(),
		warm:     make(chan struct{}),
		synced:   make(chan struct{}),
	}
	l.state = state.New(state.Options{Pod: l.pods.Get, HasAgent: func(node string) bool {
		target := l.fleet.Get(node)
		return target != nil && !target.Agentless()
	}}, time.Now())
	// Run has checked these.
	endpoint, _ := options.Kubelet.Endpoint()
	following := follow.Options{
		Client: cluster.Client, Informers: l.pods.Informers, State: l.state, Fleet: l.fleet, Recorder: mgr.GetEventRecorder(names.Proxy), TokenLifetime: options.TokenLifetime,
	}
	following.SourceAPI, _ = options.sourceAPI()
	if following.Dynamic, err = dynamic.NewForConfigAndClient(cluster.Config, mgr.GetHTTPClient()); err != nil {
		return err
	}
	if following.Metadata, err = metadata.NewForConfigAndClient(cluster.Config, mgr.GetHTTPClient()); err != nil {
		return err
	}
	l.metadata = following.Metadata
	if l.models, err = accelerators.Load(options.Accelerators); err != nil {
		return err
	}
	l.templates = optional.NewCache(optional.Cluster{Discovery: cluster.Client.Discovery(), Dynamic: following.Dynamic, Poll: time.Minute},
		optional.DRA[resourcev1.ResourceClaimTemplate]("resourceclaimtemplates"))
	following.AddressOf = l.pods.Network.AddressOf
	following.Exposer, err = expose.New(expose.Options{
		Client: cluster.Client, Writer: mgr.GetClient(), Informers: l.pods.Informers, State: l.state, Fleet: l.fleet, Recorder: following.Recorder,
	})
	if err != nil {
		return err
	}
	follower, err := follow.New(ctx, following)
	if err != nil {
		return err
	}
	volumes, err := volume.New(volume.Options{
		Client: cluster.Client, Informers: l.pods.Informers, LocalPods: l.pods.Local, Recorder: following.Recorder,
		Fleet: l.fleet, State: l.state, Declared: targets.Declared(ctx, l.declared), Patience: 3 * options.SilenceTimeout,
	})
	if err != nil {
		return err
	}
	if l.policies, err = policy.NewController(ctx, mgr, l.state, l.pods.Informers.Core().V1()); err != nil {
		return err
	}
	l.dispatcher, err = dispatch.New(dispatch.Options{
		Client:          cluster.Client,
		Informers:       l.pods.Informers,
		Pods:            l.pods,
		Recorder:        mgr.GetEventRecorder(names.Proxy),
		KubeletRecorder: mgr.GetEventRecorder("kubelet"),
		Fleet:           l.fleet,
		State:           l.state,
		Follower:        follower,
		Forbids:         l.policies.Forbids,
		Volumes:         volumes,
		Declared:        targets.Declared(ctx, l.declared),
		ClusterName:     cmp.Or(options.ClusterName, string(cluster.ID)),
		DrainTimeout:    options.DrainTimeout,
	})
	if err != nil {
		return err
	}
	if err := l.addScheduler(ctx, mgr, cluster, cfg, podgroup.NewCache(ctx, following.Dynamic)); err != nil {
		return err
	}
	summaries, err := fleetsummary.New(ctx, fleetsummary.Options{
		Client: mgr.GetClient(), Cache: mgr.GetCache(), Informers: l.pods.Informers, State: l.state, Governing: l.policies.Governing,
		Allows: l.policies.Allows,
	})
	if err != nil {
		return err
	}
	moves, err := rebalance.New(rebalance.Options{
		Client: cluster.Client, Informers: l.pods.Informers, Pods: l.pods, Recorder: following.Recorder, State: l.state, Fleet: l.fleet, Policies: l.policies,
		Models: l.models, Template: l.templates.Get, Evict: l.dispatcher.Evict, Image: cmp.Or(options.PlaceholderImage, placeholder.DefaultImage),
	})
	if err != nil {
		return err
	}
	l.others = append(l.others, l.dispatcher, l.templates, moves, following.Exposer, summaries, volumes, bystander.New(cluster.Client, l.pods), devices.New(cluster.Client, l.pods.Proxies))
	if endpoint.IsValid() {
		kubelet, err := kubeletapi.New(options.Kubelet, cluster.Client, l.dispatcher, l.state)
		if err != nil {
			return err
		}
		l.others = append(l.others, kubelet)
	}

	plugins, err := kubeconfig.LoadPlugins(options.CredentialPlugins)
	if err != nil {
		return err
	}
	nodes := l.pods.Informers.Core().V1().Nodes()
	l.targets, err = targets.Setup(ctx, mgr, targets.Options{
		Fleet:          l.fleet,
		Dispatcher:     l.dispatcher,
		State:          l.state,
		Models:         l.models,
		Nodes:          virtualnode.New(ctx, cluster.Client, nodes.Lister(), options.ProviderID),
		Recorder:       mgr.GetEventRecorder(names.Proxy),
		NodeInformer:   nodes.Informer(),
		Plugins:        plugins,
		Namespace:      options.Namespace,
		Synced:         l.synced,
		Endpoint:       endpoint,
		SilenceTimeout: options.SilenceTimeout,
	})
	if err != nil {
		return err
	}
	return mgr.Add(l)
}

func (l *leader) addScheduler(ctx context.Context, mgr ctrl.Manager, cluster *operator.Cluster, cfg *config.KubeSchedulerConfiguration, groups *podgroup.Cache) (err error) {
	members, err := podgroup.IndexMembers(l.pods.Proxies)
	if err != nil {
		return err
	}
	// Only proxy pods are cached whole, so every member that is seen counts.
	statuses := podgroup.NewStatusKeeper(groups, members, func([]*corev1.Pod) bool { return true })
	records, err := dispatch.NewRecords(ctx, mgr, groups, l.state)
	if err != nil {
		return err
	}
	groupOwners := owners.New(cluster.Client.Discovery().RESTClient())
	l.others = append(l.others, statuses, records, groupOwners)
	l.scheduler, err = scheduler.New(ctx, scheduler.Options{
		Config: cfg, Client: cluster.Client, Informers: l.pods.Informers,
		Fleet: l.fleet, State: l.state, Policies: l.policies, PodGroups: groups, Owners: groupOwners, Records: records, Succeeded: l.pods.Succeeded,
		Models: l.models, Template: l.templates.Get,
	})
	return err
}

// Warmup fills the caches and opens the sessions while another replica leads. It writes nothing.
func (l *leader) Warmup(ctx context.Context) error {
	select {
	case <-l.elected:
		l.listedAsLeader = true
	case <-time.After(standbyDelay):
	case <-ctx.Done():
		return nil
	}
	l.pods.Informers.Start(ctx.Done())
	l.pods.Informers.WaitForCacheSync(ctx.Done())
	l.pods.Network.Follow(ctx, l.fleet.SetPodRanges)
	if l.dispatcher.WaitForPods(ctx) && l.policies.WaitForPolicies(ctx) {
		l.targets.StandBy(ctx, l.elected)
		close(l.warm)
	}
	return nil
}

// Start works until ctx ends.
func (l *leader) Start(ctx context.Context) error {
	if !l.takeOver(ctx) {
		return nil
	}
	close(l.synced)

	group, ctx := errgroup.WithContext(ctx)
	for _, runnable := range append(l.others, l.policies) {
		group.Go(func() error { return runnable.Start(ctx) })
	}
	group.Go(func() error {
		// Running out of time is as good as hearing from all.
		_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, connectGrace, true, func(ctx context.Context) (bool, error) {
			return targets.AllTried(ctx, l.declared, l.fleet), nil
		})
		// A pod whose template is not known would be kept from every place under a cap on its class of device.
		select {
		case <-l.templates.Settled():
		case <-time.After(connectGrace):
		}
		return l.scheduler.Start(ctx)
	})
	return group.Wait()
}

// takeOver reports true once the state has all that the last leader wrote, or false when ctx ends. A
// standby's watch may lag, and a cap would then be judged on too few pods.
func (l *leader) takeOver(ctx context.Context) bool {
	select {
	case <-l.warm:
	case <-ctx.Done():
		return false
	}
	if l.listedAsLeader {
		return true
	}
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := l.pods.CatchUp(ctx, l.metadata)
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot tell whether the cache of pods is current; will try again")
		}
		return err == nil, nil
	})
	if err != nil {
		return false
	}
	// The informer's handlers run after its store has changed.
	for _, pod := range l.pods.ProxyPods() {
		if !l.state.HasSeen(pod) {
			l.state.PodSeen(cache.MetaObjectToName(pod))
		}
	}
	return true
}
