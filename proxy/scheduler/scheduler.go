// Package scheduler is the upstream kube-scheduler with one more plugin, proxy,
// placing proxy pods on virtual nodes. It writes nothing: it tells the dispatcher
// which target to try, and why a pod waits.
package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/schedulerconfig"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/proxy/dispatch"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/gang"
	"outrigger.dev/outrigger/proxy/ledger"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/policy"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/topology"
	"outrigger.dev/outrigger/proxy/translate"
)

// Options configure a Scheduler.
type Options struct {
	Config *config.KubeSchedulerConfiguration
	Client kubernetes.Interface
	// Informers must show only live proxy pods and virtual nodes.
	Informers  informers.SharedInformerFactory
	Fleet      *fleet.Fleet
	Dispatcher *dispatch.Dispatcher
	Ledger     *ledger.Ledger
	Policies   *policy.Controller
	Groups     *podgroup.Cache
	Records    *gang.Records
}

// Scheduler chooses a target for each pending proxy pod.
type Scheduler struct {
	Options
	upstream *upstream.Scheduler
	// profiles and topologies are by scheduler name.
	profiles   map[string]*profile
	topologies map[string]topology.Rules
	services   corelisters.ServiceLister
	claims     corelisters.PersistentVolumeClaimLister
	pods       corelisters.PodLister
	namespaces corelisters.NamespaceLister
	// rechecks holds the pods that wait for a time to come.
	rechecks *worker.Queue[cache.ObjectName]
	// changed has room for one signal, so that changes coalesce.
	changed chan struct{}
	// turns is used by the scheduling cycle alone.
	turns gang.Turns

	mu     sync.Mutex
	memory *placement.Memory
}

// New builds the scheduler, which fails for a plugin that cannot be configured.
func New(ctx context.Context, options Options) (*Scheduler, error) {
	core := options.Informers.Core().V1()
	s := &Scheduler{
		Options:    options,
		profiles:   map[string]*profile{},
		topologies: map[string]topology.Rules{},
		services:   core.Services().Lister(),
		claims:     core.PersistentVolumeClaims().Lister(),
		pods:       core.Pods().Lister(),
		namespaces: core.Namespaces().Lister(),
		rechecks:   worker.NewQueue[cache.ObjectName]("scheduler rechecks"),
		changed:    make(chan struct{}, 1),
		memory:     placement.NewMemory(),
	}
	omitUnusedResources(options.Informers)

	cfg := options.Config
	var err error
	s.upstream, err = upstream.New(ctx, options.Client, options.Informers, nil,
		// The dispatcher records events, as it alone knows what has happened.
		func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		append(schedulerconfig.Options(cfg), upstream.WithFrameworkOutOfTreeRegistry(frameworkruntime.Registry{
			pluginName: func(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
				return &plugin{Scheduler: s, handle: handle}, nil
			},
		}))...,
	)
	if err != nil {
		return nil, fmt.Errorf("scheduler configuration: %w", err)
	}
	for _, configured := range cfg.Profiles {
		name := configured.SchedulerName
		args, err := argsOf(&configured)
		if err != nil {
			return nil, err
		}
		s.profiles[name], s.topologies[name] = &profile{s.upstream.Profiles[name], s}, args.Topology
	}
	s.upstream.SchedulePod = s.schedulePod(s.upstream.SchedulePod)
	s.upstream.FailureHandler = s.requeue

	s.Dispatcher.SetListener(s)
	s.Fleet.Observe(func(_, _ *fleet.State) { s.signalChange() })
	s.Policies.Observe(s.signalChange)
	s.Groups.Observe(s.groupChanged)
	s.Ledger.Observe(s.ledgerChanged)
	return s, s.watch(core)
}

func (s *Scheduler) watch(core coreinformers.Interface) error {
	var errs []error
	on := func(informer cache.SharedIndexInformer, handler cache.ResourceEventHandler) {
		_, err := informer.AddEventHandler(handler)
		errs = append(errs, err)
	}
	signal := func(any) { s.signalChange() }
	on(core.Pods().Informer(), cache.FilteringResourceEventHandler{
		FilterFunc: func(obj any) bool { return protocol.Pending(obj.(*corev1.Pod)) },
		Handler:    cache.ResourceEventHandlerFuncs{DeleteFunc: func(obj any) { s.forget(obj.(*corev1.Pod)) }},
	})
	// A message lists the targets, so it changes when one comes or goes.
	on(core.Nodes().Informer(), cache.ResourceEventHandlerFuncs{DeleteFunc: signal})
	// A pod may be waiting for the Service that names its peers.
	on(core.Services().Informer(), cache.ResourceEventHandlerFuncs{AddFunc: signal})
	for _, informer := range []cache.SharedIndexInformer{core.Namespaces().Informer(), core.PersistentVolumeClaims().Informer()} {
		on(informer, cache.ResourceEventHandlerFuncs{AddFunc: signal, UpdateFunc: func(_, obj any) { signal(obj) }, DeleteFunc: signal})
	}
	return errors.Join(errs...)
}

