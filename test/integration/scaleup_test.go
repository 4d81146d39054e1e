package integration

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func autoscaleDevices(f *fixture.Fixture, targets ...*lab.Cluster) {
	f.Autoscale(lab.Pool{Shape: f.DeviceShape(1), Max: 5}, targets...)
}

// ordered returns how many of the namespace's pods made a target order a node.
func ordered(f *fixture.Fixture, target *lab.Cluster) int {
	f.Helper()
	var events corev1.EventList
	f.Must(target.Client.List(f.Ctx, &events, client.InNamespace(f.Namespace), client.MatchingFields{"reason": lab.TriggeredScaleUp}))
	return len(events.Items)
}

func TestStockOutMovesThePodAndIsRemembered(t *testing.T) {
	f := fixture.Alone(t)
	autoscaleDevices(f, one, two)
	one.Autoscaler.SetStock(lab.OutOfStock)
	// A declared pool would put target-1 first every time.
	f.EditTarget(one, func(target *v1alpha1.ClusterTarget) {
		shape := f.DeviceShape(1)
		target.Spec.ScaleUp.Pools = []v1alpha1.DeclaredPool{{Name: "gpu", NodeShape: v1alpha1.NodeShape{Allocatable: shape.Resources}}}
	})

	f.AwaitRunningIn(f.Submit("first", f.NeedsDevice(), fixture.OnlyIn(one, two)), two)
	if count := ordered(f, one); count != 1 {
		t.Fatalf("%s ordered nodes for %d pods, want 1", one.Name, count)
	}

	// It would deliver now, if it were asked.
	one.Autoscaler.SetStock(lab.InStock)
	f.AwaitRunningIn(f.Submit("second", f.NeedsDevice(), fixture.OnlyIn(one, two)), two)
}

func TestRoomElsewhereWinsOverAScaleUp(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("train", f.NeedsDevice(), fixture.OnlyIn(one, three))
	waitsIn, candidate := f.AwaitCandidate(pod)
	other := map[*lab.Cluster]*lab.Cluster{one: three, three: one}[waitsIn]

	f.AddNode(other, f.DeviceShape(1))
	f.AwaitRunningIn(pod, other)
	f.AwaitGone(waitsIn, candidate)
}

func TestRefusalElsewhereDoesNotCostTheCandidate(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("train", f.NeedsDevice(), f.AdmittedOnlyIn(one), fixture.OnlyIn(one, two))
	f.AwaitMessage(pod, "Waiting for "+one.Name)
	candidate := f.Copies(pod, one)[0]

	f.AddNode(two, f.DeviceShape(1))
	f.AwaitMessage(pod, "Waiting for "+one.Name, "it has no RuntimeClass")
	if _, now := f.AwaitCandidate(pod); now.UID != candidate.UID {
		t.Error("the candidate was withdrawn for a target that refuses the pod")
	}
}

func TestTargetThatCannotGrowIsRuledOut(t *testing.T) {
	f := fixture.Alone(t)
	for _, target := range []*lab.Cluster{one, two} {
		f.EditTarget(target, func(target *v1alpha1.ClusterTarget) { target.Spec.ScaleUp.Enabled = new(false) })
	}
	if target, _ := f.AwaitCandidate(f.Submit("anywhere", f.NeedsDevice())); target != three {
		t.Errorf("the pod waits in %s, which cannot grow", target.Name)
	}

	// With nowhere to wait, a pod still gets the scheduler's answer, and room when it comes.
	pinned := f.Submit("pinned", f.NeedsDevice(), fixture.OnlyIn(one))
	f.AwaitMessage(pinned, "No target can take the pod", "0/2 nodes are available")
	f.AddNode(one, f.DeviceShape(2))
	f.AwaitRunningIn(pinned, one)
}

func TestDelegateBlocksScaleDownAsTheUsersPodWould(t *testing.T) {
	f := fixture.Parallel(t)
	const safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	scratch := func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	f.Create(f.Source,
		deployment(f, "replicated", 1),
		deployment(f, "stateful", 1, scratch),
		deployment(f, "precious", 1, fixture.Annotated(safeToEvict, "false")),
		f.Pod("bare", fixture.Labelled("app", "bare")))
	want := map[string]string{"replicated": "true", "stateful": "", "precious": "false", "bare": ""}
	f.Eventually("all have delegates", func() error { return fixture.Want(len(delegates(f)) == len(want), "not yet") })
	for _, pod := range delegates(f) {
		if app := pod.Labels["app"]; pod.Annotations[safeToEvict] != want[app] {
			t.Errorf("%s has safe-to-evict %q, want %q", app, pod.Annotations[safeToEvict], want[app])
		}
	}
}

// urgent returns the option for a priority class that every cluster has.
func urgent(f *fixture.Fixture) fixture.PodOption {
	f.Helper()
	option := func(pod *corev1.Pod) { pod.Spec.PriorityClassName = f.Namespace }
	for _, cluster := range f.Clusters() {
		f.CreateForNow(cluster, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}, Value: 1000})
		f.Eventually("admission knows the class", func() error { return cluster.Client.Create(f.Ctx, f.Pod("trial", option), client.DryRunAll) })
	}
	return option
}

func TestPreemptionHasVictimsInOneTargetOnly(t *testing.T) {
	f := fixture.Parallel(t)
	priority := urgent(f)
	var residents []*corev1.Pod
	for _, target := range f.Targets {
		f.AddDevices(target, 1)
	}
	for _, target := range f.Targets {
		// A victim that is slow to stop gives the pod time to try elsewhere, if it would.
		resident := f.Submit(target.Name, f.NeedsDevice(), fixture.OnlyIn(target), fixture.Annotated(lab.StopAfterAnnotation, "2s"), observed(f))
		f.AwaitRunningIn(resident, target)
		residents = append(residents, resident)
	}

	pod := f.Submit("urgent", f.NeedsDevice(), priority)
	f.AwaitPhase(pod, corev1.PodRunning)
	for i, resident := range residents {
		if resident.Spec.NodeName == pod.Spec.NodeName {
			awaitDisrupted(f, resident, corev1.PodReasonPreemptionByScheduler)
		} else if f.Delegate(resident, f.Targets[i]).DeletionTimestamp != nil {
			t.Errorf("%s was evicted too, and the pod runs on %s", resident.Name, pod.Spec.NodeName)
		}
	}
}
