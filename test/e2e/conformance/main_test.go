// Package conformance runs Kubernetes' own end-to-end specs against a source, with every pod
// elected and a real kubelet in the target. `make conformance` runs it, and docs/e2e.md is the manual.
package conformance

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/lab"
)

var (
	procs  = flag.Int("procs", 10, "how many specs run at once")
	sample = flag.Bool("sample", false, "run the specs in sample.txt, not those that $"+specsVariable+" matches")
)

const specsVariable = "OUTRIGGER_SPECS"

// toolsDir has the programs of hack/tools/conformance, and gets the results.
var toolsDir string

func TestMain(m *testing.M) {
	if err := findTools(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	realnode.Isolate()
	m.Run()
}

func findTools() error {
	root, err := lab.Root()
	if err != nil {
		return err
	}
	toolsDir = filepath.Join(root, "bin", "conformance")
	if _, err := os.Stat(tool("specs")); err != nil {
		return errors.New("the specs are not built: run make conformance")
	}
	return checkHostPrograms()
}

func tool(name string) string {
	return filepath.Join(toolsDir, name)
}
