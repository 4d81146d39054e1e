package scheduler

import (
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// report says how many of its three devices each zone has available.
func (t *team) report(node *corev1.Node, available ...int64) {
	t.Helper()
	var zones []lab.Zone
	for _, count := range available {
		zones = append(zones, lab.Zone{
			Allocatable: corev1.ResourceList{t.Device: resource.MustParse("3")},
			Available:   corev1.ResourceList{t.Device: *resource.NewQuantity(count, resource.DecimalSI)},
		})
	}
	t.Must(one.ReportTopology(t.Ctx, node.Name, "pod", zones...))
}

// addZones adds a node with two zones of three devices, and returns once the scheduler goes by its report.
func (t *team) addZones() *corev1.Node {
	t.Helper()
	node := t.AddDevices(one, 6)
	t.report(node, 3, 3)
	t.Eventually("the report is heeded", func() error {
		probe := t.submit(1, fixture.Needs(t.Device, "4"))[0]
		t.Await(one, probe, "is answered", func() error { return fixture.Want(isBound(probe) || isUnschedulable(probe), "not yet") })
		t.Delete(one, probe)
		t.AwaitGone(one, probe)
		return fixture.Contains(fixture.Message(probe), "no NUMA node with room for the pod")
	})
	return node
}

func TestNUMA(t *testing.T) {
	f := fixture.Alone(t)
	f.Eventually("the leader's log names the missing CRD", func() error {
		first, _ := os.ReadFile(one.LogPath(lab.SecondScheduler + "-0.log"))
		second, _ := os.ReadFile(one.LogPath(lab.SecondScheduler + "-1.log"))
		return fixture.Contains(string(first)+string(second), "A CRD is missing", "noderesourcetopologies.topology.node.k8s.io")
	})
	f.Must(one.ServeTopologies(f.Ctx))

	t.Run("a burst overtakes the report", func(t *testing.T) {
		team := newTeam(fixture.Parallel(t))
		node := team.addZones()
		pair := fixture.Needs(team.Device, "2")
		bound := team.ever(isBound)
		team.submit(3, pair)
		team.await(tally{running: 2, unschedulable: 1})

		t.Log("A report that shows them does not count them twice")
		team.report(node, 1, 1)
		team.submit(2)
		team.await(tally{running: 4, unschedulable: 1})
		team.expect("bound", bound, 4)

		t.Log("A node with no report passes")
		team.AddNode(one, team.DeviceShape(2))
		team.await(tally{running: 5})
	})

	t.Run("a new report wakes a pod", func(t *testing.T) {
		team := newTeam(fixture.Parallel(t))
		node := team.addZones()
		leaving := team.submit(2, fixture.Needs(team.Device, "2"))
		team.await(tally{running: 2})
		team.report(node, 1, 1)
		team.submit(1, fixture.Needs(team.Device, "2"))
		team.await(tally{running: 2, unschedulable: 1})
		team.Delete(one, leaving[0])
		team.AwaitGone(one, leaving[0])
		team.report(node, 3, 1)
		team.await(tally{running: 2})
	})

	t.Run("an owner evicts no more while the report lags", func(t *testing.T) {
		borrower := newTeam(fixture.Parallel(t)).withQuota(0, 6)
		owner := borrower.rival().withQuota(6, 6)
		node := borrower.addZones()
		evicted := borrower.ever(isEvicted)
		borrower.submit(2, fixture.Needs(owner.Device, "3"))
		borrower.await(tally{running: 2})
		borrower.report(node, 0, 0)

		pod := owner.submit(1, fixture.Needs(owner.Device, "3"))[0]
		borrower.await(tally{running: 1})
		owner.Await(one, pod, "waits for the report", func() error { return fixture.Contains(fixture.Message(pod), "no NUMA node", "room is being made") })
		borrower.report(node, 0, 3)
		owner.await(tally{running: 1})
		borrower.expect("evicted", evicted, 1)
	})
}

func TestSmallestNodeIsPreferred(t *testing.T) {
	team := newTeam(fixture.Parallel(t))
	// Upstream's own scores prefer the large one.
	small := team.AddNode(one, team.DeviceShape(1))
	team.AddNode(one, team.DeviceShape(1).With(corev1.ResourceCPU, "64").With(corev1.ResourceMemory, "256Gi"))
	team.AwaitAllocatable(one, team.Device, 2)
	pod := team.submit(1, fixture.Needs(corev1.ResourceCPU, "1"))[0]
	team.await(tally{running: 1})
	if team.Must(team.Reload(one, pod)); pod.Spec.NodeName != small.Name {
		t.Errorf("the pod is on %s, want %s", pod.Spec.NodeName, small.Name)
	}
}
