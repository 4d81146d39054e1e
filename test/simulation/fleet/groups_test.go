package fleet

import (
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

// tear has a group of three wait in target-1, and room show in target-2. Just as its first pod is
// withdrawn, target-1 gets nodes and binds another. It returns at that moment.
func (w *world) tear(submit func(job)) {
	first, torn := w.targets[0], false
	first.cloud.neverDelivers = true
	submit(job{pods: 3, gpus: 8})
	w.until(time.Minute, "it waits in target-1", func() bool { return len(first.unbound) == 3 })
	w.pass(time.Minute)
	w.observe = func(change apiserver.Change) {
		chaperon, ok := change.After.(*v1alpha1.PodChaperon)
		if !ok || torn || !chaperon.Spec.Withdraw {
			return
		}
		first.addNodes(3)
		first.bind(first.unbound[slices.IndexFunc(first.unbound, func(pod *corev1.Pod) bool { return pod.UID != chaperon.Status.PodUID })])
		first.changed, torn = false, true
	}
	w.targets[1].addNodes(3)
	for !torn {
		<-w.network.Changed
		w.react()
	}
}

func TestAGroupThatIsBoundAsItIsWithdrawnStays(t *testing.T) {
	for name, submit := range map[string]func(*world, job){
		"a gang": func(w *world, j job) { j.gang = true; w.source.submit(j) },
		"a Job":  func(w *world, j job) { w.source.train(j) },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, 2, func(w *world) {
				w.tear(func(j job) { submit(w, j) })
				w.until(10*time.Second, "all run in target-1", func() bool { return len(w.targets[0].running) == 3 })
			})
		})
	}
}

func TestAGroupGoesWhereAllOfItFits(t *testing.T) {
	each(t, 3, func(w *world) {
		w.withNodes(1)
		w.targets[2].cloud.max = 4
		w.targets[0].showLimit(1)
		w.targets[1].cannotGrow()
		w.pass(5 * time.Second)
		j := w.source.train(job{pods: 4, gpus: 8})
		if w.until(5*time.Minute, "it starts", w.isWholeIn(j, w.targets[2])); w.source.made != 4 {
			w.Errorf("it took %d pods", w.source.made)
		}
	})
}

// loseMember has a Job of three run in target-1, which loses a node for good. Target-2 has room for all.
func (w *world) loseMember(changes ...func(*batchv1.JobSpec)) *indexedJob {
	first, second := w.targets[0], w.targets[1]
	first.addNodes(3)
	first.cloud.outOfStock = true
	w.pass(3 * time.Second)
	j := w.source.train(job{pods: 3, gpus: 8}, changes...)
	w.until(time.Minute, "it starts", w.isWholeIn(j, first))
	second.addNodes(3)
	w.pass(time.Minute)
	first.loseNode(1)
	return j
}

func TestSurvivorsEndAfterTheTimeout(t *testing.T) {
	each(t, 2, func(w *world) {
		j := w.loseMember()
		w.observe = func(change apiserver.Change) {
			if pod, ok := change.Before.(*corev1.Pod); ok && change.Cluster == w.source.Cluster && change.After == nil && podstatus.Condition(&pod.Status, corev1.DisruptionTarget) == nil {
				w.Errorf("pod %s has ended with no DisruptionTarget", pod.Name)
			}
		}
		w.pass(5 * time.Minute)
		w.source.lead()
		if w.pass(scaleUpTimeout - 5*time.Minute - 10*time.Second); len(w.targets[0].running) != 2 {
			w.Fatalf("%d survivors are left", len(w.targets[0].running))
		}
		w.until(time.Minute, "it starts again", w.isWholeIn(j, w.targets[1]))
	})
}

func TestSurvivorsStayForAReplacementThatCanBeHad(t *testing.T) {
	each(t, 2, func(w *world) {
		j := w.loseMember()
		w.targets[0].cloud.outOfStock = false
		w.until(5*time.Minute, "it is whole again", w.isWholeIn(j, w.targets[0]))
		if w.pass(2 * scaleUpTimeout); w.source.made != 4 {
			w.Errorf("it took %d pods", w.source.made)
		}
	})
}

func TestSurvivorsWhoseEndWouldFailTheirJobAreSpared(t *testing.T) {
	each(t, 2, func(w *world) {
		j := w.loseMember(func(spec *batchv1.JobSpec) { spec.PodFailurePolicy, spec.BackoffLimit = nil, new(int32(1)) })
		w.groups[j.Name].spared = true
		if w.pass(3 * scaleUpTimeout); w.source.made != 4 || !w.says("pod-00004", "their job would fail")() {
			w.Errorf("it took %d pods\n%s", w.source.made, w.source.describe())
		}
	})
}

func TestPodsThatAnEarlierReleasePlacedAreSpared(t *testing.T) {
	each(t, 2, func(w *world) {
		j := w.loseMember()
		w.groups[j.Name].spared = true
		w.source.stopLeader()
		for _, name := range j.pods {
			apiserver.Edit(w.source.Cluster, w.source.pod(name), func(pod *corev1.Pod) {
				claim := podstatus.Condition(&pod.Status, "outrigger.dev/Claimed")
				claim.Message = strings.Replace(claim.Message, `,"grouped":true`, "", 1)
			})
		}
		w.source.lead()
		if w.pass(2 * scaleUpTimeout); len(w.targets[0].running) != 2 || !w.says("pod-00004", "before they counted as a group")() {
			w.Errorf("%d survivors are left\n%s", len(w.targets[0].running), w.source.describe())
		}
	})
}

