package integration

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// schedulerConfig returns the chart values for a KubeSchedulerConfiguration.
func schedulerConfig(f *fixture.Fixture, config string) lab.Values {
	f.Helper()
	var parsed lab.Values
	f.Must(yaml.Unmarshal([]byte(config), &parsed))
	return lab.Values{"source": lab.Values{"schedulerConfig": parsed}}
}

func TestProfiles(t *testing.T) {
	scoring := func(strategy string) string {
		return `
  pluginConfig:
  - name: NodeResourcesFit
    args: {scoringStrategy: {type: ` + strategy + `, resources: [{name: cpu, weight: 1}, {name: memory, weight: 1}]}}`
	}
	const (
		proxyFirst = `
  plugins:
    multiPoint: {enabled: [{name: proxy}]}
    filter: {enabled: [{name: proxy}]}`
		noFitFilter = `
  plugins:
    multiPoint: {enabled: [{name: proxy}]}
    filter: {disabled: [{name: NodeResourcesFit}]}`
	)
	f := fixture.Alone(t)
	f.Reinstall(schedulerConfig(f, `
profiles:
- schedulerName: admiralty-proxy`+proxyFirst+`
- schedulerName: no-fit`+noFitFilter+`
- schedulerName: shortest
  plugins: {multiPoint: {enabled: [{name: proxy}]}}
- schedulerName: spread`+proxyFirst+scoring("LeastAllocated")+`
- schedulerName: pack`+proxyFirst+scoring("MostAllocated")+`
- schedulerName: no-fit-spread`+noFitFilter+scoring("LeastAllocated")+`
- schedulerName: no-fit-pack`+noFitFilter+scoring("MostAllocated")))
	profile := func(name string) fixture.PodOption { return fixture.Annotated(v1alpha1.ProfileAnnotation, name) }

	t.Run("the first is the default", func(t *testing.T) {
		if name := fixture.Alone(t).Submit("plain").Spec.SchedulerName; name != "admiralty-proxy" {
			t.Errorf("the pod has schedulerName %q", name)
		}
	})
	for _, name := range []string{"admiralty-proxy", "no-fit", "shortest"} {
		t.Run(name+" scales from zero", func(t *testing.T) {
			f := fixture.Alone(t)
			runsOnceANodeAppears(f, f.Submit("train", f.NeedsDevice(), profile(name)), f.DeviceShape(1), "Insufficient")
		})
	}
	for name, want := range map[string][]int{"spread": {2, 2, 2}, "no-fit-spread": {2, 2, 2}, "pack": {6}, "no-fit-pack": {6}} {
		t.Run(name+" scores targets", func(t *testing.T) {
			f := fixture.Alone(t)
			for _, target := range f.Targets {
				f.AwaitAllocatable(target, "cpu", 16)
			}
			perNode := burst(f, 6, fixture.Needs("cpu", "2"), fixture.Needs("memory", "8Gi"), profile(name))
			if diff := cmp.Diff(want, slices.Collect(maps.Values(perNode))); diff != "" {
				t.Errorf("pods per target (-want +got):\n%s", diff)
			}
		})
	}
}

func TestBadSchedulerConfigurationIsRefused(t *testing.T) {
	f := fixture.Parallel(t)
	binary, err := lab.Binary("outrigger")
	f.Must(err)
	const header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles:\n- schedulerName: mine\n"
	for cause, profile := range map[string]string{
		`there is no plugin "Proxi"`:         "  plugins: {multiPoint: {enabled: [{name: proxy}, {name: Proxi}]}}",
		`unknown field "profiles[0].plugin"`: "  plugin: {multiPoint: {enabled: [{name: proxy}]}}",
		"`- name: proxy`":                    "  plugins: {multiPoint: {enabled: [proxy]}}",
		`"MostAlocated"`:                     "  plugins: {multiPoint: {enabled: [{name: proxy}]}}\n  pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAlocated}}}]",
		`needs the plugin "proxy"`:           "",
	} {
		file := filepath.Join(t.TempDir(), "scheduler.yaml")
		f.Must(os.WriteFile(file, []byte(header+profile), 0o600))
		// With a kubeconfig that does not exist, only an error in the file can be reported.
		out, err := exec.CommandContext(f.Ctx, binary, "proxy", "--config", file, "--kubeconfig", file+".missing").CombinedOutput()
		if err == nil {
			t.Fatalf("the proxy accepted %q", profile)
		}
		f.Must(fixture.Contains(string(out), file, cause))
	}
}
