package conformance

import (
	"maps"
	"os"
	"slices"
	"testing"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestConformance(t *testing.T) {
	must(t, os.RemoveAll(tool("results")))
	must(t, os.MkdirAll(tool("results"), 0o755))
	specs := chooseSpecs(t)
	l := startLab(t)

	const electAll = v1alpha1.EnabledLabel + "=true," + v1alpha1.ElectAllLabel + "=true"
	elected := map[string]result{}
	maps.Copy(elected, runSpecs(t, "outrigger", l.Source, slices.DeleteFunc(slices.Clone(specs), countsOnlyUntaintedNodes), electAll))
	if last := slices.IndexFunc(specs, countsOnlyUntaintedNodes); last >= 0 {
		offerOnlyTheVirtualNode(t, l.Source)
		maps.Copy(elected, runSpecs(t, "untainted", l.Source, specs[last:last+1], electAll))
	}
	var failed []string
	for _, name := range specs {
		if elected[name].failed() {
			failed = append(failed, name)
		}
	}
	// The control tells Outrigger's failures from those of the node and its images.
	control := runSpecs(t, "control", l.Targets[0], failed, "")

	var passed, skipped, ours, shared int
	for _, name := range specs {
		switch r := elected[name]; {
		case r.State == statePassed:
			passed++
		case r.State == stateSkipped:
			skipped++
			t.Logf("Skipped itself: %s\n%s", name, r.Message)
		case control[name].failed():
			shared++
			t.Logf("Fails on the bare target too: %s\n%s", name, control[name].Message)
		default:
			ours++
			t.Errorf("Fails through Outrigger only: %s\n%s\n%s", name, r.Where, r.Message)
		}
	}
	t.Logf("Of %d specs, %d passed, %d failed through Outrigger only, %d failed on the bare target too, and %d skipped themselves. The logs are in %s.",
		len(specs), passed, ours, shared, skipped, tool("results"))
	// A broken node fails every spec both ways, which must not count as success.
	if shared > passed {
		t.Error("More specs failed on the bare target than passed, so this run shows little.")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
