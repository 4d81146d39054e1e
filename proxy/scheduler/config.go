package scheduler

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"outrigger.dev/outrigger/internal/schedulerconfig"
	"outrigger.dev/outrigger/proxy/placement/topology"
)

var dialect = schedulerconfig.Dialect{Plugins: []schedulerconfig.Plugin{{Name: pluginName}}, Prepare: prepareProfile, Default: schedulerconfig.Header + `
parallelism: 1
profiles:
- schedulerName: outrigger-proxy
  plugins:
    multiPoint: {enabled: [{name: proxy}]}
    filter: {enabled: [{name: proxy}]}
  pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy:
        type: LeastAllocated
        resources: [{name: cpu, weight: 1}, {name: memory, weight: 1}, {name: nvidia.com/gpu, weight: 5}]
`}

// meaningless are the plugins that judge a real node, or act on one. The
// target's scheduler runs them.
var meaningless = []string{
	names.VolumeBinding, names.VolumeRestrictions, names.VolumeZone, names.NodeVolumeLimits,
	names.DynamicResources, names.NodePorts, names.NodeDeclaredFeatures, names.ImageLocality,
	names.DefaultPreemption, names.DefaultBinder,
}

// LoadConfig reads a KubeSchedulerConfiguration, or the default for "", and
// adapts its profiles to virtual nodes.
func LoadConfig(path string) (*config.KubeSchedulerConfiguration, error) {
	cfg, err := dialect.Load(path)
	if err == nil && len(cfg.Extenders) > 0 {
		return nil, fmt.Errorf("scheduler configuration %s: extenders: an extender knows nothing of virtual nodes: configure it in the target's scheduler", path)
	}
	return cfg, err
}

// args are the arguments of the proxy plugin, of kind ProxyArgs.
type args struct {
	metav1.TypeMeta `json:",inline"`
	// Topology holds for every pod of the profile.
	Topology topology.Rules `json:"topology"`
}

func (a *args) Validate(path *field.Path) field.ErrorList {
	return a.Topology.Validate(path.Child("topology"))
}

func argsOf(profile *config.KubeSchedulerProfile) (*args, error) {
	a := &args{}
	return a, schedulerconfig.DecodeArgs(profile, pluginName, "ProxyArgs", a)
}

func prepareProfile(profile *config.KubeSchedulerProfile) error {
	if _, err := argsOf(profile); err != nil {
		return err
	}
	p, lists := profile.Plugins, schedulerconfig.Lists
	if !lists(p.MultiPoint.Enabled, pluginName) {
		return fmt.Errorf("every profile needs the plugin %q: add it to plugins.multiPoint.enabled", pluginName)
	}
	for _, needed := range []struct {
		point string
		set   config.PluginSet
	}{{"reserve", p.Reserve}, {"bind", p.Bind}} {
		if (lists(needed.set.Disabled, pluginName) || lists(needed.set.Disabled, "*")) && !lists(needed.set.Enabled, pluginName) {
			return fmt.Errorf("plugin %q cannot be disabled: add it to plugins.%s.enabled", pluginName, needed.point)
		}
	}
	adaptProfile(profile)
	return nil
}

func adaptProfile(profile *config.KubeSchedulerProfile) {
	for _, set := range schedulerconfig.PluginSets(profile.Plugins) {
		set.Enabled = slices.DeleteFunc(set.Enabled, func(plugin config.Plugin) bool { return slices.Contains(meaningless, plugin.Name) })
	}
	// A profile may list proxy at these points. It does their work around them, in place of upstream's algorithm.
	for _, set := range []*config.PluginSet{&profile.Plugins.PreFilter, &profile.Plugins.Filter, &profile.Plugins.PostFilter} {
		set.Enabled = slices.DeleteFunc(set.Enabled, func(plugin config.Plugin) bool { return plugin.Name == pluginName })
	}
	profile.Plugins.QueueSort = config.PluginSet{Enabled: []config.Plugin{{Name: sortName}}, Disabled: []config.Plugin{{Name: "*"}}}
	for _, plugin := range profile.PluginConfig {
		// The built-in spreading over hosts and zones would outweigh MostAllocated.
		if args, ok := plugin.Args.(*config.PodTopologySpreadArgs); ok && args.DefaultingType == config.SystemDefaulting {
			args.DefaultingType = config.ListDefaulting
		}
	}
}
