package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// runsOnceANodeAppears takes a pod that fits nowhere through a scale-up, and
// returns the target that was asked to grow.
func runsOnceANodeAppears(f *fixture.Fixture, pod *corev1.Pod, shape lab.Shape, answer string) *lab.Cluster {
	f.Helper()
	target, candidate := f.AwaitCandidate(pod)
	f.AwaitMessage(pod, "Waiting for "+target.Name, "until", "["+target.Name, answer)

	f.AddNode(target, shape)
	delegate := f.AwaitRunningIn(pod, target)
	if delegate.UID != candidate.UID {
		f.Errorf("the delegate has UID %s, but the candidate had %s", delegate.UID, candidate.UID)
	}
	if pod.Status.NominatedNodeName != "" || fixture.Message(pod) != "" {
		f.Errorf("the running pod is still nominated to %q, with message %q", pod.Status.NominatedNodeName, fixture.Message(pod))
	}
	return target
}

func TestGPUPodWaitsInOneTargetAndRunsThere(t *testing.T) {
	f := fixture.Alone(t)
	pod := f.Submit("train", fixture.Needs(lab.ResourceGPU, "1"))
	f.AwaitMessage(pod, one.Name, two.Name, three.Name)
	runsOnceANodeAppears(f, pod, lab.GPU, "Insufficient nvidia.com/gpu")
}

func TestTargetThatNeverHadSuchANode(t *testing.T) {
	f := fixture.Parallel(t)
	runsOnceANodeAppears(f, f.Submit("train", f.NeedsDevice()), f.DeviceShape(1), "Insufficient "+string(f.Device))
}

func TestPoolThatWentToZeroIsGrownAgain(t *testing.T) {
	f := fixture.Parallel(t)
	f.Delete(three, f.AddDevices(three, 1))
	f.AwaitAllocatable(three, f.Device, 0)

	pod := f.Submit("train", f.NeedsDevice())
	if target := runsOnceANodeAppears(f, pod, f.DeviceShape(1), "Insufficient "+string(f.Device)); target != three {
		t.Errorf("%s was asked to grow, but only %s is known to have such a pool", target.Name, three.Name)
	}
}

func TestTargetWithNoNodesAtAll(t *testing.T) {
	f := fixture.Alone(t)
	var nodes corev1.NodeList
	f.Must(two.Client.List(f.Ctx, &nodes))
	t.Cleanup(func() {
		for _, node := range nodes.Items {
			f.Must(two.AddNode(f.Ctx, node.Name, lab.CPU))
		}
		f.AwaitAllocatable(two, corev1.ResourceCPU, 16)
	})
	f.Must(two.Client.DeleteAllOf(f.Ctx, &corev1.Node{}))
	f.AwaitAllocatable(two, corev1.ResourcePods, 0)

	pod := f.Submit("train", f.NeedsDevice(), fixture.OnlyIn(two))
	runsOnceANodeAppears(f, pod, f.DeviceShape(1), "no nodes available")
}

func TestNodeSelectorThatNoPoolHasYet(t *testing.T) {
	f := fixture.Parallel(t)
	shape := f.DeviceShape(1)
	pod := f.Submit("train", f.NeedsDevice(), func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{lab.PoolLabel: shape.Pool} })
	runsOnceANodeAppears(f, pod, shape, "didn't match Pod's node affinity/selector")
}

func TestCandidateSurvivesSchedulingCyclesAndARestart(t *testing.T) {
	f := fixture.Alone(t)
	pod := f.Submit("train", f.NeedsDevice(), fixture.OnlyIn(one, two))
	target, first := f.AwaitCandidate(pod)

	// Each change of the message proves a new cycle.
	cordonAndBack := func() {
		node := f.VirtualNode(three)
		f.Edit(f.Source, node, func() { node.Spec.Unschedulable = true })
		f.AwaitMessage(pod, three.Name+": its virtual node is cordoned")
		f.Edit(f.Source, node, func() { node.Spec.Unschedulable = false })
		f.AwaitMessage(pod, three.Name+": virtual node(s) didn't match")
	}
	cordonAndBack()
	f.Kill(f.Source, lab.Proxy)()
	cordonAndBack()

	if now, candidate := f.AwaitCandidate(pod); now != target || candidate.UID != first.UID {
		t.Errorf("the candidate is %s in %s, but was %s in %s", candidate.UID, now.Name, first.UID, target.Name)
	}
}

func TestWaitingPodsDoNotHoldUpOneThatFits(t *testing.T) {
	f := fixture.Parallel(t)
	var waiting []*corev1.Pod
	for i := range 50 {
		// Together they ask for far more CPU than the target has.
		waiting = append(waiting, f.Submit(fmt.Sprint("big-", i), f.NeedsDevice(), fixture.Needs(corev1.ResourceCPU, "4"), fixture.OnlyIn(one)))
	}
	for _, pod := range waiting {
		f.AwaitMessage(pod, "Waiting for "+one.Name+" to add a node")
	}

	small := f.Submit("small", fixture.Needs(corev1.ResourceCPU, "1"), fixture.OnlyIn(one))
	f.AwaitRunningIn(small, one)
	for _, chaperon := range f.Chaperons(one) {
		if chaperon.Spec.Source.PodUID == small.UID && chaperon.Spec.WhenFull != "Decline" {
			t.Error("the small pod was taken to fit nowhere, and offered as one that waits")
		}
	}
}
