package placement

import (
	"fmt"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/chaos/history"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func podGroup(f *fixture.Fixture, name string, minMember int) *unstructured.Unstructured {
	group := podgroup.Ref{API: podgroup.Plugins, Namespace: f.Namespace, Name: name}.New()
	group.Object["spec"] = map[string]any{"minMember": int64(minMember)}
	return group.Unstructured
}

func member(f *fixture.Fixture, group string, index int, options ...fixture.PodOption) *corev1.Pod {
	f.Helper()
	return f.Submit(fmt.Sprint(group, "-", index), append(options, fixture.Labelled(podgroup.Label, group))...)
}

// submitGang creates a PodGroup and just enough pods.
func submitGang(f *fixture.Fixture, name string, size int, options ...fixture.PodOption) (pods []*corev1.Pod) {
	f.Helper()
	f.Create(f.Source, podGroup(f, name, size))
	for i := range size {
		pods = append(pods, member(f, name, i, options...))
	}
	return pods
}

func awaitAllIn(f *fixture.Fixture, pods []*corev1.Pod, target *lab.Cluster) {
	f.Helper()
	for _, pod := range pods {
		f.AwaitRunningIn(pod, target)
	}
}

func groupStatus(f *fixture.Fixture, cluster *lab.Cluster, resource, path, want string) {
	f.Helper()
	f.Eventually("the PodGroup in "+cluster.Name+" has its status", func() error {
		got := f.Kubectl("--context", cluster.Name, "get", resource, "--output", "jsonpath={.items[*].status."+path+"}")
		return fixture.Want(got == want, "it has %q, want %q", got, want)
	})
}

func TestGangScalesOneTargetFromZero(t *testing.T) {
	for example, status := range map[string][4]string{
		"gang.yaml":        {"podgroups.scheduling.x-k8s.io", "phase", "Finished", "found them for 7"},
		"gang-native.yaml": {"podgroups.scheduling.k8s.io", "conditions[0].status", "True", "7 scheduled"},
	} {
		t.Run(example, func(t *testing.T) {
			f := setUp(t)
			events := f.Record()
			f.Kubectl("apply", "-f", fixture.Example(example))
			f.Eventually("there are pods", func() error { return fixture.Want(len(f.Pods(f.Source)) == 8, "not yet") })
			pods := f.Pods(f.Source)
			target, _ := f.AwaitCandidate(&pods[0])

			t.Log("Seven nodes start nothing")
			for range 7 {
				f.AddNode(target, lab.GPU)
			}
			f.AwaitAllocatable(target, lab.ResourceGPU, 7)
			f.AwaitMessage(&pods[0], "PodGroup workers: Waiting for "+target.Name, status[3])
			if bound := everBound(events()); len(bound) > 0 {
				t.Fatalf("the targets started %v", bound)
			}

			f.Autoscale(lab.Pool{Shape: lab.GPU, Max: 8}, f.Targets...)
			f.AwaitJob(&batchv1.Job{ObjectMeta: f.Meta("workers")}, batchv1.JobComplete)
			if bound, nodes := everBound(events()), f.NodesOf(lab.GPU); bound[target.Name] != 8 || len(bound) != 1 || len(nodes) != 8 {
				t.Errorf("the targets started %v on the nodes %v", bound, nodes)
			}
			groupStatus(f, f.Source, status[0], status[1], status[2])
			groupStatus(f, target, status[0], status[1], status[2])

			t.Log("The PodGroup's copy goes with its pods")
			f.Clear()
			f.Eventually("the copy is gone", func() error {
				left := f.Kubectl("--context", target.Name, "get", status[0], "--output", "name")
				return fixture.Want(left == "", "there is %s", left)
			})
		})
	}
}

