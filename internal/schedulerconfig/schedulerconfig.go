// Package schedulerconfig reads a KubeSchedulerConfiguration for one of our
// schedulers, with errors that name the field.
package schedulerconfig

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
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"sigs.k8s.io/json"

	"outrigger.dev/outrigger/internal/document"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const (
	apiVersion = "kubescheduler.config.k8s.io/v1"
	// Header begins every configuration.
	Header   = "apiVersion: " + apiVersion + "\nkind: KubeSchedulerConfiguration\n"
	maxBytes = 1 << 20
)

// Dialect is what one scheduler adds to upstream's.
type Dialect struct {
	// Plugins are its own plugins.
	Plugins []Plugin
	// Default is the configuration when no file is named.
	Default string
	// Prepare checks a profile, and may change it.
	Prepare func(*config.KubeSchedulerProfile) error
}

// Load reads a file, or the default for "".
func (d Dialect) Load(path string) (*config.KubeSchedulerConfiguration, error) {
	if path == "" {
		return d.Parse([]byte(d.Default))
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the scheduler's configuration: %w", err)
	}
	cfg, err := d.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("scheduler configuration %s: %w", path, err)
	}
	return cfg, nil
}

// Parse takes YAML or JSON.
func (d Dialect) Parse(data []byte) (*config.KubeSchedulerConfiguration, error) {
	if len(data) > maxBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(data), maxBytes)
	}
	encoded, err := document.One(data)
	if err != nil {
		return nil, err
	}
	if encoded == nil {
		return nil, errors.New("it is empty: write a KubeSchedulerConfiguration, or leave out --config")
	}
	cfg := &config.KubeSchedulerConfiguration{}
	decoded, kind, err := scheme.Codecs.UniversalDecoder().Decode(encoded, new(schema.FromAPIVersionAndKind(apiVersion, "KubeSchedulerConfiguration")), nil)
	if runtime.IsNotRegisteredError(err) || err == nil && reflect.TypeOf(decoded) != reflect.TypeOf(cfg) {
		return nil, fmt.Errorf("it must have apiVersion: %s and kind: KubeSchedulerConfiguration", apiVersion)
	}
	if err != nil && strings.Contains(err.Error(), "of type v1.Plugin") {
		return nil, fmt.Errorf("%w: write each plugin as `- name: %s`", err, d.Plugins[0].Name)
	}
	if err != nil {
		return nil, err
	}
	cfg = decoded.(*config.KubeSchedulerConfiguration)
	cfg.APIVersion = kind.GroupVersion().String()
	if err := validation.ValidateKubeSchedulerConfiguration(cfg); err != nil {
		return nil, err
	}
	for i := range cfg.Profiles {
		profile := &cfg.Profiles[i]
		if err = d.check(profile); err == nil {
			err = d.Prepare(profile)
		}
		if err != nil {
			return nil, fmt.Errorf("profiles[%d] (%s): %w", i, profile.SchedulerName, err)
		}
	}
	return cfg, nil
}

func (d Dialect) check(profile *config.KubeSchedulerProfile) error {
	if profile.SchedulerName == corev1.DefaultSchedulerName {
		return errors.New("that is the name of the cluster's own scheduler: set another schedulerName")
	}
	known := slices.Sorted(maps.Keys(plugins.NewInTreeRegistry()))
	for _, plugin := range d.Plugins {
		known = append(known, plugin.Name)
		if plugin.checkArgs == nil {
			continue
		}
		if err := plugin.checkArgs(profile); err != nil {
			return err
		}
	}
	var used []string
	for _, set := range PluginSets(profile.Plugins) {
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
	}
	for _, name := range used {
		if name != "*" && !slices.Contains(known, name) {
			return fmt.Errorf("there is no plugin %q: use one of %v", name, known)
		}
	}
	return nil
}

// PluginSets finds the extension points by type, as upstream keeps adding to them.
func PluginSets(p *config.Plugins) []*config.PluginSet {
	var sets []*config.PluginSet
	for _, point := range reflect.ValueOf(p).Elem().Fields() {
		if set, ok := reflect.TypeAssert[*config.PluginSet](point.Addr()); ok {
			sets = append(sets, set)
		}
	}
	return sets
}

// Lists reports whether a plugin is in a list.
func Lists(list []config.Plugin, name string) bool {
	return slices.ContainsFunc(list, func(plugin config.Plugin) bool { return plugin.Name == name })
}

// Args are the versioned arguments of one of our plugins. They embed metav1.TypeMeta.
type Args interface {
	GroupVersionKind() schema.GroupVersionKind
	Validate(path *field.Path) field.ErrorList
}

// DecodeArgs strictly decodes a plugin's arguments, if the profile has any, over the
// defaults in args. They may leave out their apiVersion and kind.
func DecodeArgs(profile *config.KubeSchedulerProfile, plugin, kind string, args Args) error {
	i := slices.IndexFunc(profile.PluginConfig, func(c config.PluginConfig) bool { return c.Name == plugin })
	if i < 0 {
		return nil
	}
	path := field.NewPath("pluginConfig").Key(plugin).Child("args")
	if raw, ok := profile.PluginConfig[i].Args.(*runtime.Unknown); ok && len(raw.Raw) > 0 {
		unknown, err := json.UnmarshalStrict(raw.Raw, args)
		if err := errors.Join(append(unknown, err)...); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	errs := args.Validate(path)
	version, statedKind := args.GroupVersionKind().ToAPIVersionAndKind()
	if known := []string{apiVersion, v1alpha1.GroupVersion.String()}; version != "" && !slices.Contains(known, version) {
		errs = append(errs, field.NotSupported(path.Child("apiVersion"), version, known))
	}
	if statedKind != "" && statedKind != kind {
		errs = append(errs, field.NotSupported(path.Child("kind"), statedKind, []string{kind}))
	}
	return errs.ToAggregate()
}

// ProfileNames returns the scheduler names, the default first.
func ProfileNames(cfg *config.KubeSchedulerConfiguration) []string {
	profiles := make([]string, len(cfg.Profiles))
	for i, profile := range cfg.Profiles {
		profiles[i] = profile.SchedulerName
	}
	return profiles
}