// ledgerChanged has waiting pods looked at when a cap, a gang or their peers may have changed.
func (s *Scheduler) ledgerChanged(before, after *ledger.Entry) {
	// Upstream has no event for a pod that gives up a place without having been bound.
	if before != nil && before.Claim.Node != "" && before.Pod.Spec.NodeName == "" && (after == nil || after.Claim != before.Claim) {
		s.signalChange()
	}
	pod := cmp.Or(after, before).Pod
	if _, member := podgroup.Of(pod); !member && len(s.Policies.In(pod.Namespace)) == 0 {
		return
	}
	if before == nil || after == nil || before.Claim != after.Claim || before.Offer != after.Offer ||
		protocol.Pending(before.Pod) != protocol.Pending(pod) || before.Pod.Generation != pod.Generation || !maps.Equal(before.Pod.Labels, pod.Labels) {
		s.signalChange()
	}
}

// Start schedules until ctx ends. The informers must be running, and the
// ledger and the policies complete.
func (s *Scheduler) Start(ctx context.Context) error {
	if err := s.upstream.WaitForHandlersSync(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	go s.rechecks.Run(ctx, 1, func(_ context.Context, name cache.ObjectName) error {
		if pod, err := s.pods.Pods(name.Namespace).Get(name.Name); err == nil {
			s.Changed(pod)
		}
		return nil
	})
	go s.followChanges(ctx)
	s.upstream.Run(ctx)
	return nil
}

func (s *Scheduler) signalChange() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// followChanges has every waiting pod looked at when a target or a rule changes. A look
// that finds nothing new writes nothing.
func (s *Scheduler) followChanges(ctx context.Context) {
	const shortestPause, longestSweep = 50 * time.Millisecond, 5 * time.Second
	queue := s.upstream.SchedulingQueue
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		}
		began := time.Now()
		s.activate(slices.Concat(queue.InFlightPods(), queue.UnschedulablePods())...)
		// In a busy fleet something changes all the time. Sweeps get at most half of
		// the scheduler, or pods that wait would starve those of lower priority.
		for time.Sleep(shortestPause); len(queue.PodsInActiveQ()) > 0 && time.Since(began) < longestSweep; {
			time.Sleep(shortestPause)
		}
		time.Sleep(time.Since(began))
	}
}

func (s *Scheduler) activate(pods ...*corev1.Pod) {
	byUID := make(map[string]*corev1.Pod, len(pods))
	for _, pod := range pods {
		byUID[string(pod.UID)] = pod
	}
	s.upstream.SchedulingQueue.Activate(klog.Background(), byUID)
}

// Changed implements dispatch.Listener.
func (s *Scheduler) Changed(pod *corev1.Pod) {
	s.activate(pod)
}

// Declined implements dispatch.Listener.
func (s *Scheduler) Declined(pod *corev1.Pod, place placement.Place, reason, message string) {
	demand, err := demandOf(pod)
	if err != nil {
		return
	}
	group, now := s.gangOf(pod), time.Now()
	s.remember(func(m *placement.Memory) {
		if m.Declined(pod.UID, demand, place, reason, message, now); group.Exists() {
			m.Declined(group.GetUID(), placement.GangDemand(group.GetUID(), nil), place, reason, message, now)
		}
	})
}

// Bound implements dispatch.Listener.
func (s *Scheduler) Bound(pod *corev1.Pod, place placement.Place) {
	demand, err := demandOf(pod)
	if err != nil {
		return
	}
	group := s.gangOf(pod)
	s.remember(func(m *placement.Memory) {
		if m.Bound(pod.UID, demand, place); group.Exists() {
			m.Forget(group.GetUID())
		}
	})
}

// recheck has a pod looked at again at a time, unless that is zero.
func (s *Scheduler) recheck(pod *corev1.Pod, at time.Time) {
	if !at.IsZero() {
		s.rechecks.AddAfter(cache.MetaObjectToName(pod), time.Until(at))
	}
}

func (s *Scheduler) forget(pod *corev1.Pod) {
	s.remember(func(m *placement.Memory) { m.Forget(pod.UID) })
}

func (s *Scheduler) remember(use func(*placement.Memory)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use(s.memory)
}

func demandOf(pod *corev1.Pod) (*placement.Demand, error) {
	template, err := translate.Template(pod)
	if err != nil {
		return nil, err
	}
	return placement.DemandOf(pod, template), nil
}
