package target

import (
	"context"

	"k8s.io/client-go/informers"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/internal/optional"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/internal/schedulerconfig"
	"outrigger.dev/outrigger/target/scheduler/allocatable"
	"outrigger.dev/outrigger/target/scheduler/capacity"
	"outrigger.dev/outrigger/target/scheduler/coscheduling"
	"outrigger.dev/outrigger/target/scheduler/numa"
	"outrigger.dev/outrigger/target/scheduler/preemption"
)

// plugins is the table of the second scheduler's own plugins. A constructor runs
// only for a profile that enables its plugin.
func (s *shared) plugins() []schedulerconfig.Plugin {
	return []schedulerconfig.Plugin{
		schedulerconfig.NewPlugin(coscheduling.Name, coscheduling.ArgsOf, s.newCoscheduling),
		schedulerconfig.NewPlugin(capacity.Name, capacity.ArgsOf, s.newCapacity),
		schedulerconfig.NewPlugin(numa.Name, numa.ArgsOf, s.newNUMA),
		schedulerconfig.NewPlugin(allocatable.Name, allocatable.ArgsOf, allocatable.New),
	}
}

func (s *shared) newCoscheduling(handle fwk.Handle, args coscheduling.Args) (fwk.Plugin, error) {
	s.loops = append(s.loops, func(ctx context.Context) error {
		// PodGroups are watched only once a pod names one.
		if served, err := s.cluster.Serves(podgroup.Plugins.Resource()); err == nil && !served {
			klog.FromContext(ctx).Info("A CRD is missing: the pods of a gang wait until the chart is installed with podGroupCRD=true", "crd", podgroup.Plugins.Resource().GroupResource().String())
		}
		return nil
	})
	return s.gangs.Plugin(handle, args, s.preemptorOf(handle)), nil
}

func (s *shared) newCapacity(handle fwk.Handle, _ capacity.Args) (fwk.Plugin, error) {
	if s.quotas == nil {
		s.quotas = capacity.NewQuotas(follow(s, capacity.CRD), s.informers, s.gangs, s.reservations)
		s.caches = append(s.caches, s.quotas)
	}
	return s.quotas.Plugin(handle, s.preemptorOf(handle)), nil
}

func (s *shared) newNUMA(handle fwk.Handle, args numa.Args) (_ fwk.Plugin, err error) {
	if s.topology == nil {
		s.topology, err = numa.NewNodes(follow(s, numa.CRD), s.informers.Core().V1().Pods().Informer(), s.gangs.ClusterChanged)
		s.loops = append(s.loops, s.topology.Start)
	}
	return s.topology.Plugin(handle, args), err
}

func (s *shared) preemptorOf(handle fwk.Handle) *preemption.Preemptor {
	if s.preemptors[handle.ProfileName()] == nil {
		s.preemptors[handle.ProfileName()] = preemption.New(handle, s.reservations)
	}
	return s.preemptors[handle.ProfileName()]
}

// shared is what the plugins of all profiles have in common.
type shared struct {
	cluster      optional.Cluster
	informers    informers.SharedInformerFactory
	gangs        *coscheduling.Gangs
	reservations *preemption.Reservations
	// preemptors are by scheduler name.
	preemptors map[string]*preemption.Preemptor
	// quotas and topology are nil unless a profile has their plugin.
	quotas   *capacity.Quotas
	topology *numa.Nodes

	// caches are started first, and no pod is tried until each has settled.
	caches []optionalCache
	// loops run beside the scheduler, once the caches have settled.
	loops []func(context.Context) error
}

type optionalCache interface {
	Start(context.Context) error
	Settled() <-chan struct{}
}

// follow returns the cache of a CRD, which is started with the scheduler.
func follow[T any](s *shared, crd optional.CRD[T]) *optional.Cache[T] {
	c := optional.NewCache(s.cluster, crd)
	s.caches = append(s.caches, c)
	return c
}
