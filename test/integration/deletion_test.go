package integration

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// awaitChaperon waits until the namespace has one chaperon in a target, and check passes.
func awaitChaperon(f *fixture.Fixture, target *lab.Cluster, check func(*v1alpha1.PodChaperon) bool) (chaperon *v1alpha1.PodChaperon) {
	f.Helper()
	f.Eventually("the chaperon is as expected", func() error {
		found := f.Chaperons(target)
		if len(found) != 1 {
			return fixture.Want(false, "%s has %d", target.Name, len(found))
		}
		chaperon = &found[0]
		return fixture.Want(check(chaperon), "it has status %+v", chaperon.Status)
	})
	return chaperon
}

func inPhase(phase v1alpha1.ChaperonPhase) func(*v1alpha1.PodChaperon) bool {
	return func(chaperon *v1alpha1.PodChaperon) bool { return chaperon.Status.Phase == phase }
}

func TestDeletingAProxyPodLeavesNothing(t *testing.T) {
	// Each brings a pod to a phase, and returns what lets things move again.
	phases := map[string]func(f *fixture.Fixture) (pod *corev1.Pod, resume func()){
		"not offered": func(f *fixture.Fixture) (*corev1.Pod, func()) {
			pod := f.Submit("pod", fixture.OnlyInNamed("nowhere"))
			f.AwaitMessage(pod, "No target can take the pod")
			return pod, func() {}
		},
		"offered": func(f *fixture.Fixture) (*corev1.Pod, func()) {
			thaw := f.Freeze(one, lab.Agent)
			pod := f.Submit("pod", fixture.OnlyIn(one))
			awaitChaperon(f, one, inPhase(""))
			return pod, thaw
		},
		"held": func(f *fixture.Fixture) (*corev1.Pod, func()) {
			thawAgent := f.Freeze(one, lab.Agent)
			pod := f.Submit("pod", fixture.OnlyIn(one))
			awaitChaperon(f, one, inPhase(""))
			thawProxy := f.Freeze(f.Source, lab.Proxy)
			thawAgent()
			awaitChaperon(f, one, inPhase(v1alpha1.ChaperonHeld))
			return pod, thawProxy
		},
		"released": func(f *fixture.Fixture) (*corev1.Pod, func()) {
			pod := f.Submit("pod", fixture.OnlyIn(one), func(pod *corev1.Pod) { pod.Spec.SchedulerName = "absent" })
			awaitChaperon(f, one, func(chaperon *v1alpha1.PodChaperon) bool { return chaperon.Spec.Release != "" })
			f.AwaitMessage(pod, "no answer from its scheduler yet")
			return pod, func() {}
		},
		"waiting": func(f *fixture.Fixture) (*corev1.Pod, func()) {
			pod := f.Submit("pod", f.NeedsDevice())
			f.AwaitCandidate(pod)
			return pod, func() {}
		},
		"bound in the target only": func(f *fixture.Fixture) (*corev1.Pod, func()) {
			pod := f.Submit("pod", f.NeedsDevice(), fixture.OnlyIn(one))
			f.AwaitCandidate(pod)
			restart := f.Kill(f.Source, lab.Proxy)
			node := &corev1.Node{}
			node.Name = f.Namespace
			f.Must(one.AddNode(f.Ctx, node.Name, f.DeviceShape(1)))
			f.Cleanup(func() { f.Delete(one, node) })
			awaitChaperon(f, one, inPhase(v1alpha1.ChaperonBound))
			return pod, restart
		},
		"running": func(f *fixture.Fixture) (*corev1.Pod, func()) {
			pod := f.Submit("pod")
			f.AwaitPhase(pod, corev1.PodRunning)
			return pod, func() {}
		},
		"succeeded": func(f *fixture.Fixture) (*corev1.Pod, func()) {
			pod := f.Submit("pod", fixture.RunsOnce, fixture.Annotated(lab.RunForAnnotation, "10ms"))
			f.AwaitPhase(pod, corev1.PodSucceeded)
			return pod, func() {}
		},
		"failed": func(f *fixture.Fixture) (*corev1.Pod, func()) {
			pod := f.Submit("pod", fixture.RunsOnce, fixture.Annotated(lab.ExitCodeAnnotation, "3"))
			f.AwaitPhase(pod, corev1.PodFailed)
			if code := pod.Status.ContainerStatuses[0].State.Terminated.ExitCode; code != 3 {
				f.Errorf("the exit code is %d, want 3", code)
			}
			return pod, func() {}
		},
	}
	for name, reach := range phases {
		t.Run(name, func(t *testing.T) {
			f := fixture.Alone(t)
			pod, resume := reach(f)
			f.Delete(f.Source, pod)
			resume()
			f.AwaitGone(f.Source, pod)
			f.Eventually("the targets have nothing", f.NothingInTargets)
		})
	}
}

func TestDelegateGetsTheGraceOfItsProxyPod(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("slow", fixture.OnlyIn(one), fixture.Annotated(lab.StopAfterAnnotation, "1h"))
	delegate := f.AwaitRunningIn(pod, one)

	for _, grace := range []int64{3000, 2000} {
		f.Delete(f.Source, pod, client.GracePeriodSeconds(grace))
		f.Await(one, delegate, "is being deleted", func() error {
			got := ptr.Deref(delegate.DeletionGracePeriodSeconds, -1)
			return fixture.Want(got == grace, "its grace is %d, want %d", got, grace)
		})
	}
	// The proxy pod stays as long as the delegate runs, and goes with it.
	f.Must(f.Reload(f.Source, pod))
	f.Delete(one, delegate, client.GracePeriodSeconds(0))
	f.AwaitGone(f.Source, pod)
}
