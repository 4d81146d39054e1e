package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// awaitDisrupted waits until a pod has Failed, through no fault of its own, for
// one of the reasons.
func awaitDisrupted(f *fixture.Fixture, pod *corev1.Pod, reasons ...string) {
	f.Helper()
	f.AwaitPhase(pod, corev1.PodFailed)
	disruption := podstatus.Condition(&pod.Status, corev1.DisruptionTarget)
	if !podstatus.IsTrue(&pod.Status, corev1.DisruptionTarget) || !slices.Contains(reasons, disruption.Reason) || pod.Status.Reason != disruption.Reason || fixture.Ready(pod) {
		f.Errorf("pod %s has reason %q and conditions %+v, want one of %q", pod.Name, pod.Status.Reason, pod.Status.Conditions, reasons)
	}
}

// observed keeps a pod that is deleted, as a Job does, so that its end can be seen.
func observed(f *fixture.Fixture) fixture.PodOption {
	return func(pod *corev1.Pod) {
		pod.Finalizers = []string{"example.com/observed"}
		f.Cleanup(func() { f.Edit(f.Source, pod, func() { pod.Finalizers = nil }) })
	}
}

func evict(f *fixture.Fixture, cluster *lab.Cluster, pod *corev1.Pod) {
	f.Helper()
	f.Must(cluster.Client.SubResource("eviction").Create(f.Ctx, pod, &policyv1.Eviction{}))
}

// noLivePods returns an error if a target has a pod that has not ended.
func noLivePods(f *fixture.Fixture) error {
	var errs []error
	for _, pod := range delegates(f) {
		errs = append(errs, fixture.Want(podstatus.Terminal(&pod.Status), "%s is %s", pod.Name, pod.Status.Phase))
	}
	return errors.Join(errs...)
}

func TestRunningDelegateIsTakenAway(t *testing.T) {
	ways := map[string]struct {
		take    func(f *fixture.Fixture, delegate *corev1.Pod)
		reasons []string
	}{
		"evicted": {
			func(f *fixture.Fixture, delegate *corev1.Pod) { evict(f, one, delegate) },
			[]string{"EvictionByEvictionAPI"},
		},
		"force-deleted": {
			func(f *fixture.Fixture, delegate *corev1.Pod) { f.Delete(one, delegate, client.GracePeriodSeconds(0)) },
			[]string{"DeletedInTarget"},
		},
		"erased with its finalizer": {
			func(f *fixture.Fixture, delegate *corev1.Pod) {
				f.Edit(one, delegate, func() { delegate.Finalizers = nil })
				f.Delete(one, delegate, client.GracePeriodSeconds(0))
			},
			// An agent that is up may catch the pod in the moment of its deletion.
			[]string{"DelegateLost", "DeletedInTarget"},
		},
		"its chaperon deleted": {
			func(f *fixture.Fixture, delegate *corev1.Pod) {
				f.Delete(one, &v1alpha1.PodChaperon{ObjectMeta: f.Meta(delegate.Name)})
			},
			[]string{"DelegateLost"},
		},
	}
	for name, way := range ways {
		for _, agentDown := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, agent down: %t", name, agentDown), func(t *testing.T) {
				f := fixture.Alone(t)
				pod := f.Submit("pod", fixture.RunsOnce, preferring(one), observed(f))
				delegate := f.AwaitRunningIn(pod, one)
				restart := func() {}
				if agentDown {
					restart = f.Kill(one, lab.Agent)
				}
				way.take(f, delegate)
				restart()
				awaitDisrupted(f, pod, way.reasons...)
				f.AwaitGone(one, delegate)
				f.Must(noLivePods(f))
			})
		}
	}
}

func TestDelegateIsPreemptedWhileTheAgentIsDown(t *testing.T) {
	f := fixture.Alone(t)
	priority := urgent(f)
	f.AddDevices(one, 1)
	pod := f.Submit("pod", fixture.RunsOnce, f.NeedsDevice(), observed(f))
	delegate := f.AwaitRunningIn(pod, one)

	restart := f.Kill(one, lab.Agent)
	local := f.Pod("local", fixture.NotElected, f.NeedsDevice(), priority)
	f.CreateForNow(one, local)
	f.Await(one, delegate, "is preempted", func() error { return fixture.Want(delegate.DeletionTimestamp != nil, "it is not") })
	restart()
	awaitDisrupted(f, pod, corev1.PodReasonPreemptionByScheduler)
}

