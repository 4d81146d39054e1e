package fleet

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"outrigger.dev/outrigger/proxy/metrics"
)

var promtool = flag.String("promtool", "", "the path of promtool, with which TestAlerts also evaluates the chart's alerts and dashboard")

const chartFiles = "../../../charts/outrigger/files/"

// prometheus scrapes a world once a minute, and notes what its rule engine should make of that.
type prometheus struct {
	*world
	// instance is the leader that is scraped.
	instance int
	scrapes  []model.Vector
	checks   []promCheck
}

// promCheck and promSample are as promtool reads them.
type promCheck struct {
	Expr    string       `json:"expr"`
	At      string       `json:"eval_time"`
	Samples []promSample `json:"exp_samples"`
}

type promSample struct {
	Labels string  `json:"labels"`
	Value  float64 `json:"value"`
}

// scrape lets a minute pass first.
func (p *prometheus) scrape() {
	p.pass(time.Minute)
	var ours model.Vector
	for _, sample := range must(expfmt.ExtractSamples(&expfmt.DecodeOptions{}, must(ctrlmetrics.Registry.Gather())...)) {
		if !strings.HasPrefix(string(sample.Metric[model.MetricNameLabel]), "outrigger_") {
			continue
		}
		// The Prometheus Operator's labels win over a series' own.
		maps.Copy(sample.Metric, model.Metric{"namespace": model.LabelValue(flags.Namespace), "instance": model.LabelValue(fmt.Sprint("proxy-", p.instance))})
		ours = append(ours, sample)
	}
	p.scrapes = append(p.scrapes, ours)
}

// wait lets minutes pass in which any alert may come or go.
func (p *prometheus) wait(minutes int) {
	for range minutes {
		p.scrape()
	}
}

// fires lets minutes pass, in each of which just these alerts must fire.
func (p *prometheus) fires(minutes int, alerts ...string) {
	var want []promSample
	for _, alert := range alerts {
		want = append(want, promSample{fmt.Sprintf("{alertname=%q}", alert), 1})
	}
	for range minutes {
		p.scrape()
		p.expect(`group by (alertname) (ALERTS{alertstate="firing"})`, want...)
	}
}

func (p *prometheus) isQuiet(minutes int) { p.fires(minutes) }

func (p *prometheus) expect(expr string, want ...promSample) {
	p.checks = append(p.checks, promCheck{expr, fmt.Sprint(len(p.scrapes)-1, "m"), want})
}

// changeLeader leaves one scrape with none.
func (p *prometheus) changeLeader(alerts ...string) {
	p.source.stopLeader()
	p.fires(1, alerts...)
	p.instance++
	p.source.lead()
}

// shows checks the last scrape's values of a metric of the backlog.
func (p *prometheus) shows(metric model.LabelValue, want map[metrics.Reason]int) {
	p.Helper()
	got := map[metrics.Reason]int{}
	for _, sample := range p.scrapes[len(p.scrapes)-1] {
		if sample.Metric[model.MetricNameLabel] == metric && sample.Metric["pod_namespace"] == namespace {
			got[metrics.Reason(sample.Metric["reason"])] = int(sample.Value)
		}
	}
	if !maps.Equal(got, want) {
		p.Errorf("after %d minutes %s is %v, want %v\n%s", len(p.scrapes), metric, got, want, p.source.describe())
	}
}

func (p *prometheus) counts(want map[metrics.Reason]int) {
	p.Helper()
	p.shows("outrigger_backlog_pods", want)
}

// fillsDashboard expects each of its queries to return something now.
func (p *prometheus) fillsDashboard() {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal(must(os.ReadFile(chartFiles+"dashboard.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		p.Fatalf("the dashboard has no panels: %v", err)
	}
	variables := strings.NewReplacer("$__rate_interval", "10m", "$namespace", namespace)
	for _, panel := range dashboard.Panels {
		for _, query := range panel.Targets {
			// The comparison drops NaN, which is the quantile of nothing.
			p.expect("group(("+variables.Replace(query.Expr)+") >= 0)", promSample{"{}", 1})
		}
	}
}

// evaluate has promtool make the checks.
func (p *prometheus) evaluate(t *testing.T) {
	values := map[string][]string{}
	for minute, scrape := range p.scrapes {
		for _, sample := range scrape {
			series := sample.Metric.String()
			if values[series] == nil {
				values[series] = slices.Repeat([]string{"stale"}, len(p.scrapes))
			}
			values[series][minute] = sample.Value.String()
		}
	}
	type input struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	type test struct {
		Interval string      `json:"interval"`
		Inputs   []input     `json:"input_series"`
		Checks   []promCheck `json:"promql_expr_test"`
	}
	run := test{Interval: "1m", Checks: p.checks}
	for series, each := range values {
		run.Inputs = append(run.Inputs, input{series, strings.Join(each, " ")})
	}
	file := filepath.Join(t.TempDir(), "test.json")
	content := must(json.Marshal(struct {
		Rules []string `json:"rule_files"`
		Tests []test   `json:"tests"`
	}{[]string{must(filepath.Abs(chartFiles + "alerts.yaml"))}, []test{run}}))
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command(*promtool, "test", "rules", file).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, output)
	}
}
