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
	// Here a pod is bound within milliseconds of Karpenter's lifting a new node's NoExecute taint.
	// The controller that evicts for taints may see the binding first, and would delete the pod.
	fixture.Main(m, lab.Options{Targets: 2, Controllers: []string{"-taint-eviction-controller"}}, func(l *lab.Lab) {
		shared, one, two = l, l.Targets[0], l.Targets[1]
	})
}
