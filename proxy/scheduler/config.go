package scheduler

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"outrigger.dev/outrigger/internal/document"
)

const (
	configAPIVersion = "kubescheduler.config.k8s.io/v1"
	maxConfigBytes   = 1 << 20
	defaultConfig    = `
apiVersion: ` + configAPIVersion + `
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: outrigger-proxy
  plugins:
    multiPoint: {enabled: [{name: proxy}]}
    filter: {enabled: [{name: proxy}]}
`
)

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
	if path == "" {
		return parseConfig([]byte(defaultConfig))
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the scheduler's configuration: %w", err)
	}
	cfg, err := parseConfig(data)
	if err != nil {
		return nil, fmt.Errorf("scheduler configuration %s: %w", path, err)
	}
	return cfg, nil
}

func parseConfig(data []byte) (*config.KubeSchedulerConfiguration, error) {
	if len(data) > maxConfigBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(data), maxConfigBytes)
	}
	encoded, err := document.One(data)
	if err != nil {
		return nil, err
	}
	if encoded == nil {
		return nil, errors.New("it is empty: write a KubeSchedulerConfiguration, or leave out --config")
	}
	cfg := &config.KubeSchedulerConfiguration{}
	decoded, kind, err := scheme.Codecs.UniversalDecoder().Decode(encoded, nil, nil)
	if runtime.IsMissingKind(err) || runtime.IsMissingVersion(err) || runtime.IsNotRegisteredError(err) || err == nil && reflect.TypeOf(decoded) != reflect.TypeOf(cfg) {
		return nil, fmt.Errorf("it must have apiVersion: %s and kind: KubeSchedulerConfiguration", configAPIVersion)
	}
	if err != nil && strings.Contains(err.Error(), "of type v1.Plugin") {
		return nil, fmt.Errorf("%w: write each plugin as `- name: %s`", err, pluginName)
	}
	if err != nil {
		return nil, err
	}
	cfg = decoded.(*config.KubeSchedulerConfiguration)
	cfg.APIVersion = kind.GroupVersion().String()
	if err := validation.ValidateKubeSchedulerConfiguration(cfg); err != nil {
		return nil, err
	}
	if len(cfg.Extenders) > 0 {
		return nil, errors.New("extenders: an extender knows nothing of virtual nodes: configure it in the target's scheduler")
	}
	for i := range cfg.Profiles {
		if err := checkProfile(&cfg.Profiles[i]); err != nil {
			return nil, fmt.Errorf("profiles[%d] (%s): %w", i, cfg.Profiles[i].SchedulerName, err)
		}
		adaptProfile(&cfg.Profiles[i])
	}
	return cfg, nil
}

func checkProfile(profile *config.KubeSchedulerProfile) error {
	if profile.SchedulerName == corev1.DefaultSchedulerName {
		return errors.New("that is the name of the cluster's own scheduler: set another schedulerName")
	}
	known := append(slices.Sorted(maps.Keys(plugins.NewInTreeRegistry())), pluginName)
	var used []string
	for _, set := range pluginSets(profile.Plugins) {
		for _, plugin := range slices.Concat(set.Enabled, set.Disabled) {
			used = append(used, plugin.Name)
		}
	}
	for _, args := range profile.PluginConfig {
		used = append(used, args.Name)
		// Upstream leaves these to the plugin's constructor, which needs a cluster.
		if fit, ok := args.Args.(*config.NodeResourcesFitArgs); ok {
			if err := validation.ValidateNodeResourcesFitArgs(field.NewPath("pluginConfig").Key(args.Name), fit); err != nil {
				return err
			}
		}
		if args.Name == pluginName && !emptyArgs(args.Args) {
			return fmt.Errorf("plugin %q takes no arguments: remove it from pluginConfig", pluginName)
		}
	}
	for _, name := range used {
		if name != "*" && !slices.Contains(known, name) {
			return fmt.Errorf("there is no plugin %q: use one of %v", name, known)
		}
	}

	p := profile.Plugins
	if !lists(p.MultiPoint.Enabled, pluginName) {
		return fmt.Errorf("every profile needs the plugin %q: add it to plugins.multiPoint.enabled", pluginName)
	}
	for _, needed := range []struct {
		point string
		set   config.PluginSet
	}{{"preFilter", p.PreFilter}, {"filter", p.Filter}, {"postFilter", p.PostFilter}, {"bind", p.Bind}} {
		if (lists(needed.set.Disabled, pluginName) || lists(needed.set.Disabled, "*")) && !lists(needed.set.Enabled, pluginName) {
			return fmt.Errorf("plugin %q cannot be disabled: add it to plugins.%s.enabled", pluginName, needed.point)
		}
	}
	return nil
}

func adaptProfile(profile *config.KubeSchedulerProfile) {
	for _, set := range pluginSets(profile.Plugins) {
		set.Enabled = slices.DeleteFunc(set.Enabled, func(plugin config.Plugin) bool { return slices.Contains(meaningless, plugin.Name) })
	}
	for _, plugin := range profile.PluginConfig {
		// The built-in spreading over hosts and zones would outweigh MostAllocated.
		if args, ok := plugin.Args.(*config.PodTopologySpreadArgs); ok && args.DefaultingType == config.SystemDefaulting {
			args.DefaultingType = config.ListDefaulting
		}
	}
}

// pluginSets finds the extension points by type, as upstream keeps adding to them.
func pluginSets(p *config.Plugins) []*config.PluginSet {
	var sets []*config.PluginSet
	for _, point := range reflect.ValueOf(p).Elem().Fields() {
		if set, ok := reflect.TypeAssert[*config.PluginSet](point.Addr()); ok {
			sets = append(sets, set)
		}
	}
	return sets
}

func lists(list []config.Plugin, name string) bool {
	return slices.ContainsFunc(list, func(plugin config.Plugin) bool { return plugin.Name == name })
}

func emptyArgs(args runtime.Object) bool {
	raw, ok := args.(*runtime.Unknown)
	return args == nil || ok && (len(raw.Raw) == 0 || string(raw.Raw) == "{}")
}

// ProfileNames returns the scheduler names, the default first.
func ProfileNames(cfg *config.KubeSchedulerConfiguration) []string {
	profiles := make([]string, len(cfg.Profiles))
	for i, profile := range cfg.Profiles {
		profiles[i] = profile.SchedulerName
	}
	return profiles
}
