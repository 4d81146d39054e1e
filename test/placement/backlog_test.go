package placement

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// test/simulation/fleet has the line's behaviour over hours. These show it against real API servers and schedulers.

func TestABacklogWaitsInTheSourceAndIsServedInOrder(t *testing.T) {
	f := setUp(t)
	const devices = 4
	f.Autoscale(lab.Pool{Shape: f.DeviceShape(devices), Max: 0}, one, two)
	var pods []*corev1.Pod
	for i := range 20 {
		pods = append(pods, f.Submit(fmt.Sprintf("pod-%02d", i), f.NeedsDevice(), fixture.OnlyIn(one, two)))
	}
	for _, pod := range pods[2:] {
		f.AwaitMessage(pod, "Waiting in line")
	}
	for _, pod := range pods[:2] {
		f.AwaitMessage(pod, "Still waiting", "max node group size reached")
	}
	f.Must(fixture.Contains(f.Run("kubectl-outrigger", "explain", "pod-07", "--namespace", f.Namespace), "number 8 of the 20 pods", "by priority, then age"))

	f.AddNode(two, f.DeviceShape(devices))
	for _, pod := range pods[:devices] {
		if f.AwaitRunningIn(pod, two); protocol.Awaits(&pod.Status) != "" {
			t.Errorf("the running pod has %+v", pod.Status.Conditions)
		}
	}
	// A target gives room to the candidates that it has, so the line must have settled first.
	t.Log("The next in line moves to the target that has served some, and gets the room that is freed there")
	f.AwaitMessage(pods[devices], "Still waiting for "+two.Name)
	f.AwaitMessage(pods[devices+1], "Still waiting for "+one.Name)
	f.Delete(f.Source, pods[0])
	f.AwaitRunningIn(pods[devices], two)
}

func TestATargetThatRejectsPodsIsTriedLast(t *testing.T) {
	f := setUp(t)
	enact(f, "order", v1alpha1.StrategyPrefer, tier(one, v1alpha1.WhenFullDecline), tier(two, v1alpha1.WhenFullDecline))
	f.AddDevices(one, 2)
	f.AddDevices(two, 2)
	thaw := f.Freeze(one, lab.Kwok) // The test speaks for the kubelet.

	first := f.Submit("first", f.NeedsDevice(), fixture.RunsOnce)
	f.Await(f.Source, first, "is bound", func() error { return fixture.Contains(first.Spec.NodeName, one.Name) })
	f.Must(one.Client.Status().Patch(f.Ctx, f.Delegate(first, one), client.RawPatch(types.MergePatchType,
		[]byte(`{"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "Pod was rejected: Allocate failed"}}`))))
	target := f.ClusterTarget(one)
	awaitCondition := func(want bool) {
		f.Await(f.Source, target, "shows whether it rejects pods", func() error {
			return fixture.Want(meta.IsStatusConditionTrue(target.Status.Conditions, v1alpha1.ConditionRejectsPods) == want, "it has %v", target.Status.Conditions)
		})
	}
	awaitCondition(true)
	thaw()
	second := f.Submit("second", f.NeedsDevice())
	f.AwaitRunningIn(second, two)
	f.Must(fixture.Contains(f.Run("kubectl-outrigger", "explain", second.Name, "--namespace", f.Namespace), "tier target-2 of PlacementPolicy order"))

	t.Log("Until a pod starts there")
	f.AwaitRunningIn(f.Submit("pinned", fixture.OnlyIn(one), f.Spec("nodeSelector: {"+lab.PoolLabel+": "+lab.CPU.Pool+"}")), one)
	awaitCondition(false)
}

func TestAResizeWaitsForItsCap(t *testing.T) {
	f := setUp(t)
	capped := tier(one, v1alpha1.WhenFullDecline)
	capped.MaxResources = corev1.ResourceList{corev1.ResourceRequestsCPU: resource.MustParse("1")}
	policy := enact(f, "small", v1alpha1.StrategyRequired, capped)
	pod := f.Submit("pod", fixture.Needs(corev1.ResourceCPU, "1"))
	delegate := f.AwaitRunningIn(pod, one)

	f.Kubectl("patch", "pod", pod.Name, "--subresource", "resize", "--patch", `{"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "6"}, "limits": {"cpu": "6"}}}]}}`)
	f.Await(f.Source, pod, "says why it is not resized", func() error {
		return fixture.Contains(fmt.Sprint(podstatus.Condition(&pod.Status, corev1.PodResizePending)), "Deferred", "PlacementPolicy small")
	})
	f.Kubectl("label", "pod", pod.Name, "later=change")
	f.Await(one, delegate, "has the later change", func() error { return fixture.Contains(delegate.Labels["later"], "change") })
	cpus := func() int64 { return delegate.Spec.Containers[0].Resources.Requests.Cpu().Value() }
	if cpus() != 1 {
		t.Fatalf("the delegate has %d CPUs", cpus())
	}

	f.Delete(f.Source, policy)
	f.Await(one, delegate, "is resized", func() error { return fixture.Want(cpus() == 6, "it has %d CPUs", cpus()) })
	f.Await(f.Source, pod, "no longer waits", func() error {
		return fixture.Want(podstatus.Condition(&pod.Status, corev1.PodResizePending) == nil, "it has %+v", pod.Status.Conditions)
	})
}

func TestASlowTierKeepsItsPods(t *testing.T) {
	f := setUp(t)
	enact(f, "order", v1alpha1.StrategyPrefer, tier(one, v1alpha1.WhenFullWait), tier(two, v1alpha1.WhenFullDecline))
	thaw := f.Freeze(one, lab.Agent)
	pod := f.Submit("pod")
	f.AwaitMessage(pod, "it is not answering offers", "comes after tier "+one.Name)
	thaw()
	f.AwaitRunningIn(pod, one)
}
