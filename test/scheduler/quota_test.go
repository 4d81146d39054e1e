package scheduler

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestOwnerTakesBackWhatWasBorrowed(t *testing.T) {
	// What limits the teams is the sum of their min, the nodes, or both.
	for name, c := range map[string]struct {
		devicesPerNode, ownersMin int
	}{"both": {5, 5}, "the sum": {10, 5}, "the nodes": {5, 50}} {
		t.Run(name, func(t *testing.T) {
			first := newTeam(fixture.Parallel(t)).withQuota(5, 8)
			second := first.rival().withQuota(c.ownersMin, 8)
			first.AddNode(one, first.DeviceShape(c.devicesPerNode))
			first.AddNode(one, first.DeviceShape(c.devicesPerNode))
			first.AwaitAllocatable(one, first.Device, int64(2*c.devicesPerNode))
			bound, evicted := first.ever(isBound), first.ever(isEvicted)

			// The borrower's priority must not let its waiting pods have the room again.
			first.submit(30, first.priority(1000))
			first.await(tally{running: 8, held: 22})
			first.awaitUsed("8")

			second.submit(5)
			second.await(tally{running: 5})
			first.awaitUsed("5")
			second.awaitUsed("5")
			first.expect("bound", bound, 8)
			first.expect("evicted", evicted, 3)

			t.Log("What is idle again is lent again")
			for _, pod := range second.Pods(one) {
				second.Delete(one, &pod)
			}
			first.await(tally{running: 8, held: 19})
			second.awaitUsed("0")
		})
	}
}

func TestQuotaHoldsAcrossARestart(t *testing.T) {
	first := newTeam(fixture.Alone(t)).withQuota(5, 8)
	second := first.rival().withQuota(5, 8)
	first.AddDevices(one, 20)
	bound, evicted := first.ever(isBound), first.ever(isEvicted)
	first.submit(8, lingers)
	first.await(tally{running: 8})
	second.submit(5)
	second.await(tally{running: 2, nominated: 3})

	restart := first.Kill(one, lab.SecondScheduler)
	first.submit(4)
	restart()
	first.await(tally{running: 5, held: 4, other: 3})
	first.endVictims()
	second.await(tally{running: 5})
	first.await(tally{running: 5, held: 4})
	first.expect("bound", bound, 8)
	first.expect("evicted", evicted, 3)
}

func TestNoNodeIsBoughtForAPodThatAQuotaHolds(t *testing.T) {
	first := newTeam(fixture.Alone(t)).withQuota(5, 8)
	second := first.rival().withQuota(5, 8)
	asked := first.ever(isUnschedulable)
	held := first.submit(20)
	first.await(tally{unschedulable: 8, held: 12})
	first.expect("Unschedulable", asked, 8)

	t.Log("The owner's pods ask in place of the borrower's")
	second.submit(5)
	second.await(tally{unschedulable: 5})
	first.await(tally{unschedulable: 5, held: 15})

	shape := first.DeviceShape(1)
	first.Autoscale(lab.Pool{Shape: shape, Max: 30}, one)
	second.await(tally{running: 5})
	first.await(tally{running: 5, held: len(held) - 5})
	if nodes := first.NodesOf(shape); len(nodes) != 10 {
		t.Errorf("%d nodes were bought, want 10", len(nodes))
	}
}

func TestPriorityKeepsToTheQuotas(t *testing.T) {
	owner := newTeam(fixture.Parallel(t)).withQuota(2, 2)
	neighbour, outsider := owner.rival().withQuota(2, 4), owner.rival()
	owner.AddDevices(one, 4)
	ownersEvicted, neighboursEvicted := owner.ever(isEvicted), neighbour.ever(isEvicted)
	owner.submit(2)
	neighbour.submit(2)
	owner.await(tally{running: 2})
	neighbour.await(tally{running: 2})

	t.Log("No priority takes another namespace's min")
	urgent := outsider.submit(1, outsider.priority(1000))[0]
	outsider.Await(one, urgent, "says that it cannot preempt", func() error { return fixture.Contains(fixture.Message(urgent), "no pods that may be evicted") })
	outsider.Delete(one, urgent)

	t.Log("A pod past its min preempts in its own namespace")
	neighbour.submit(3, neighbour.priority(1000))
	neighbour.await(tally{running: 2, held: 1})
	neighbour.expect("evicted", neighboursEvicted, 2)
	owner.expect("evicted", ownersEvicted, 0)
}

func TestEditOfAQuotaTakesEffect(t *testing.T) {
	team := newTeam(fixture.Parallel(t)).withQuota(3, 1)
	team.AddDevices(one, 4)
	team.submit(4)
	team.await(tally{running: 1, held: 3})

	quota := team.quota()
	team.Edit(one, quota, func() { unstructured.RemoveNestedField(quota.Object, "spec", "max") })
	team.await(tally{running: 3, held: 1})
	team.Delete(one, quota)
	team.await(tally{running: 4})
}

func TestPodThatNeverPreemptsTakesNothingBack(t *testing.T) {
	borrower := newTeam(fixture.Parallel(t)).withQuota(0, 2)
	owner := borrower.rival().withQuota(2, 2)
	borrower.AddDevices(one, 2)
	borrower.submit(2)
	borrower.await(tally{running: 2})
	owner.submit(1, owner.priorityWith(1000, corev1.PreemptNever))
	owner.await(tally{held: 1})
	borrower.await(tally{running: 2})
}

func TestHeldPodPreemptsOnceThatWouldHelp(t *testing.T) {
	team := newTeam(fixture.Parallel(t)).withQuota(8, 8)
	team.AddDevices(one, 20)
	urgent := team.priority(1000)
	peers := team.submit(3, fixture.Needs(team.Device, "2"), urgent)
	team.submit(2)
	team.await(tally{running: 5})
	team.submit(1, fixture.Needs(team.Device, "4"), urgent)
	team.await(tally{running: 5, held: 1})
	team.Delete(one, peers[0])
	team.await(tally{running: 3})
}

func TestOwnerThatCannotTakeItsShareBackIsHeld(t *testing.T) {
	borrower := newTeam(fixture.Parallel(t)).withQuota(0, 2)
	owner := borrower.rival().withQuota(2, 2)
	borrower.AddDevices(one, 4)
	borrower.submit(2, func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "system-cluster-critical" })
	borrower.await(tally{running: 2})
	owner.submit(1)
	owner.await(tally{held: 1})
}

func TestNewPodDoesNotTakeTheNodeThatAnEarlierOneWaitedFor(t *testing.T) {
	team := newTeam(fixture.Alone(t)).withQuota(4, 4)
	earlier := team.submit(4)
	team.await(tally{unschedulable: 4})

	// It then meets the nodes and the new pods together, with the earlier pods in their backoff.
	thaw := team.Freeze(one, lab.SecondScheduler)
	team.AddDevices(one, 4)
	team.submit(10)
	thaw()
	team.await(tally{running: 4, held: 10})
	for _, pod := range earlier {
		if team.Must(team.Reload(one, pod)); !isBound(pod) {
			t.Errorf("%s has been overtaken", pod.Name)
		}
	}
}
