package kubeletapi

import (
	"fmt"
	"time"
)

type series struct {
	namespace, pod, container string
}

// sample is one container's use at one time.
type sample struct {
	series
	at    time.Time
	cores float64
	bytes int64
}

// total is the CPU time that has been used by some time.
type total struct {
	at      time.Time
	seconds float64
}

// after returns the total once so many cores were in use until a later time. It does
// not start at zero, which metrics-server takes for a missing value.
func (t total) after(cores float64, at time.Time) total {
	switch {
	case t.at.IsZero():
		return total{at, 1}
	case at.After(t.at):
		return total{at, t.seconds + cores*at.Sub(t.at).Seconds()}
	default:
		return t
	}
}

// meter holds the totals of one virtual node.
type meter struct {
	node       total
	containers map[series]total
}

// read adds samples, and returns the page that a kubelet would serve.
func (m *meter) read(samples []sample, now time.Time) []byte {
	var cpu, memory []byte
	var cores float64
	bytes, containers := int64(0), make(map[series]total, len(samples))
	for _, s := range samples {
		used := m.containers[s.series].after(s.cores, s.at)
		containers[s.series], cores, bytes = used, cores+s.cores, bytes+s.bytes
		// These names are DNS labels and subdomains, so they need no escaping.
		labels := fmt.Sprintf("{container=%q,namespace=%q,pod=%q}", s.container, s.namespace, s.pod)
		cpu = fmt.Appendf(cpu, "container_cpu_usage_seconds_total%s %f %d\n", labels, used.seconds, used.at.UnixMilli())
		memory = fmt.Appendf(memory, "container_memory_working_set_bytes%s %d %d\n", labels, max(s.bytes, 1), used.at.UnixMilli())
	}
	m.node, m.containers = m.node.after(cores, now), containers
	return fmt.Appendf(nil, `# TYPE container_cpu_usage_seconds_total counter
%s# TYPE container_memory_working_set_bytes gauge
%s# TYPE node_cpu_usage_seconds_total counter
node_cpu_usage_seconds_total %f %[5]d
# TYPE node_memory_working_set_bytes gauge
node_memory_working_set_bytes %[4]d %[5]d
`, cpu, memory, m.node.seconds, max(bytes, 1), now.UnixMilli())
}