func TestAGroupInADeadTargetStartsElsewhere(t *testing.T) {
	each(t, 2, func(w *world) {
		first := w.targets[0]
		j := w.source.train(job{pods: 3, gpus: 8})
		w.until(5*time.Minute, "it starts", w.isWholeIn(j, first))
		first.silent.Store(true)
		w.until(toleration+6*time.Minute, "it starts again", w.isWholeIn(j, w.targets[1]))
		first.silent.Store(false)
		w.until(grace, "the old pods are stopped", func() bool { return len(first.running) == 0 })
	})
}

func TestHalfAClusterIsNotBought(t *testing.T) {
	for name, limit := range map[string]func(*target, int){
		"its autoscaler shows the limit": (*target).showLimit,
		"its Target declares the limit": func(t *target, nodes int) {
			t.cloud.max = nodes
			apiserver.Edit(t.w.source.Cluster, t.declared, func(target *v1alpha1.ClusterTarget) { target.Spec.ScaleUp.Pools[0].MaxNodes = new(int32(nodes)) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, 2, func(w *world) {
				limit(w.targets[0], 2)
				limit(w.targets[1], 3)
				w.pass(5 * time.Second)
				j, gang := w.source.train(job{pods: 4, gpus: 8}), w.source.submit(job{pods: 4, gpus: 8, gang: true})
				if w.pass(time.Hour); len(w.candidacies) > 0 || !w.says(j.pods[0], "2 of", "3 of")() || !w.says(gang[0], "2 of", "3 of")() {
					w.Fatalf("%d pods have had candidates\n%s", len(w.candidacies), w.source.describe())
				}
				w.targets[1].addNodes(4)
				w.until(time.Minute, "one of them starts", func() bool { return len(w.targets[1].running) == 4 })
			})
		})
	}
}

func TestAGroupDoesNotReturnToAPoolThatWasTooSmall(t *testing.T) {
	each(t, 2, func(w *world) {
		w.targets[0].cloud.max, w.targets[1].cloud.max = 2, 3
		gang := w.source.submit(job{pods: 4, gpus: 8, gang: true})
		if w.pass(55 * time.Minute); w.candidacies[gang[0]] != 2 || w.candidates() > 0 {
			w.Errorf("it has had %d candidates, and has %d\n%s", w.candidacies[gang[0]], w.candidates(), w.source.describe())
		}
	})
}

func TestAGroupThatWaitsCostsLittle(t *testing.T) {
	each(t, 3, func(w *world) {
		w.allOutOfStock()
		for range 6 {
			w.source.train(job{pods: 4, gpus: 8, duration: time.Minute})
		}
		w.pass(30 * time.Minute)
		rate := w.writesPerMinute(30 * time.Minute)
		if w.Logf("%.1f writes a minute", rate); rate > 100 {
			w.Error(w.source.describe())
		}
		w.targets[1].cloud.outOfStock = false
		w.until(maxBackoff+20*time.Minute, "all are done", func() bool { return len(w.source.jobs) == 0 })
	})
}

func TestGroupsStayWholeThroughFaults(t *testing.T) {
	each(t, 3, func(w *world) {
		for _, t := range w.targets {
			t.showLimit(2 + w.rand.IntN(4))
		}
		for range *hours * 60 {
			switch t := w.targets[w.rand.IntN(3)]; w.rand.IntN(40) {
			case 0, 1:
				t.cloud.outOfStock = !t.cloud.outOfStock
			case 2:
				w.source.lead()
			case 3:
				t.silent.Store(true)
			case 4, 5, 6, 7:
				t.silent.Store(false)
			case 8, 9, 10, 11:
				if len(t.running) > 0 {
					t.loseNode(t.running[w.rand.IntN(len(t.running))].node)
				}
			case 12, 13, 14, 15:
				w.source.train(job{pods: 2 + w.rand.IntN(3), gpus: 1 << w.rand.IntN(3), urgent: w.rand.IntN(4) == 0, duration: time.Duration(5+w.rand.IntN(30)) * time.Minute})
			case 16, 17:
				w.source.submit(job{pods: 1 + w.rand.IntN(4), gpus: 1 << w.rand.IntN(4), duration: time.Duration(1+w.rand.IntN(20)) * time.Minute})
			}
			w.pass(time.Minute)
		}
		for _, t := range w.targets {
			t.silent.Store(false)
			t.cloud.outOfStock = false
		}
		w.until(12*time.Hour, "all are done", func() bool { return len(w.source.jobs) == 0 })
	})
}

func TestANewGroupOfTheSameNameStartsAfresh(t *testing.T) {
	each(t, 2, func(w *world) {
		submit := func() (pods []string) {
			for range 2 {
				pod := job{}.template()
				pod.Labels, pod.Annotations[v1alpha1.GroupSizeAnnotation] = map[string]string{v1alpha1.GroupLabel: "workers"}, "2"
				pods = append(pods, w.source.create(pod))
			}
			return pods
		}
		pods := submit()
		w.until(5*time.Second, "it waits for a node", func() bool { return len(w.targets[0].unbound) == 2 })
		w.source.remove(pods...)
		w.targets[1].addNodes(1)
		w.pass(3 * time.Second)
		pods = submit()
		if w.until(10*time.Second, "the next starts", w.haveStarted(pods...)); w.candidacies[pods[0]] != 1 {
			w.Error("it was first offered where the last one was")
		}
	})
}
