package schedulerconfig

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

// Plugin is one of a scheduler's own plugins. One that has only a name is checked
// and registered by its scheduler.
type Plugin struct {
	Name      string
	checkArgs func(*config.KubeSchedulerProfile) error
	construct func(*config.KubeSchedulerProfile, fwk.Handle) (fwk.Plugin, error)
}

// NewPlugin describes a plugin by its name, its arguments and its constructor.
func NewPlugin[A any](name string, argsOf func(*config.KubeSchedulerProfile) (A, error), construct func(fwk.Handle, A) (fwk.Plugin, error)) Plugin {
	return Plugin{
		Name: name,
		checkArgs: func(profile *config.KubeSchedulerProfile) error {
			_, err := argsOf(profile)
			return err
		},
		construct: func(profile *config.KubeSchedulerProfile, handle fwk.Handle) (fwk.Plugin, error) {
			args, err := argsOf(profile)
			if err != nil {
				return nil, err
			}
			return construct(handle, args)
		},
	}
}

// Registry returns the constructors of plugins, for upstream's scheduler.
func Registry(cfg *config.KubeSchedulerConfiguration, plugins []Plugin) frameworkruntime.Registry {
	registry := frameworkruntime.Registry{}
	for _, plugin := range plugins {
		registry[plugin.Name] = func(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
			return plugin.construct(&cfg.Profiles[slices.Index(ProfileNames(cfg), handle.ProfileName())], handle)
		}
	}
	return registry
}
