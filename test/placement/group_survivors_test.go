package placement

import (
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/chaos/history"
	"outrigger.dev/outrigger/test/fixture"
)

// breakGroup starts a group of three in the first target, gives the second room for all, and takes one
// member's node away. It returns the survivors.
func breakGroup(f *fixture.Fixture, start func()) (survivors []corev1.Pod) {
	f.Helper()
	doomed := f.AddDevices(one, 1)
	f.AddNode(one, f.DeviceShape(2))
	f.AwaitAllocatable(one, f.Device, 3)
	start()
	awaitRunning(f, 3, 0, 0)
	f.AddDevices(two, 3)

	survivors = f.Pods(f.Source)
	lost := f.Pods(one, client.MatchingFields{"spec.nodeName": doomed.Name})[0]
	f.Delete(one, doomed)
	// The garbage collector would take a minute to do this.
	f.Delete(one, &lost, client.GracePeriodSeconds(0))
	return slices.DeleteFunc(survivors, func(pod corev1.Pod) bool { return pod.Name == lost.Annotations[v1alpha1.SourcePodAnnotation] })
}

// awaitReplacement returns the one pod that waits.
func awaitReplacement(f *fixture.Fixture) *corev1.Pod {
	f.Helper()
	var waiting []corev1.Pod
	f.Eventually("one pod waits", func() error {
		waiting = f.Pods(f.Source, client.MatchingFields{"spec.nodeName": ""})
		return fixture.Want(len(waiting) == 1, "%d do", len(waiting))
	})
	return &waiting[0]
}

func disrupted(events []history.Event) sets.Set[string] {
	pods := sets.New[string]()
	for _, e := range events {
		if e.Kind == history.Proxy && e.Disrupted {
			pods.Insert(e.Name)
		}
	}
	return pods
}

// The cases share one timeout, and run side by side because a Job waits 10 s before it replaces a pod.
func TestGroupThatLosesAMember(t *testing.T) {
	setUp(t).EditTarget(one, func(target *v1alpha1.ClusterTarget) {
		target.Spec.ScaleUp.Timeout = &metav1.Duration{Duration: 2 * time.Second}
	})
	t.Run("starts again elsewhere", testGroupStartsAgainElsewhere)
	t.Run("bare pods are spared", func(t *testing.T) {
		f := fixture.Parallel(t)
		survivors := breakGroup(f, func() { submitGroup(f, 3) })
		awaitRunning(f, 2, 0, 0)
		replacement := f.Submit("replacement", inGroup(3), f.NeedsDevice())
		wantSpared(f, survivors, replacement, "nobody would create them again")
	})
	t.Run("a Job that would fail is spared", func(t *testing.T) {
		f := fixture.Parallel(t)
		job := indexedJob(f, 3, endless)
		job.Spec.BackoffLimit = new(int32(2))
		survivors := breakGroup(f, func() { submitJob(f, job) })
		replacement := awaitReplacement(f)
		awaitExplanation(f, "job/ddp", "Job ddp 2 Running target-1", "/"+replacement.Name+": Pending", "Give the Job a podFailurePolicy that ignores DisruptionTarget")
		wantSpared(f, survivors, replacement, "their job would fail if they were ended")
	})
}

func testGroupStartsAgainElsewhere(t *testing.T) {
	f := fixture.Parallel(t)
	job := indexedJob(f, 3, endless)
	job.Spec.BackoffLimitPerIndex = new(int32(0))
	job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget}},
	}}}
	events := f.Record()
	survivors := breakGroup(f, func() { submitJob(f, job) })
	awaitRunning(f, 0, 3, 0)

	all := events()
	for _, pod := range survivors {
		if !disrupted(all).Has(pod.Name) {
			t.Errorf("%s ended without the condition DisruptionTarget", pod.Name)
		}
	}
	moved := slices.IndexFunc(all, func(e history.Event) bool { return e.Kind == history.Copy && e.Cluster == two.Name && e.Node != "" })
	for _, e := range all[moved:] {
		if e.Kind == history.Copy && e.Cluster == one.Name && e.Node != "" && !e.Ended() && !e.Gone {
			t.Errorf("after the group had started in %s: %s", two.Name, e)
		}
	}
}

// wantSpared checks that the survivors outlast the timeout, and that the group is whole again once its target has room.
func wantSpared(f *fixture.Fixture, survivors []corev1.Pod, replacement *corev1.Pod, why string) {
	f.Helper()
	f.AwaitMessage(replacement, "scaleUp.timeout ran out", "Its other pods stay in target-1, as "+why)
	f.AddNode(one, f.DeviceShape(1))
	f.AwaitRunningIn(replacement, one)
	for _, pod := range survivors {
		if f.Must(f.Reload(f.Source, &pod)); pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning {
			f.Errorf("%s was ended", pod.Name)
		}
	}
}
