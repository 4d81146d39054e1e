// Package operating tests what an operator sees and types: the plugin, the traces, the
// metrics and the logs.
package operating

import (
	"slices"
	"testing"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

var (
	shared   *lab.Lab
	one, two *lab.Cluster
	traces   *receiver
)

func TestMain(m *testing.M) {
	traces = newReceiver()
	exportTo := func(address, protocol string) lab.Values {
		return lab.Values{"env": []lab.Values{
			{"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://" + address},
			{"name": "OTEL_EXPORTER_OTLP_PROTOCOL", "value": protocol},
			{"name": "OTEL_BSP_SCHEDULE_DELAY", "value": "100"},
		}}
	}
	options := lab.Options{Targets: 2, SourceValues: exportTo(traces.httpAddress, "http/protobuf"), TargetValues: exportTo(traces.grpcAddress, "grpc")}
	fixture.Main(m, options, func(l *lab.Lab) { shared, one, two = l, l.Targets[0], l.Targets[1] })
}

// plugin runs kubectl outrigger, in the fixture's namespace if the command has one.
func plugin(f *fixture.Fixture, args ...string) (string, error) {
	f.Helper()
	if slices.Contains([]string{"explain", "chaperons", "migrate"}, args[0]) {
		args = append(slices.Clone(args), "--namespace", f.Namespace)
	}
	return f.Try("kubectl", append([]string{"outrigger"}, args...)...)
}

// succeeds runs a command once, and wants it to say some things.
func succeeds(f *fixture.Fixture, args []string, parts ...string) string {
	f.Helper()
	out, err := plugin(f, args...)
	if f.Logf("$ kubectl outrigger %v\n%s", args, out); err != nil {
		f.Fatal(err)
	}
	f.Must(fixture.Contains(out, parts...))
	return out
}

func fails(f *fixture.Fixture, args []string, parts ...string) {
	f.Helper()
	out, err := plugin(f, args...)
	if f.Logf("$ kubectl outrigger %v\n%s", args, out); err == nil {
		f.Fatal("it succeeded")
	}
	f.Must(fixture.Contains(out, parts...))
}

// comesToSay repeats a command until it says some things.
func comesToSay(f *fixture.Fixture, args []string, parts ...string) {
	f.Helper()
	var out string
	f.Eventually("the command says so", func() error {
		out, _ = plugin(f, args...)
		return fixture.Contains(out, parts...)
	})
	f.Logf("$ kubectl outrigger %v\n%s", args, out)
}

func command(args ...string) []string { return args }
