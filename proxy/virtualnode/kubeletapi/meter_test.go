package kubeletapi

import (
	"strings"
	"testing"
	"time"
)

func TestRatesBecomeTotals(t *testing.T) {
	var m meter
	read := func(sampled, scraped int64, cores float64) string {
		return string(m.read([]sample{{series{"ml", "train", "main"}, time.Unix(sampled, 0), cores, 1024}}, time.Unix(scraped, 0)))
	}
	const container = `container_cpu_usage_seconds_total{container="main",namespace="ml",pod="train"} `
	for _, step := range []struct{ page, container, node string }{
		{read(100, 101, 2), "1.000000 100000", "1.000000 101000"},
		{read(110, 111, 0.5), "6.000000 110000", "6.000000 111000"},
		// The target has no new sample, so the container's does not move.
		{read(110, 121, 0.5), "6.000000 110000", "11.000000 121000"},
	} {
		for _, line := range []string{container + step.container, "node_cpu_usage_seconds_total " + step.node, "node_memory_working_set_bytes 1024 "} {
			if !strings.Contains(step.page, "\n"+line) {
				t.Errorf("the page lacks %q:\n%s", line, step.page)
			}
		}
	}
}