func TestGangMakesOneTargetGrowFromNothing(t *testing.T) {
	f := setUp(t)
	f.Autoscale(lab.Pool{Shape: f.DeviceShape(1), Max: 20}, f.Targets...)
	pods := submitGang(f, "workers", 8, f.NeedsDevice())
	awaitAllIn(f, pods, one)
	if nodes := f.NodesOf(f.DeviceShape(1)); len(nodes) != 8 {
		t.Errorf("the targets added %v, want 8 nodes", nodes)
	}
}

func TestGangGoesWhereAllFitAndAReplacementJoinsIt(t *testing.T) {
	f := setUp(t)
	f.AddDevices(one, 3)
	f.AddDevices(two, 4)
	pods := submitGang(f, "workers", 4, f.NeedsDevice())
	awaitAllIn(f, pods, two)
	groupStatus(f, f.Source, "podgroups.scheduling.x-k8s.io", "running", "4")

	// The first target has room for these, and the second only once a member has gone.
	extra := member(f, "workers", 4, f.NeedsDevice())
	f.AwaitMessage(extra, "Waiting for target-2", "target-1, target-3: the pod's group runs in another target")
	f.Delete(f.Source, pods[0])
	f.AwaitRunningIn(extra, two)
}

func TestGangThatRunsTakesLaterMembers(t *testing.T) {
	f := setUp(t)
	var tiers []v1alpha1.Tier
	for _, target := range []*lab.Cluster{one, two} {
		tiers = append(tiers, tier(target, ""))
		tiers[len(tiers)-1].Weight = new(int32(1))
	}
	enact(f, "halves", v1alpha1.StrategyRequired, tiers...)
	group := podGroup(f, "workers", 4)
	f.Create(f.Source, group)
	quick := member(f, "workers", 0, fixture.RunsOnce, fixture.Annotated(lab.RunForAnnotation, "1s"))
	pods := []*corev1.Pod{member(f, "workers", 1), member(f, "workers", 2), member(f, "workers", 3)}
	awaitAllIn(f, pods, one)

	t.Log("Although one has finished, and its tier has more than its share")
	f.AwaitPhase(quick, corev1.PodSucceeded)
	f.Delete(f.Source, pods[0])
	f.AwaitGone(f.Source, pods[0])
	f.AwaitRunningIn(member(f, "workers", 4), one)

	t.Log("And when it is resized")
	f.Edit(f.Source, group, func() { group.Object["spec"] = podGroup(f, "workers", 6).Object["spec"] })
	awaitAllIn(f, []*corev1.Pod{member(f, "workers", 5), member(f, "workers", 6)}, one)
}

func TestWholeGangMoves(t *testing.T) {
	for name, spoil := range map[string]func(f *fixture.Fixture){
		"a quota holds only some": func(f *fixture.Fixture) {
			quota := &corev1.ResourceQuota{ObjectMeta: f.Meta("two"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("2")}}}
			f.Create(one, quota)
			f.Await(one, quota, "is in force", func() error { return fixture.Want(len(quota.Status.Hard) > 0, "not yet") })
			f.AddDevices(one, 3)
			f.AddDevices(two, 3)
		},
		"the autoscaler reaches its limit": func(f *fixture.Fixture) {
			f.Autoscale(lab.Pool{Shape: f.DeviceShape(1), Max: 2}, one)
			f.Autoscale(lab.Pool{Shape: f.DeviceShape(1), Max: 3}, two)
		},
		"the time is up": func(f *fixture.Fixture) {
			f.EditTarget(one, func(target *v1alpha1.ClusterTarget) {
				target.Spec.ScaleUp.Timeout = &metav1.Duration{Duration: 2 * time.Second}
			})
			f.Autoscale(lab.Pool{Shape: f.DeviceShape(1), Max: 3}, two)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			spoil(f)
			events := f.Record()
			f.Create(f.Source, podGroup(f, "workers", 3))
			pods := []*corev1.Pod{member(f, "workers", 0, f.NeedsDevice(), gated), member(f, "workers", 1, f.NeedsDevice()), member(f, "workers", 2, f.NeedsDevice())}
			hint(f, pods[0], fixture.NodeOf(one))
			awaitAllIn(f, pods, two)

			all := events()
			if !slices.ContainsFunc(all, func(e history.Event) bool { return e.Cluster == one.Name }) {
				t.Error("the first target was never tried")
			}
			if bound := everBound(all); len(bound) != 1 {
				t.Errorf("the targets started %v", bound)
			}
			f.Eventually("nothing is left in the first target", func() error { return fixture.Want(len(f.Pods(one)) == 0, "it has pods") })
		})
	}
}

