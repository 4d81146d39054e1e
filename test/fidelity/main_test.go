// Package fidelity tests that an elected pod cannot be told from a local one, that joining harms
// no other, and that a pod goes from one cloud to another.
package fidelity

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

var one, two *lab.Cluster

var program = flag.String("outrigger", "", "a program to run in place of bin/outrigger")

// Only the second target copies classes.
func TestMain(m *testing.M) {
	flag.Parse()
	fixture.Main(m, lab.Options{Targets: 2, Gateways: true, Outrigger: *program}, func(l *lab.Lab) {
		one, two = l.Targets[0], l.Targets[1]
		copying := lab.Values{"target": lab.Values{"copyClasses": lab.Values{"maxPriority": 1000, "runtimeClasses": true}}}
		if err := two.Reinstall(context.Background(), copying); err != nil {
			log.Fatal(err)
		}
	})
}

func awaitReady(f *fixture.Fixture, cluster *lab.Cluster, pod *corev1.Pod, want bool) {
	f.Helper()
	f.Await(cluster, pod, fmt.Sprint("has Ready=", want), func() error {
		return fixture.Want(fixture.Ready(pod) == want, "it has %+v", pod.Status.Conditions)
	})
}

// manifest returns the path of a file with some YAML.
func manifest(f *fixture.Fixture, content string) string {
	f.Helper()
	file := filepath.Join(f.TempDir(), "manifest.yaml")
	f.Must(os.WriteFile(file, []byte(content), 0o600))
	return file
}
