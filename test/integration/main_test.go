// Package integration tests Outrigger, as its chart installs it, against the
// lab's real control planes.
//
// All tests share one lab. Those that call t.Parallel keep to their own namespace
// and devices; those that disturb a cluster or count its room do not call it.
package integration

import (
	"testing"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

var (
	shared          *lab.Lab
	one, two, three *lab.Cluster
)

func TestMain(m *testing.M) {
	fixture.Main(m, lab.Options{Targets: 3}, func(l *lab.Lab) {
		shared, one, two, three = l, l.Targets[0], l.Targets[1], l.Targets[2]
	})
}
