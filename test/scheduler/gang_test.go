package scheduler

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"outrigger.dev/outrigger/test/fixture"
)

func TestGangPreemptsWholeOrNotAtAll(t *testing.T) {
	others := newTeam(fixture.Parallel(t))
	gangs := others.rival()
	for range 3 {
		others.AddNode(one, others.DeviceShape(2))
	}
	evicted := others.ever(isEvicted)
	others.submit(2, others.priority(2000))
	others.submit(3, lingers)
	others.await(tally{running: 5})
	urgent := gangs.priority(1000)

	t.Log("One device is free and three can be had, which is one too few")
	tooLarge := gangs.submitGang("too-large", 5, urgent)
	gangs.await(tally{unschedulable: 5})
	others.expect("evicted", evicted, 0)
	for _, pod := range tooLarge {
		gangs.Delete(one, pod)
	}

	bound := gangs.ever(isBound)
	gangs.submitGang("fits", 3, urgent)
	gangs.await(tally{nominated: 3})
	t.Log("The free device is kept for it too")
	others.submit(1)
	others.await(tally{running: 3, unschedulable: 1, other: 2})
	gangs.expect("bound", bound, 0)

	others.endVictims()
	gangs.await(tally{running: 3})
	others.expect("evicted", evicted, 2)
}

func TestGangThatLosesAMemberGivesUpItsRoom(t *testing.T) {
	others := newTeam(fixture.Parallel(t))
	gangs := others.rival()
	others.AddDevices(one, 2)
	others.submit(1, lingers)
	others.await(tally{running: 1})
	members := gangs.submitGang("workers", 2, gangs.priority(1000))
	gangs.await(tally{nominated: 2})

	others.submit(1)
	gangs.Delete(one, members[0])
	others.await(tally{running: 1, other: 1})
	gangs.await(tally{unschedulable: 1})
}

func TestGangSparesPodsUnderABudget(t *testing.T) {
	others := newTeam(fixture.Parallel(t))
	gangs := others.rival()
	others.AddDevices(one, 4)
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: others.Meta("guarded"), Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(2)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"guarded": "true"}},
	}}
	others.Create(one, budget)
	// But for the budget, these would go first.
	guarded := others.submit(2, fixture.Labelled("guarded", "true"))
	others.submit(2, others.priority(10))
	others.await(tally{running: 4})

	gangs.submitGang("workers", 2, gangs.priority(1000))
	gangs.await(tally{running: 2})
	for _, pod := range guarded {
		if others.Must(others.Reload(one, pod)); isEvicted(pod) {
			t.Errorf("%s was evicted", pod.Name)
		}
	}
}

func TestGangCountsAgainstItsQuotaAsAWhole(t *testing.T) {
	borrower := newTeam(fixture.Parallel(t)).withQuota(5, 8)
	owner := borrower.rival().withQuota(5, 8)
	borrower.AddDevices(one, 10)
	asked, evicted := borrower.ever(isUnschedulable), borrower.ever(isEvicted)
	tooLarge := borrower.submitGang("too-large", 9)
	borrower.await(tally{held: 9})
	borrower.Must(borrower.Reload(one, tooLarge[0]))
	borrower.Must(fixture.Contains(fixture.Message(tooLarge[0]), "PodGroup too-large: ElasticQuota "+borrower.Namespace+"/gpus", "requested 9, used 0, max 8"))
	borrower.expect("Unschedulable", asked, 0)

	borrower.submit(8)
	borrower.await(tally{running: 8, held: 9})

	t.Log("A gang that would pass its min takes nothing back, although its first pods would not")
	owner.submitGang("past-min", 6)
	owner.await(tally{held: 6})
	borrower.expect("evicted", evicted, 0)

	owner.submitGang("within-min", 5)
	owner.await(tally{running: 5, held: 6})
	borrower.expect("evicted", evicted, 3)
}

func TestGangPreemptsOnlyForItsMinimum(t *testing.T) {
	others := newTeam(fixture.Parallel(t))
	gangs := others.rival()
	others.AddDevices(one, 4)
	others.submit(4, lingers)
	others.await(tally{running: 4})
	evicted := others.ever(isEvicted)
	nominated := gangs.ever(func(pod *corev1.Pod) bool { return pod.Status.NominatedNodeName != "" })
	gangs.submitElasticGang("workers", 3, 4, gangs.priority(1000))
	gangs.await(tally{nominated: 3, unschedulable: 1})
	gangs.expect("nominated", nominated, 3)
	others.expect("evicted", evicted, 3)

	t.Log("Once it runs, a further member preempts for itself")
	others.endVictims()
	gangs.await(tally{running: 3, nominated: 1})
}

func TestGangSparesAVictimThatALaterOneMakesNeedless(t *testing.T) {
	others := newTeam(fixture.Parallel(t))
	gangs := others.rival()
	others.AddDevices(one, 5)
	others.submit(1)
	others.submit(1, fixture.Needs(others.Device, "4"), others.priority(1))
	others.await(tally{running: 2})
	evicted := others.ever(isEvicted)
	gangs.submitGang("workers", 2, gangs.priority(1000))
	gangs.await(tally{running: 2})
	others.expect("evicted", evicted, 1)
}
