package operating

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func scrape(f *fixture.Fixture) string {
	f.Helper()
	var all strings.Builder
	for _, url := range f.Source.MetricsURLs(lab.Proxy) {
		response, err := http.Get(url)
		f.Must(err)
		_, err = io.Copy(&all, response.Body)
		f.Must(err)
		f.Must(response.Body.Close())
	}
	return all.String()
}

func TestAScaleUpIsTracedAndMeasured(t *testing.T) {
	f := fixture.New(t, shared)
	pod := f.Submit("pod", f.NeedsDevice())
	target, _ := f.AwaitCandidate(pod)
	var whileWaiting string
	f.Eventually("it is counted", func() error {
		whileWaiting = scrape(f)
		return fixture.Contains(whileWaiting, `outrigger_waiting_pods{reason="ScaleUp"} 1`, fmt.Sprintf(`outrigger_backlog_pods{pod_namespace=%q,reason="ScaleUp"} 1`, f.Namespace))
	})
	f.AddDevices(target, 1)
	f.AwaitRunningIn(pod, target)

	trace := strings.Split(pod.Annotations[v1alpha1.TraceAnnotation], "-")[1]
	want := []string{
		"outrigger-agent/hold", "outrigger-agent/scale-up",
		"outrigger-proxy/admit", "outrigger-proxy/bind", "outrigger-proxy/choose", "outrigger-proxy/offer", "outrigger-proxy/running",
	}
	f.Eventually("one trace has every step", func() error { return fixture.Want(slices.Equal(traces.of(trace), want), "it has %v", traces.of(trace)) })

	metrics, node := scrape(f), fixture.NodeOf(target)
	f.Must(fixture.Contains(metrics, `outrigger_waiting_pods{reason="ScaleUp"} 0`, fmt.Sprintf(`outrigger_offers_total{outcome="Deleted",target=%q} 0`, node)))
	for _, series := range []string{
		`outrigger_placement_duration_seconds_count{waited="true"}`, fmt.Sprintf(`outrigger_scale_up_duration_seconds_count{target=%q}`, node),
		fmt.Sprintf(`outrigger_offers_total{outcome="Bound",target=%q}`, node), fmt.Sprintf(`outrigger_target_ready{target=%q}`, node),
	} {
		if !regexp.MustCompile(regexp.QuoteMeta(series) + ` [1-9]`).MatchString(metrics) {
			t.Errorf("%s is missing or zero", series)
		}
	}
	// These counters have series only once a GPU has been used, at a price.
	f.EditTarget(target, func(t *v1alpha1.ClusterTarget) {
		t.Spec.Prices = []v1alpha1.Price{{PerHour: corev1.ResourceList{lab.ResourceGPU: resource.MustParse("2")}}}
	})
	f.AddNode(target, lab.GPU)
	f.AwaitRunningIn(f.Submit("priced", fixture.Needs(lab.ResourceGPU, "1"), fixture.OnlyIn(target)), target)
	f.Eventually("its cost is counted", func() error {
		return fixture.Contains(scrape(f), fmt.Sprintf(`outrigger_cost_total{pod_namespace=%q,target=%q}`, f.Namespace, node),
			fmt.Sprintf(`outrigger_gpu_hours_total{pod_namespace=%q,priced="true",target=%q}`, f.Namespace, node))
	})
	// This gauge has a series only for a target that has refused a pod.
	f.Submit("refused", f.AdmittedOnlyIn(), fixture.OnlyIn(target))
	f.Eventually("the refusal is counted", func() error {
		metrics = scrape(f)
		return fixture.Contains(metrics, fmt.Sprintf(`outrigger_target_refused_namespaces{target=%q}`, node))
	})
	for _, path := range []string{"../../charts/outrigger/files/alerts.yaml", "../../charts/outrigger/files/dashboard.json", "../../docs/telemetry.md"} {
		content, err := os.ReadFile(path)
		f.Must(err)
		used := regexp.MustCompile(`outrigger_\w+`).FindAllString(string(content), -1)
		if len(used) == 0 {
			t.Errorf("%s uses no metric", path)
		}
		for _, name := range used {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(whileWaiting + metrics) {
				t.Errorf("%s uses %s, which does not exist", path, name)
			}
		}
	}
	f.Clear()
}

func TestLogsAreQuietWhenAllIsWell(t *testing.T) {
	f := fixture.New(t, shared)
	f.AwaitFleet()
	logs := func() string {
		var all strings.Builder
		for _, pattern := range []string{"source-proxy*.log", one.Name + "-agent*.log"} {
			paths, err := filepath.Glob(filepath.Join(f.Dir, "logs", pattern))
			f.Must(err)
			for _, path := range paths {
				content, err := os.ReadFile(path)
				f.Must(err)
				all.Write(content)
			}
		}
		return all.String()
	}
	before := logs()
	if before == "" {
		t.Fatal("there are no logs")
	}
	for i := range 10 {
		f.AwaitPhase(f.Submit(fmt.Sprint("pod-", i), fixture.OnlyIn(one)), corev1.PodRunning)
	}
	f.Clear()
	for line := range strings.Lines(logs()) {
		if !strings.Contains(before, line) {
			t.Errorf("it logged: %s", line)
		}
	}
}
