package target

import (
	"fmt"
	"slices"

	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"outrigger.dev/outrigger/internal/schedulerconfig"
	"outrigger.dev/outrigger/target/scheduler/capacity"
	"outrigger.dev/outrigger/target/scheduler/coscheduling"
	"outrigger.dev/outrigger/target/scheduler/numa"
)

// prepare makes a profile that was written for scheduler-plugins work with these plugins.
func prepare(profile *config.KubeSchedulerProfile) error {
	p := profile.Plugins
	coscheduling.ChooseQueueSort(p)
	orderPostFilters(p)
	if !runs(p, p.PreFilter, capacity.Name) {
		return nil
	}
	if !runs(p, p.Reserve, capacity.Name) {
		return fmt.Errorf("%s is not enabled at reserve, so a burst of pods would pass its quota: enable it under multiPoint", capacity.Name)
	}
	// That project's plugin has no Filter, so its users do not list one.
	if !runs(p, p.Filter, capacity.Name) {
		p.Filter.Enabled = append(p.Filter.Enabled, config.Plugin{Name: capacity.Name})
	}
	return nil
}

// orderPostFilters puts last, in this order, the plugins that can end a pod's PostFilter. So a gang preempts
// before its member would, and DefaultPreemption is left the pods that have neither a gang nor a quota.
func orderPostFilters(p *config.Plugins) {
	byDefault := runs(p, p.PostFilter, names.DefaultPreemption)
	last := []struct {
		name string
		runs bool
	}{
		{coscheduling.Name, runs(p, p.PreFilter, coscheduling.Name)},
		{capacity.Name, runs(p, p.PostFilter, capacity.Name) || byDefault && runs(p, p.PreFilter, capacity.Name)},
		{numa.Name, byDefault && runs(p, p.Filter, numa.Name)},
		{names.DefaultPreemption, byDefault},
	}
	for _, plugin := range last {
		// Upstream runs a point's own plugins after those of multiPoint, unless one is in both.
		p.PostFilter.Disabled = append(p.PostFilter.Disabled, config.Plugin{Name: plugin.name})
		p.PostFilter.Enabled = slices.DeleteFunc(p.PostFilter.Enabled, func(enabled config.Plugin) bool { return enabled.Name == plugin.name })
		if plugin.runs {
			p.PostFilter.Enabled = append(p.PostFilter.Enabled, config.Plugin{Name: plugin.name})
		}
	}
}

// runs reports whether a plugin that implements an extension point is enabled there.
func runs(p *config.Plugins, point config.PluginSet, name string) bool {
	inherited := schedulerconfig.Lists(p.MultiPoint.Enabled, name) && !schedulerconfig.Lists(point.Disabled, name) && !schedulerconfig.Lists(point.Disabled, "*")
	return inherited || schedulerconfig.Lists(point.Enabled, name)
}
