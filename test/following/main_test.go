// Package following tests what goes to a target with a pod, and what comes back,
// against the lab. test/e2e does the same with real containers.
package following

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

var one, two *lab.Cluster

func TestMain(m *testing.M) {
	fixture.Main(m, lab.Options{Targets: 2}, func(l *lab.Lab) { one, two = l.Targets[0], l.Targets[1] })
}

// copiesIn returns the objects that have followed pods to a target, as kubectl names them.
func copiesIn(f *fixture.Fixture, target *lab.Cluster) []string {
	f.Helper()
	return slices.Sorted(strings.FieldsSeq(f.Kubectl("--context", target.Name, "get", "--selector", "outrigger.dev/source-id", "--output", "name",
		"configmaps,secrets,serviceaccounts,services,ingresses,persistentvolumeclaims,resourceclaimtemplates")))
}

func awaitCopies(f *fixture.Fixture, target *lab.Cluster, want ...string) {
	f.Helper()
	slices.Sort(want)
	f.Eventually(target.Name+" has just the copies that it needs", func() error {
		got := copiesIn(f, target)
		return fixture.Want(slices.Equal(got, want), "it has %v, want %v", got, want)
	})
}

func namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
}
