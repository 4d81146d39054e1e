// Package placement tests policies, topology, hints, groups, gangs and second schedulers
// against the lab. Its clusters serve both kinds of PodGroup, and each target has
// the chart's scheduler.
package placement

import (
	"fmt"
	"maps"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/chaos/history"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

var (
	shared          *lab.Lab
	one, two, three *lab.Cluster
)

func TestMain(m *testing.M) {
	values, err := lab.ReadValues(fixture.Example("values-gangs.yaml"))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	options := lab.Options{Targets: 3, NativePodGroups: true, SourceValues: lab.Values{"podGroupCRD": true}, TargetValues: values}
	fixture.Main(m, options, func(l *lab.Lab) {
		shared, one, two, three = l, l.Targets[0], l.Targets[1], l.Targets[2]
	})
}

// Most tests here count pods by target, so they run alone. Those that keep to their own devices use fixture.Parallel.
func setUp(t *testing.T) *fixture.Fixture {
	t.Helper()
	return fixture.New(t, shared)
}

// label gives a target labels until the test ends.
func label(f *fixture.Fixture, target *lab.Cluster, set labels.Set) {
	f.Helper()
	node := f.VirtualNode(target)
	has := func(want bool) {
		f.Await(f.Source, node, "has its labels", func() error {
			return fixture.Want(set.AsSelector().Matches(labels.Set(node.Labels)) == want, "it has %v", node.Labels)
		})
	}
	f.Cleanup(func() { has(false) })
	f.EditTarget(target, func(object *v1alpha1.ClusterTarget) { object.Labels = labels.Merge(object.Labels, set) })
	has(true)
}

// running returns how many of the source's pods run in each target.
func running(f *fixture.Fixture, options ...client.ListOption) []int {
	counts := make([]int, len(f.Targets))
	for _, pod := range f.Pods(f.Source, options...) {
		for i, target := range f.Targets {
			if pod.Spec.NodeName == fixture.NodeOf(target) && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				counts[i]++
			}
		}
	}
	return counts
}

func wantRunning(f *fixture.Fixture, want ...int) {
	f.Helper()
	if diff := cmp.Diff(want, running(f)); diff != "" {
		f.Fatalf("pods in each target (-want +got):\n%s", diff)
	}
}

func scale(f *fixture.Fixture, d *appsv1.Deployment, replicas int32) {
	f.Helper()
	f.Edit(f.Source, d, func() { d.Spec.Replicas = &replicas })
	f.AwaitRollout(d)
}

// everBound returns how many pods each cluster's scheduler bound, over all time.
func everBound(events []history.Event) map[string]int {
	bound := map[string]string{}
	for _, e := range events {
		if e.Kind == history.Copy && e.Node != "" {
			bound[e.Name] = e.Cluster
		}
	}
	counts := map[string]int{}
	for cluster := range maps.Values(bound) {
		counts[cluster]++
	}
	return counts
}
