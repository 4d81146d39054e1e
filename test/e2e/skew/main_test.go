// Package skew tests Outrigger with older releases of Kubernetes, as targets and as sources.
// `make e2e-skew` installs them and runs it.
package skew

import (
	"fmt"
	"os"
	"testing"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

var (
	// shared has a source of the current release, to which these three are joined.
	shared              *lab.Lab
	v130, v134, current *lab.Cluster
)

// releases has the release of each cluster that is not of the current one.
var releases = map[string]string{"target-1": "1.30", "target-2": "1.34"}

func TestMain(m *testing.M) {
	options := lab.Options{Targets: 3, Kubernetes: map[string]string{}}
	for cluster, release := range releases {
		var err error
		if options.Kubernetes[cluster], err = lab.KubernetesRelease(release); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	fixture.Main(m, options, func(l *lab.Lab) {
		shared, v130, v134, current = l, l.Targets[0], l.Targets[1], l.Targets[2]
	})
}

// releaseOf asks a cluster for its release, such as "1.30", and checks that it is the one meant.
func releaseOf(t *testing.T, cluster *lab.Cluster) string {
	t.Helper()
	info, err := cluster.Clientset.Discovery().ServerVersion()
	if err != nil {
		t.Fatal(err)
	}
	release := info.Major + "." + info.Minor
	if want, old := releases[cluster.Name]; old && release != want {
		t.Fatalf("%s runs %s, want %s", cluster.Name, release, want)
	}
	return release
}
