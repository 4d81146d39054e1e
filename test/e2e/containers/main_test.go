// Package containers tests Outrigger with real containers: the target has a node with a real
// kubelet, and both clusters have metrics-server. `make e2e-containers` runs it.
package containers

import (
	"testing"

	"outrigger.dev/outrigger/test/e2e/realnode"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

var (
	shared *lab.Lab
	target *lab.Cluster
	node   *realnode.Node
)

func TestMain(m *testing.M) {
	realnode.Main(m, lab.Options{Targets: 1}, "target-1", func(l *lab.Lab, n *realnode.Node) {
		shared, target, node = l, n.Cluster, n
	})
}

func parallel(t *testing.T) *fixture.Fixture {
	t.Helper()
	t.Parallel()
	return fixture.New(t, shared)
}
