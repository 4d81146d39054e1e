package integration

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// awaitLabels waits until a target's virtual node has these labels; "" is none.
func awaitLabels(f *fixture.Fixture, target *lab.Cluster, want map[string]string) {
	f.Helper()
	f.Eventually("the virtual node has its labels", func() error {
		have := f.VirtualNode(target).Labels
		var errs []error
		for key, value := range want {
			errs = append(errs, fixture.Want(have[key] == value, "%s is %q, want %q", key, have[key], value))
		}
		return errors.Join(errs...)
	})
}

func TestVirtualNodeShowsItsTargetAndMisleadsNobody(t *testing.T) {
	f := fixture.Alone(t)
	shape := f.DeviceShape(2)
	shape.Labels = map[string]string{"karpenter.sh/nodepool": "gpu", "eks.amazonaws.com/nodegroup": "gpu", "example.com/power": "solar"}
	f.AddNode(one, shape)
	f.AwaitAllocatable(one, f.Device, 2)
	f.AwaitAllocatable(one, corev1.ResourceCPU, 24)
	awaitLabels(f, one, map[string]string{
		v1alpha1.TargetLabel: one.Name, "type": "virtual-kubelet", corev1.LabelNodeExcludeBalancers: "true",
		corev1.LabelTopologyRegion: one.Region, "example.com/power": "solar",
		lab.PoolLabel: "", "karpenter.sh/nodepool": "", "eks.amazonaws.com/nodegroup": "",
	})
	node := f.VirtualNode(one)
	if node.Spec.ProviderID != "" || node.Status.NodeInfo.KubeletVersion == "" || node.Status.Capacity.Cpu().Value() != 24 {
		t.Errorf("the node has spec %+v and status %+v", node.Spec, node.Status)
	}
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: node.Name}}
	f.Await(f.Source, lease, "is the node's", func() error {
		return fixture.Want(len(lease.OwnerReferences) == 1 && lease.OwnerReferences[0].UID == node.UID, "it has owners %v", lease.OwnerReferences)
	})

	f.EditTarget(one, func(target *v1alpha1.ClusterTarget) {
		target.Labels = map[string]string{"example.com/cost": "low"}
		target.Spec.ExcludedLabelsRegexp = `^example\.com/power=`
	})
	awaitLabels(f, one, map[string]string{"example.com/cost": "low", "example.com/power": ""})
}

func TestAllocatableLeavesOutOtherPeoplesPodsOnly(t *testing.T) {
	f := fixture.Parallel(t)
	f.AddDevices(two, 4)
	f.AwaitRunningIn(f.Submit("ours", f.NeedsDevice()), two)
	f.CreateForNow(two, f.Pod("theirs", fixture.NotElected, f.NeedsDevice(), fixture.Needs(f.Device, "2")))
	f.AwaitAllocatable(two, f.Device, 2)
}

func toleratesEverything(pod *corev1.Pod) {
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

func TestDaemonSetIsNotForwardedAndNotBlocked(t *testing.T) {
	f := fixture.Alone(t)
	// Even one that opts in.
	template, selector := f.Template("agent", toleratesEverything)
	daemons := &appsv1.DaemonSet{ObjectMeta: f.Meta("agent"), Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}
	awaitDaemons := func() {
		f.Await(f.Source, daemons, "is rolled out", func() error {
			const nodes = 2 + 3
			s := daemons.Status
			return fixture.Want(s.ObservedGeneration == daemons.Generation && s.UpdatedNumberScheduled == nodes && s.NumberAvailable == nodes, "it has %+v", s)
		})
	}
	f.Create(f.Source, daemons)
	awaitDaemons()
	f.Edit(f.Source, daemons, func() { daemons.Spec.Template.Spec.Containers[0].Image = "example.com/app:2" })
	awaitDaemons()
	f.Must(f.NothingInTargets())

	f.Delete(f.Source, daemons)
	f.Eventually("its pods are gone", func() error { return fixture.Want(len(f.Pods(f.Source)) == 0, "some are left") })
}

func TestPodThatStraysOntoAVirtualNodeSaysSo(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("stray", fixture.NotElected, func(pod *corev1.Pod) { pod.Spec.NodeName = fixture.NodeOf(one) })
	f.Await(f.Source, pod, "says that it will not run", func() error { return fixture.Contains(pod.Status.Message, "did not opt in") })
	f.Must(f.NothingInTargets())
}

func TestADrainLeavesNoCandidateToTakeTheRoom(t *testing.T) {
	f := fixture.Alone(t)
	f.AddDevices(one, 1)
	running := f.Submit("running", f.NeedsDevice(), fixture.OnlyIn(one))
	f.AwaitRunningIn(running, one)
	waiting := f.Submit("waiting", f.NeedsDevice(), fixture.OnlyIn(one))
	_, candidate := f.AwaitCandidate(waiting)

	f.Cleanup(func() { f.Run("kubectl", "uncordon", fixture.NodeOf(one)) })
	f.Run("kubectl", "drain", fixture.NodeOf(one), "--force")
	f.AwaitGone(one, candidate)
	f.AwaitMessage(waiting, "No target can take the pod")
	f.Eventually("the target is empty", f.NothingInTargets)

	f.Run("kubectl", "uncordon", fixture.NodeOf(one))
	f.AwaitRunningIn(waiting, one)
}
