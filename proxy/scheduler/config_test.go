package scheduler

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/internal/schedulerconfig"
)

const (
	configHeader = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
	withProxy    = "multiPoint: {enabled: [{name: proxy}]}"
)

func configWith(plugins string) string {
	return configHeader + "profiles:\n- schedulerName: admiralty-proxy\n  plugins: {" + plugins + "}\n"
}

func load(t *testing.T, data string) (*config.KubeSchedulerConfiguration, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "scheduler.yaml")
	if err := os.WriteFile(path, []byte(data), 0o600); err != nil {
		t.Fatal(err)
	}
	return LoadConfig(path)
}

func TestProfilesAreAdaptedToVirtualNodes(t *testing.T) {
	for name, filter := range map[string]string{
		"proxy filters first":              "{enabled: [{name: proxy}]}",
		"NodeResourcesFit does not filter": "{disabled: [{name: NodeResourcesFit}]}",
	} {
		t.Run(name, func(t *testing.T) {
			cfg, err := load(t, configWith(withProxy+", filter: "+filter))
			if err != nil {
				t.Fatal(err)
			}
			plugins := cfg.Profiles[0].Plugins
			for plugin, want := range map[string]bool{
				"proxy": true, "PrioritySort": true, "NodeResourcesFit": true, "NodeAffinity": true, "TaintToleration": true, "PodTopologySpread": true,
				"VolumeBinding": false, "DynamicResources": false, "NodePorts": false, "NodeDeclaredFeatures": false, "DefaultPreemption": false, "DefaultBinder": false,
			} {
				if got := schedulerconfig.Lists(plugins.MultiPoint.Enabled, plugin); got != want {
					t.Errorf("%s: enabled is %t, want %t", plugin, got, want)
				}
			}
			if strings.Contains(filter, "disabled") && !schedulerconfig.Lists(plugins.Filter.Disabled, "NodeResourcesFit") {
				t.Errorf("the user's filters were lost: %v", plugins.Filter)
			}
			if !slices.ContainsFunc(cfg.Profiles[0].PluginConfig, func(plugin config.PluginConfig) bool {
				args, ok := plugin.Args.(*config.PodTopologySpreadArgs)
				return ok && args.DefaultingType == config.ListDefaulting
			}) {
				t.Error("default spreading is still on")
			}
		})
	}
}

func TestConfigIsReadAsPeopleSaveIt(t *testing.T) {
	want, err := LoadConfig("")
	if err != nil {
		t.Fatal(err)
	}
	asJSON, _ := yaml.YAMLToJSON([]byte(dialect.Default))
	asUTF16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(dialect.Default)
	for name, data := range map[string]string{
		"a byte order mark": "\ufeff" + dialect.Default,
		"CRLF":              strings.ReplaceAll(dialect.Default, "\n", "\r\n"),
		"JSON":              string(asJSON),
		"UTF-16":            asUTF16,
		"empty documents":   "# note\n---\n---\n" + dialect.Default + "---\n# end\n",
	} {
		got, err := load(t, data)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: error %v, configuration (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestBadConfigIsRefusedWithTheCause(t *testing.T) {
	valid := configWith(withProxy)
	for _, tc := range []struct{ name, data, cause string }{
		{"nothing", "# note\n", "it is empty"},
		{"another kind", "{apiVersion: v1, kind: ConfigMap}", "kind: KubeSchedulerConfiguration"},
		{"an old version", strings.Replace(valid, "/v1", "/v1beta3", 1), "apiVersion: kubescheduler.config.k8s.io/v1 "},
		{"two documents", valid + "---\n" + valid, "several documents"},
		{"an unknown field", valid + "profile: {}", `unknown field "profile"`},
		{"an unknown argument", valid + "  pluginConfig: [{name: NodeResourcesFit, args: {scoring: {}}}]", `unknown field "scoring"`},
		{"an invalid argument", valid + "  pluginConfig: [{name: InterPodAffinity, args: {hardPodAffinityWeight: -1}}]", "hardPodAffinityWeight"},
		{"an unknown argument for proxy", valid + "  pluginConfig: [{name: proxy, args: {topology: {scatter: []}}}]", `args: unknown field "topology.scatter"`},
		{"a weight of zero", valid + "  pluginConfig: [{name: proxy, args: {topology: {spread: [{key: a, weight: 0}]}}}]", "args.topology.spread[0].weight"},
		{"a weight in words", valid + "  pluginConfig: [{name: proxy, args: {topology: {spread: [{key: a, weight: high}]}}}]", "topology.spread.weight"},
		{"a malformed label", valid + "  pluginConfig: [{name: proxy, args: {topology: {require: [a b]}}}]", "args.topology.require[0]"},
		{"another version of the arguments", valid + "  pluginConfig: [{name: proxy, args: {apiVersion: outrigger.dev/v2, kind: ProxyArgs}}]", "args.apiVersion"},
		{"an unknown plugin", configWith(withProxy + ", score: {enabled: [{name: Cheapest}]}"), `no plugin "Cheapest"`},
		{"a misspelt plugin to disable", configWith(withProxy + ", filter: {disabled: [{name: NodeResourceFit}]}"), `no plugin "NodeResourceFit"`},
		{"no proxy", configWith(""), "plugins.multiPoint.enabled"},
		{"proxy disabled by a wildcard", configWith(withProxy + `, bind: {disabled: [{name: "*"}]}`), "plugins.bind.enabled"},
		{"the default scheduler's name", configHeader, "set another schedulerName"},
		{"an extender", valid + "extenders: [{urlPrefix: https://extender.invalid}]", "target's scheduler"},
	} {
		if _, err := load(t, tc.data); err == nil || !strings.Contains(err.Error(), tc.cause) {
			t.Errorf("%s: got the error %v, want one with %q", tc.name, err, tc.cause)
		}
	}
}

func TestTheChartHasTheDefaultConfiguration(t *testing.T) {
	var values struct {
		Source struct{ SchedulerConfig json.RawMessage }
	}
	data, err := os.ReadFile("../../charts/outrigger/values.yaml")
	if err := errors.Join(err, yaml.Unmarshal(data, &values)); err != nil {
		t.Fatal(err)
	}
	inChart, err := yaml.JSONToYAML(values.Source.SchedulerConfig)
	got, loadErr := load(t, configHeader+string(inChart))
	want, defaultErr := LoadConfig("")
	if err := errors.Join(err, loadErr, defaultErr); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-built in +chart):\n%s", diff)
	}
}
