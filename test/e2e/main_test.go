// Package e2e tests Outrigger with a real autoscaler: Karpenter, whose kwok
// provider makes simulated nodes. `make e2e` builds it and runs these tests.
package e2e

import (
	"testing"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

var (
	shared   *lab.Lab
	one, two *lab.Cluster
)

func TestMain(m *testing.M) {
	fixture.Main(m, lab.Options{Targets: 2}, func(l *lab.Lab) {
		shared, one, two = l, l.Targets[0], l.Targets[1]
	})
}