func TestGangKeepsItsPlaceAcrossARestartAndLeavesForRoom(t *testing.T) {
	f := setUp(t)
	pods := submitGang(f, "workers", 3, f.NeedsDevice())
	var before []*corev1.Pod
	for _, pod := range pods {
		_, candidate := f.AwaitCandidate(pod)
		before = append(before, candidate)
	}
	f.Kill(f.Source, lab.Proxy)()
	f.AwaitFleet()
	for i, pod := range pods {
		if _, now := f.AwaitCandidate(pod); now.UID != before[i].UID {
			t.Errorf("the candidate of %s was replaced", pod.Name)
		}
	}
	f.AddNode(three, f.DeviceShape(3))
	awaitAllIn(f, pods, three)
}

func TestTwoGangsCompeteForRoomForOne(t *testing.T) {
	f := setUp(t)
	f.Create(f.Source, podGroup(f, "red", 4), podGroup(f, "blue", 4))
	gangs := map[string][]*corev1.Pod{}
	for i := range 4 {
		for _, name := range []string{"red", "blue"} {
			gangs[name] = append(gangs[name], member(f, name, i, f.NeedsDevice(), fixture.OnlyIn(one)))
		}
	}
	for _, pod := range slices.Concat(gangs["red"], gangs["blue"]) {
		f.AwaitCandidate(pod)
	}
	// Both are in the scheduler's queue when room for one and a half comes.
	f.AddNode(one, f.DeviceShape(6))
	var winner string
	f.Eventually("a pod runs", func() error {
		pods := f.Pods(f.Source)
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" })
		if i >= 0 {
			winner = pods[i].Labels[podgroup.Label]
		}
		return fixture.Want(i >= 0, "none does")
	})
	awaitAllIn(f, gangs[winner], one)
	wantRunning(f, 4, 0, 0)
	for _, pod := range gangs[winner] {
		f.Delete(f.Source, pod)
	}
	delete(gangs, winner)
	for _, pods := range gangs {
		awaitAllIn(f, pods, one)
	}
}

func TestGangSaysWhatItLacks(t *testing.T) {
	f := setUp(t)
	first := member(f, "workers", 0, fixture.OnlyIn(one))
	f.AwaitMessage(first, "PodGroup workers (scheduling.x-k8s.io) does not exist")
	f.Create(f.Source, podGroup(f, "workers", 2))
	f.AwaitMessage(first, "Waiting for more pods: it has 1, and needs 2")
	f.Must(f.NothingInTargets())

	f.EditTarget(one, func(target *v1alpha1.ClusterTarget) { target.Spec.GangSchedulerName = "" })
	second := member(f, "workers", 1, fixture.OnlyIn(one))
	f.AwaitMessage(second, "[target-1: it takes no gangs, as it has no gangSchedulerName]")

	clash := podGroup(f, "workers", 5)
	f.Create(one, clash)
	f.Must(f.Join(f.Ctx, one))
	f.AwaitMessage(second, "it has a PodGroup workers already, for 5 pods and not 2")
	f.Delete(one, clash)
	awaitAllIn(f, []*corev1.Pod{first, second}, one)
}

func TestGangCountsAgainstACapAsAWhole(t *testing.T) {
	f := setUp(t)
	small := tier(one, "")
	small.MaxPods = new(int32(2))
	enact(f, "order", v1alpha1.StrategyRequired, small, tier(three, ""))
	awaitAllIn(f, submitGang(f, "large", 3), three)
	awaitAllIn(f, submitGang(f, "small", 2), one)
}