func TestTargetsNamespaceIsDeleted(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("pod", preferring(two), observed(f))
	f.AwaitRunningIn(pod, two)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}
	f.Delete(two, namespace)
	// It depends on which of the delegate and the chaperon goes first.
	awaitDisrupted(f, pod, "DeletedInTarget", "DelegateLost")
	f.AwaitGone(two, namespace)
	f.Must(noLivePods(f))
}

func TestJobsFailurePolicySeesAnEviction(t *testing.T) {
	f := fixture.Parallel(t)
	train := job(f, "train", fixture.OnlyIn(one), fixture.Annotated(lab.RunForAnnotation, "1h"))
	train.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action:          batchv1.PodFailurePolicyActionFailJob,
		OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
	}}}
	f.Create(f.Source, train)
	f.Await(f.Source, train, "runs", func() error { return fixture.Want(ptr.Deref(train.Status.Ready, 0) == 1, "it has %+v", train.Status) })

	evict(f, one, &delegates(f)[0])
	f.AwaitJob(train, batchv1.JobFailed)
	if reason := train.Status.Conditions[0].Reason; reason != batchv1.JobReasonPodFailurePolicy {
		t.Errorf("the Job failed for %s", reason)
	}
}

func TestFinishedDelegateNeverRunsAgain(t *testing.T) {
	for code, phase := range map[string]corev1.PodPhase{"0": corev1.PodSucceeded, "1": corev1.PodFailed} {
		t.Run(string(phase), func(t *testing.T) {
			f := fixture.Alone(t)
			node := f.AddDevices(one, 1)
			pod := f.Submit("pod", fixture.RunsOnce, f.NeedsDevice(), fixture.Annotated(lab.ExitCodeAnnotation, code))
			f.AwaitPhase(pod, phase)
			version, delegate := pod.ResourceVersion, f.Delegate(pod, one)

			// As an autoscaler does it: drain, then delete the node.
			evict(f, one, delegate)
			f.Delete(one, node)
			f.AwaitGone(one, delegate)
			// A restart and a round of new pods give both sides every chance to act.
			f.Kill(one, lab.Agent)()
			f.Kill(f.Source, lab.Proxy)()
			f.AwaitFleet()

			f.Must(f.Reload(f.Source, pod))
			if pod.ResourceVersion != version || len(delegates(f)) != 0 {
				t.Errorf("the pod is now %+v, with %d delegates", pod.Status, len(delegates(f)))
			}
		})
	}
}

func TestStatusFlowsWhenTheTargetsAdmissionChangesThePod(t *testing.T) {
	f := fixture.Parallel(t)
	f.Mutate(three, "true", `[
JSONPatch{op: "add", path: "/spec/containers/0", value: Object.spec.containers{name: "mesh", image: "example.com/mesh:1"}},
JSONPatch{op: "add", path: "/spec/initContainers", value: [Object.spec.initContainers{name: "setup", image: "example.com/mesh:1"}]},
JSONPatch{op: "add", path: "/spec/readinessGates", value: [Object.spec.readinessGates{conditionType: "example.com/meshed"}]}]`,
		func(trial *corev1.Pod) bool { return len(trial.Spec.Containers) == 2 })
	f.Create(three, &corev1.LimitRange{ObjectMeta: f.Meta("defaults"), Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
		{Type: corev1.LimitTypeContainer, Default: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}},
	}}})
	f.Eventually("admission changes pods", func() error {
		trial := f.Pod("trial")
		err := three.Client.Create(f.Ctx, trial, client.DryRunAll)
		return errors.Join(err, fixture.Want(len(trial.Spec.Containers) == 2 && trial.Status.QOSClass == corev1.PodQOSBurstable, "it gives %+v", trial.Spec))
	})

	pod := f.Submit("pod", fixture.RunsOnce, fixture.OnlyIn(three), fixture.Annotated(lab.RunForAnnotation, "10ms"))
	f.AwaitPhase(pod, corev1.PodSucceeded)
	if s := pod.Status; len(s.ContainerStatuses) != 1 || s.ContainerStatuses[0].Name != "main" || s.InitContainerStatuses != nil || s.QOSClass != corev1.PodQOSBestEffort {
		t.Errorf("the proxy pod has status %+v", s)
	}
	meshed := f.Submit("meshed", fixture.OnlyIn(three))
	delegate := f.AwaitRunningIn(meshed, three)
	if fixture.Ready(meshed) {
		t.Error("the pod is Ready while the target's gate is closed")
	}
	f.SetCondition(three, delegate, "example.com/meshed", corev1.ConditionTrue)
	f.Await(f.Source, meshed, "is Ready", func() error { return fixture.Want(fixture.Ready(meshed), "it has %+v", meshed.Status) })
}

