package workloads

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
)

// onPremises has a queue whose flavor selects site=onprem. Only the second target has that label, and the first is preferred.
func onPremises(t *testing.T) *scene {
	t.Helper()
	s := newScene(t)
	s.prefer(one)
	s.growTo(one, 3)
	s.growTo(two, 3)
	s.EditTarget(two, func(target *v1alpha1.ClusterTarget) {
		target.Spec.ClusterLabels = map[string]v1alpha1.LabelValue{"site": "onprem"}
	})
	s.submit("kueue-queue-onprem.yaml")
	return s
}

// wantNoSite checks that the flavor's selector is left out of the delegates.
func (s *scene) wantNoSite(delegates []corev1.Pod) {
	s.Helper()
	for _, pod := range delegates {
		if site, found := pod.Spec.NodeSelector["site"]; found {
			s.Errorf("delegate %s selects site=%s", pod.Name, site)
		}
	}
}

func TestFlavorChoosesTheClusterOfAJob(t *testing.T) {
	s := onPremises(t)
	s.submit("kueue-job.yaml")
	s.wantNoSite(s.awaitWholeIn(two, 3))
}

func TestFlavorChoosesTheClusterOfAGatedPod(t *testing.T) {
	s := onPremises(t)
	s.submit("kueue-pod.yaml")
	s.wantNoSite(s.awaitWholeIn(two, 1))
}

func TestFlavorChoosesTheClusterOfAPodGroup(t *testing.T) {
	s := onPremises(t)
	s.submit("kueue-podgroup.yaml")
	s.wantNoSite(s.awaitWholeIn(two, 3))
}

func TestKueuePodGroupRunsWhole(t *testing.T) {
	s := newScene(t)
	s.prefer(one)
	s.growTo(one, 2)
	s.growTo(two, 3)
	s.submit("kueue-queue.yaml")
	s.submit("kueue-podgroup.yaml")
	s.awaitWholeIn(two, 3)
}

func TestPreemptionByKueueStopsTheDelegates(t *testing.T) {
	for _, tc := range []struct {
		name, file string
		victims    client.MatchingLabels
	}{
		{"Job", "kueue-job.yaml", client.MatchingLabels{batchv1.JobNameLabel: "ddp"}},
		{"PodGroup", "kueue-podgroup.yaml", client.MatchingLabels{"kueue.x-k8s.io/pod-group-name": "ranks"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newScene(t)
			s.prefer(two)
			// There are GPUs for all, so only the quota can stop a pod.
			s.growTo(two, 4)
			s.submit("kueue-queue.yaml")
			s.submit(tc.file)
			s.awaitWholeIn(two, 3, tc.victims)

			s.submit("kueue-urgent.yaml")
			s.awaitStopped(tc.victims)
			s.awaitWholeIn(two, 1, client.MatchingLabels{batchv1.JobNameLabel: "urgent"})
		})
	}
}

func TestSuspensionByKueueStopsTheDelegates(t *testing.T) {
	s := newScene(t)
	s.prefer(two)
	s.growTo(two, 3)
	s.submit("kueue-queue.yaml")
	s.submit("kueue-job.yaml")
	s.awaitWholeIn(two, 3)

	s.Kubectl("patch", "localqueue/training", "--type=merge", `--patch={"spec": {"stopPolicy": "HoldAndDrain"}}`)
	job := &batchv1.Job{ObjectMeta: s.Meta("ddp")}
	s.Await(s.Source, job, "is suspended", func() error { return fixture.Want(*job.Spec.Suspend, "it is not") })
	s.Eventually("the targets are empty", s.NothingInTargets)

	s.Kubectl("patch", "localqueue/training", "--type=merge", `--patch={"spec": {"stopPolicy": "None"}}`)
	s.awaitWholeIn(two, 3)
}
