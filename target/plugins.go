package target

import (
	"context"

	"k8s.io/client-go/informers"
	fwk "k8s.io/kube-scheduler/framework"

	"outrigger.dev/outrigger/internal/schedulerconfig"
	"outrigger.dev/outrigger/target/scheduler/allocatable"
	"outrigger.dev/outrigger/target/scheduler/coscheduling"
	"outrigger.dev/outrigger/target/scheduler/optional"
)

// plugins is the table of the second scheduler's own plugins. A constructor runs
// only for a profile that enables its plugin.
func (s *shared) plugins() []schedulerconfig.Plugin {
	return []schedulerconfig.Plugin{
		schedulerconfig.NewPlugin(coscheduling.Name, coscheduling.ArgsOf, func(handle fwk.Handle, args coscheduling.Args) (fwk.Plugin, error) {
			return s.gangs.Plugin(handle, args), nil
		}),
		schedulerconfig.NewPlugin(allocatable.Name, allocatable.ArgsOf, allocatable.New),
	}
}

// shared is what the plugins of all profiles have in common.
type shared struct {
	cluster   optional.Cluster
	informers informers.SharedInformerFactory
	gangs     *coscheduling.Gangs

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
