// Package upgrade guards what a release promises: its fleets upgrade to this checkout without a
// pod noticing, and what its manual names stays, unless the changelog says otherwise.
package upgrade

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

var released = flag.String("released", "", "a checkout of the last release, with its programs in bin/")

func TestMain(m *testing.M) {
	if flag.Parse(); *released == "" {
		fmt.Fprintln(os.Stderr, "these tests need the last release: run make e2e-upgrade")
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// startReleasedFleet runs a source and two targets on the release's chart and program, joined by its plugin.
func startReleasedFleet(t *testing.T) *fixture.Fixture {
	t.Helper()
	values, err := lab.ReadValues(filepath.Join(*released, "examples", "values-gangs.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	f := fixture.New(t, fixture.Start(t, lab.Options{
		Targets: 2, SkipJoin: true, SourceValues: lab.Values{"podGroupCRD": true}, TargetValues: values,
		Chart: filepath.Join(*released, "charts", "outrigger"), Outrigger: filepath.Join(*released, "bin", "outrigger"),
	}))
	for _, target := range f.Targets {
		// The release needed no label there.
		f.Run("kubectl", "label", "namespace", f.Namespace, v1alpha1.EnabledLabel+"-", "--context", target.Name)
		f.Run(filepath.Join(*released, "bin", "kubectl-outrigger"), "join", target.Name, "--server", target.Link.URL())
	}
	f.AwaitFleet()
	return f
}