func TestNamesAtTheirLongest(t *testing.T) {
	t.Parallel()
	f := fixture.NewIn(t, shared, strings.Repeat("n", 63))
	longest := strings.Repeat(strings.Repeat("x", 50)+".", 4) + strings.Repeat("y", 49)
	target, _ := joinNamespaceAs(f, two, longest)

	pod := f.Submit(longest, func(pod *corev1.Pod) { pod.Spec.NodeName = target.Status.NodeName })
	f.AwaitPhase(pod, corev1.PodRunning)
	if hostname := ptr.Deref(f.Delegate(pod, two).Spec.HostnameOverride, ""); hostname != longest[:63] {
		t.Errorf("the container sees the hostname %q", hostname)
	}
	f.Clear()
}

func TestPodOfTheSameNameWaitsForItsPredecessor(t *testing.T) {
	f := fixture.Alone(t)
	first := f.Submit("db-0", fixture.OnlyIn(one))
	old := f.AwaitRunningIn(first, one)

	thaw := f.Freeze(one, lab.Agent)
	f.Delete(f.Source, first, client.GracePeriodSeconds(0))
	second := f.Submit("db-0", fixture.OnlyIn(two))
	f.AwaitMessage(second, "Waiting for an earlier pod of this name to end in "+one.Name)
	if second.Status.Phase != corev1.PodPending || second.Status.PodIP != "" {
		t.Errorf("the new pod shows the old delegate's status: %+v", second.Status)
	}
	thaw()
	f.AwaitRunningIn(second, two)
	f.AwaitGone(one, old)
}

// A pod that never stops is what a dead node looks like.
func TestDelegateOnADeadNode(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("pod", fixture.OnlyIn(one), fixture.Annotated(lab.StopAfterAnnotation, "1h"), func(pod *corev1.Pod) {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	})
	delegate := f.AwaitRunningIn(pod, one)

	// The pod is Terminating, as it would be locally, so its owner can replace it.
	evict(f, one, delegate)
	awaitTerminating(f, pod)
	if disruption := podstatus.Condition(&pod.Status, corev1.DisruptionTarget); disruption == nil || disruption.Reason != "EvictionByEvictionAPI" {
		t.Errorf("the pod has conditions %+v", pod.Status.Conditions)
	}

	// And the usual remedy works.
	f.Delete(f.Source, pod, client.GracePeriodSeconds(0))
	f.AwaitGone(one, delegate)
}

func TestStatefulSetPodIsRecreatedWithItsOwnStatus(t *testing.T) {
	f := fixture.Parallel(t)
	f.Create(f.Source, statefulSet(f, "db", 1, fixture.OnlyIn(one)))
	pod := &corev1.Pod{ObjectMeta: f.Meta("db-0")}
	for range 3 {
		previous := pod.UID
		f.Await(f.Source, pod, "is replaced and runs", func() error {
			if pod.UID != previous && podstatus.Terminal(&pod.Status) {
				t.Fatalf("the new pod shows the old delegate's end: %+v", pod.Status)
			}
			return fixture.Want(pod.UID != previous && fixture.Ready(pod), "it is %s", pod.Status.Phase)
		})
		f.Eventually("it has one delegate, whose status it shows", func() error {
			copies := f.Copies(pod, one)
			return fixture.Want(len(copies) == 1 && copies[0].Status.PodIP == pod.Status.PodIP, "there are %d", len(copies))
		})
		f.Delete(f.Source, pod)
	}
}

func TestDeletedVirtualNodeComesBack(t *testing.T) {
	f := fixture.Alone(t)
	pod := f.Submit("pod", fixture.OnlyIn(one))
	delegate := f.AwaitRunningIn(pod, one)
	node := f.VirtualNode(one)
	f.Delete(f.Source, node)

	old := node.UID
	f.Await(f.Source, node, "is back", func() error { return fixture.Want(node.UID != old, "it is the old one") })
	f.AwaitFleet()
	stillRuns(f, pod, one, delegate)
}

// stillRuns checks that a pod is Ready, with the delegate that it had.
func stillRuns(f *fixture.Fixture, pod *corev1.Pod, target *lab.Cluster, delegate *corev1.Pod) {
	f.Helper()
	f.Await(f.Source, pod, "is Ready", func() error { return fixture.Want(fixture.Ready(pod), "it has %+v", pod.Status) })
	if now := f.Delegate(pod, target); now.UID != delegate.UID || now.DeletionTimestamp != nil || pod.DeletionTimestamp != nil {
		f.Errorf("pod %s or its delegate did not survive", pod.Name)
	}
}
