// Package scheduler adapts upstream's kube-scheduler to placement.Decide. Upstream's queue says which pod
// is next, and its plugins filter and score the virtual nodes. The decision is recorded in the state, so the
// scheduler writes nothing, and keeps nothing of its own.
package scheduler

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"outrigger.dev/outrigger/internal/accelerators"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/schedulerconfig"
	"outrigger.dev/outrigger/internal/worker"
	"outrigger.dev/outrigger/proxy/fleet"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/placement/policy"
	"outrigger.dev/outrigger/proxy/placement/topology"
	"outrigger.dev/outrigger/proxy/state"
	"outrigger.dev/outrigger/proxy/state/owners"
)

// Options configure a Scheduler.
type Options struct {
	Config *config.KubeSchedulerConfiguration
	Client kubernetes.Interface
	// Informers must show only live proxy pods and virtual nodes.
	Informers informers.SharedInformerFactory
	Fleet     *fleet.Fleet
	State     *state.State
	Policies  *policy.Controller
	PodGroups *podgroup.Cache
	Owners    *owners.Cache
	Records   Records
	Models    accelerators.Table
	// Template returns a ResourceClaimTemplate, or nil.
	Template func(namespace, name string) *resourcev1.ResourceClaimTemplate
	// Succeeded returns the members of a group that have.
	Succeeded func(group.Key) []*corev1.Pod
}

// Records says where groups are offered. With each record, which may be nil, comes a function that has it replaced.
type Records interface {
	Of(context.Context, group.Key) (*placement.GroupRecord, func(*placement.GroupRecord))
	OfGang(podgroup.Group) (*placement.GroupRecord, func(*placement.GroupRecord))
	Observe(func(group.Key)) error
}

// longestSleep is how long upstream lets a pod go without a look. Ours does not depend on that, and
// upstream's 5 minutes would cost a cycle for each pod of a backlog.
const longestSleep = time.Hour

// Scheduler chooses a target for each pending proxy pod.
type Scheduler struct {
	Options
	upstream *upstream.Scheduler
	// topologies are by scheduler name.
	topologies     map[string]topology.Rules
	services       corelisters.ServiceLister
	claims         corelisters.PersistentVolumeClaimLister
	storageClasses storagelisters.StorageClassLister
	pods           corelisters.PodLister
	namespaces     corelisters.NamespaceLister
	// rechecks holds the pods that wait for a time to come.
	rechecks *worker.Queue[cache.ObjectName]
	changes  *changes
	started  atomic.Bool
}

// New builds the scheduler, which fails for a plugin that cannot be configured.
func New(ctx context.Context, options Options) (*Scheduler, error) {
	core := options.Informers.Core().V1()
	s := &Scheduler{
		Options:        options,
		topologies:     map[string]topology.Rules{},
		services:       core.Services().Lister(),
		claims:         core.PersistentVolumeClaims().Lister(),
		storageClasses: options.Informers.Storage().V1().StorageClasses().Lister(),
		pods:           core.Pods().Lister(),
		namespaces:     core.Namespaces().Lister(),
		rechecks:       worker.NewQueue[cache.ObjectName]("scheduler rechecks"),
		changes:        newChanges(),
	}
	omitUnusedResources(options.Informers)

	cfg := options.Config
	var err error
	s.upstream, err = upstream.New(ctx, options.Client, options.Informers, nil,
		// The dispatcher records events, as it alone knows what has happened.
		func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		append(schedulerconfig.Options(cfg), upstream.WithPodMaxInUnschedulablePodsDuration(longestSleep), upstream.WithFrameworkOutOfTreeRegistry(frameworkruntime.Registry{
			pluginName: func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return &plugin{s}, nil },
			sortName:   func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return byRank{}, nil },
		}))...,
	)
	if err != nil {
		return nil, fmt.Errorf("scheduler configuration: %w", err)
	}
	for _, configured := range cfg.Profiles {
		args, err := argsOf(&configured)
		if err != nil {
			return nil, err
		}
		s.topologies[configured.SchedulerName] = args.Topology
	}
	s.upstream.SchedulePod, s.upstream.FailureHandler = s.schedulePod, s.requeue

	s.Fleet.Observe(s.targetChanged)
	s.Policies.Observe(s.signalChange)
	s.PodGroups.Observe(s.podGroupChanged)
	s.Owners.Observe(s.groupChanged)
	s.State.Observe(s.stateChanged)
	return s, errors.Join(s.Records.Observe(s.groupChanged), s.watch(core))
}

// Start schedules until ctx ends. The informers must be running, and the
// state and the policies complete.
func (s *Scheduler) Start(ctx context.Context) error {
	if err := s.upstream.WaitForHandlersSync(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	s.started.Store(true)
	go s.rechecks.Run(ctx, 1, func(_ context.Context, name cache.ObjectName) error {
		s.activate(s.podsNamed(name)...)
		return nil
	})
	go s.followChanges(ctx)
	s.upstream.Run(ctx)
	return nil
}

func (s *Scheduler) activate(pods ...*corev1.Pod) {
	if len(pods) == 0 {
		return
	}
	byUID := make(map[string]*corev1.Pod, len(pods))
	for _, pod := range pods {
		byUID[string(pod.UID)] = pod
	}
	s.upstream.SchedulingQueue.Activate(klog.Background(), byUID)
}

// podsNamed leaves out those that are gone.
func (s *Scheduler) podsNamed(names ...cache.ObjectName) (pods []*corev1.Pod) {
	for _, name := range names {
		if pod, err := s.pods.Pods(name.Namespace).Get(name.Name); err == nil {
			pods = append(pods, pod)
		}
	}
	return pods
}
