// Package workloads tests Outrigger under the real controllers of multi-node jobs: JobSet, LeaderWorkerSet, Kueue
// and KubeRay run in the source, on the manifests in testdata. `make e2e-workloads` builds them and runs these tests.
package workloads

import (
	"context"
	"fmt"
	"os"
	"testing"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

var one, two *lab.Cluster

func TestMain(m *testing.M) {
	fixture.Main(m, lab.Options{Targets: 2}, func(l *lab.Lab) {
		one, two = l.Targets[0], l.Targets[1]
		for _, c := range controllers {
			if err := c.start(context.Background(), l); err != nil {
				l.Stop()
				fmt.Fprintf(os.Stderr, "starting %s: %v\nthe lab's files are in %s\n", c.name, err, l.Dir)
				os.Exit(1)
			}
		}
	})
}
