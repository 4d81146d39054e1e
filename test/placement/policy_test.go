package placement

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/chaos/history"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func tier(target *lab.Cluster, whenFull v1alpha1.WhenFull) v1alpha1.Tier {
	return v1alpha1.Tier{Name: target.Name, WhenFull: whenFull, TargetSelector: &metav1.LabelSelector{MatchLabels: labels.Set{v1alpha1.TargetLabel: target.Name}}}
}

// enact creates a policy for every pod, and waits until the proxy has it.
func enact(f *fixture.Fixture, name string, strategy v1alpha1.PlacementStrategy, tiers ...v1alpha1.Tier) *v1alpha1.PlacementPolicy {
	f.Helper()
	policy := &v1alpha1.PlacementPolicy{ObjectMeta: f.Meta(name), Spec: v1alpha1.PlacementPolicySpec{Strategy: strategy, Tiers: tiers}}
	f.Create(f.Source, policy)
	awaitStatus(f, policy)
	return policy
}

// awaitStatus waits until a policy's status is for its spec, and has all the parts
// in its summary and its condition.
func awaitStatus(f *fixture.Fixture, policy *v1alpha1.PlacementPolicy, parts ...string) {
	f.Helper()
	f.Await(f.Source, policy, "has its status", func() error {
		ready := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.ObservedGeneration != policy.Generation {
			return fmt.Errorf("its condition is %v", ready)
		}
		return fixture.Contains(fmt.Sprint(policy.Status.Summary, "; ", ready.Reason, ": ", ready.Message), parts...)
	})
}

func applyTiers(f *fixture.Fixture) (*appsv1.Deployment, *v1alpha1.PlacementPolicy) {
	for i, capacity := range []string{"own", "spot", "on-demand"} {
		label(f, f.Targets[i], labels.Set{"capacity": capacity})
	}
	f.Kubectl("apply", "-f", fixture.Example("tiers.yaml"))
	return &appsv1.Deployment{ObjectMeta: f.Meta("web")}, &v1alpha1.PlacementPolicy{ObjectMeta: f.Meta("cheapest-first")}
}

func TestTiersFillInOrderAndEmptyInReverse(t *testing.T) {
	f := setUp(t)
	events := f.Record()
	web, policy := applyTiers(f)
	f.AwaitRollout(web)
	wantRunning(f, 5, 10, 15)
	if diff := cmp.Diff(map[string]int{one.Name: 5, two.Name: 10, three.Name: 15}, everBound(events())); diff != "" {
		t.Errorf("pods that were ever started (-want +got):\n%s", diff)
	}
	awaitStatus(f, policy, "own=5 spot=10 on-demand=15", "Applied")
	f.Must(fixture.Contains(f.Kubectl("get", "placementpolicies"), "Required", "own=5 spot=10 on-demand=15"))

	scale(f, web, 8)
	wantRunning(f, 5, 3, 0)

	t.Log("Each revision is counted apart")
	f.Edit(f.Source, web, func() { web.Spec.Template.Spec.Containers[0].Image = "nginx:1.30" })
	f.AwaitRollout(web)
	wantRunning(f, 5, 3, 0)

	t.Log("Pods over a cap stay, and go first; a user's cost is left alone")
	awaitStatus(f, policy, "own=5 spot=3 on-demand=0")
	pods := f.Pods(f.Source)
	precious := &pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == fixture.NodeOf(two) })]
	f.Edit(f.Source, precious, func() { precious.Annotations[corev1.PodDeletionCost] = "7" })
	f.Edit(f.Source, policy, func() { policy.Spec.Tiers[0].MaxPods = new(int32(2)) })
	awaitStatus(f, policy)
	wantRunning(f, 5, 3, 0)
	scale(f, web, 5)
	wantRunning(f, 2, 3, 0)
	scale(f, web, 1)
	wantRunning(f, 0, 1, 0)

	f.Must(f.Reload(f.Source, precious))
	if cost := precious.Annotations[corev1.PodDeletionCost]; cost != "7" {
		t.Errorf("the user's cost became %q", cost)
	}
}

func TestCapsHoldAcrossRestarts(t *testing.T) {
	f := setUp(t)
	events := f.Record()
	web, _ := applyTiers(f)
	for _, created := range []int{1, 8, 16} {
		f.Eventually("offers are under way", func() error {
			return fixture.Want(len(f.Chaperons(one))+len(f.Chaperons(two))+len(f.Chaperons(three)) >= created, "not yet")
		})
		f.Kill(f.Source, lab.Proxy)()
	}
	f.AwaitRollout(web)
	if bound := everBound(events()); bound[one.Name] > 5 || bound[two.Name] > 10 {
		t.Errorf("the targets started %v, over the caps 5 and 10", bound)
	}
}

func TestClaimThatLandsLateDoesNotBreakACap(t *testing.T) {
	f := setUp(t)
	events := f.Record()
	capped := tier(one, v1alpha1.WhenFullDecline)
	capped.MaxPods = new(int32(1))
	enact(f, "capped", v1alpha1.StrategyRequired, capped)
	f.AwaitRunningIn(f.Submit("first"), one)
	late := f.Submit("late")
	f.AwaitMessage(late, "maxPods, 1")

	// This is what a leader that has been replaced may leave behind.
	restart := f.Kill(f.Source, lab.Proxy)
	chaperon := f.Chaperons(one)[0].DeepCopy()
	chaperon.ObjectMeta = metav1.ObjectMeta{Namespace: f.Namespace, Name: "late-offer", Labels: chaperon.Labels}
	chaperon.Spec.Source.PodName, chaperon.Spec.Source.PodUID, chaperon.Spec.Release = late.Name, late.UID, ""
	f.Create(one, chaperon)
	f.Await(one, chaperon, "is held", func() error { return fixture.Want(chaperon.Status.PodUID != "", "not yet") })
	f.Must(f.Reload(f.Source, late))
	late.Status.Conditions = append(late.Status.Conditions, corev1.PodCondition{
		Type: "outrigger.dev/Claimed", Status: corev1.ConditionTrue,
		Message: fmt.Sprintf(`{"node":%q,"tier":%q,"chaperon":%q,"podUID":%q}`, fixture.NodeOf(one), capped.Name, chaperon.Name, chaperon.Status.PodUID),
	})
	f.Must(f.Source.Client.Status().Update(f.Ctx, late))
	restart()

	f.AwaitGone(one, chaperon)
	if slices.ContainsFunc(events(), func(e history.Event) bool {
		return e.Kind == history.Copy && e.Name == chaperon.Name && !e.Gated && !e.Gone
	}) {
		t.Error("the late claim was released")
	}
	f.Delete(f.Source, f.Pod("first"))
	f.AwaitRunningIn(late, one)
}

func TestTiersOfNodesWithASelfTarget(t *testing.T) {
	f := setUp(t)
	const capacityType = "karpenter.sh/capacity-type"
	nodes := map[string]string{}
	for kind, cpus := range map[string]string{"spot": "8", "on-demand": "32"} {
		shape := lab.CPU.With(corev1.ResourceCPU, cpus)
		shape.Pool, shape.Labels = kind, labels.Set{capacityType: kind}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "source-" + kind}}
		f.Must(f.Source.AddNode(f.Ctx, node.Name, shape))
		f.Cleanup(func() { f.Clear(); f.Delete(f.Source, node) })
		nodes[node.Name] = kind
	}
	f.Kubectl("apply", "-f", fixture.Example("node-tiers.yaml"))
	here := &v1alpha1.Target{ObjectMeta: f.Meta("here")}
	f.Cleanup(func() { f.Clear(); f.Delete(f.Source, here); f.AwaitGone(f.Source, here) })
	f.AwaitReady(here, "Connected")
	virtual := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: here.Status.NodeName}}
	f.Await(f.Source, virtual, "shows the new nodes and takes pods", func() error {
		return fixture.Want(virtual.Status.Allocatable.Cpu().Value() == 56 && len(virtual.Spec.Taints) == 1, "it has %v", virtual.Status.Allocatable)
	})

	scale(f, &appsv1.Deployment{ObjectMeta: f.Meta("render")}, 6)
	awaitStatus(f, &v1alpha1.PlacementPolicy{ObjectMeta: f.Meta("near-first")}, "spot-here=2 on-demand-here=2 (2 elsewhere)")
	got := map[string]int{}
	for _, delegate := range f.Pods(f.Source, client.HasLabels{v1alpha1.SourceIDLabel}) {
		if delegate.Spec.NodeName != "" {
			got[nodes[delegate.Spec.NodeName]]++
		}
	}
	if diff := cmp.Diff(map[string]int{"spot": 2, "on-demand": 2}, got); diff != "" {
		t.Errorf("delegates on each kind of node (-want +got):\n%s", diff)
	}
}

func TestWhenFull(t *testing.T) {
	for whenFull, want := range map[v1alpha1.WhenFull]func() *lab.Cluster{
		v1alpha1.WhenFullWait: func() *lab.Cluster { return two }, v1alpha1.WhenFullDecline: func() *lab.Cluster { return one },
	} {
		t.Run(string(whenFull), func(t *testing.T) {
			f := setUp(t)
			f.AddDevices(one, 1)
			f.Autoscale(lab.Pool{Shape: f.DeviceShape(1), Max: 1}, two)
			enact(f, "order", v1alpha1.StrategyPrefer, tier(two, whenFull), tier(one, v1alpha1.WhenFullDecline))
			f.AwaitRunningIn(f.Submit("pod", f.NeedsDevice()), want())
		})
	}

	t.Run("an autoscaler that cannot is not waited for", func(t *testing.T) {
		f := setUp(t)
		f.AddDevices(one, 1)
		enact(f, "order", v1alpha1.StrategyRequired, tier(two, v1alpha1.WhenFullWait), tier(one, v1alpha1.WhenFullDecline))
		pod := f.Submit("pod", f.NeedsDevice())
		f.AwaitMessage(pod, "Waiting for target-2 (tier target-2) to add a node", "[target-1 (tier target-1): it may have room, but comes after tier target-2]")

		// Nor does a restart lose its place in the order.
		_, candidate := f.AwaitCandidate(pod)
		f.Kill(f.Source, lab.Proxy)()
		f.AwaitFleet()
		if _, now := f.AwaitCandidate(pod); now.UID != candidate.UID {
			t.Error("the candidate was replaced")
		}
		f.Autoscale(lab.Pool{Shape: f.DeviceShape(1), Max: 0}, two)
		f.AwaitRunningIn(pod, one)
	})
}

func TestRequiredKeepsPodsInsideTheTiers(t *testing.T) {
	f := setUp(t)
	f.AddDevices(three, 1)
	policy := enact(f, "strict", v1alpha1.StrategyRequired, tier(one, v1alpha1.WhenFullDecline))
	pod := f.Submit("pod", f.NeedsDevice())
	f.AwaitMessage(pod, "Waiting for target-1", "[target-2, target-3: in no tier of PlacementPolicy strict]")

	t.Log("A candidate leaves a tier that is taken away")
	f.Edit(f.Source, policy, func() { policy.Spec.Tiers[0] = tier(two, v1alpha1.WhenFullDecline) })
	f.AwaitMessage(pod, "Waiting for target-2")
	f.Edit(f.Source, policy, func() { policy.Spec.Strategy = v1alpha1.StrategyPrefer })
	f.AwaitRunningIn(pod, three)

	t.Log("The costs go with the policy")
	hasCost := func(want bool) {
		f.Await(f.Source, pod, "has the right costs", func() error {
			return fixture.Want(metav1.HasAnnotation(pod.ObjectMeta, corev1.PodDeletionCost) == want, "it has %v", pod.Annotations)
		})
	}
	hasCost(true)
	f.Delete(f.Source, policy)
	hasCost(false)
}

func TestCandidatesOutlastEditsThatLeaveThemRoom(t *testing.T) {
	f := setUp(t)
	var pods, candidates []*corev1.Pod
	for i := range 3 {
		pods = append(pods, f.Submit(fmt.Sprint("pod-", i), f.NeedsDevice(), fixture.OnlyIn(one)))
		_, candidate := f.AwaitCandidate(pods[i])
		candidates = append(candidates, candidate)
	}
	capped := tier(one, "")
	capped.MaxPods = new(int32(2))
	enact(f, "late", v1alpha1.StrategyRequired, capped)
	f.AwaitMessage(pods[2], "Waiting behind a cap", "maxPods, 2")
	f.AddDevices(one, 3)
	for i, pod := range pods[:2] {
		if f.AwaitRunningIn(pod, one).UID != candidates[i].UID {
			t.Errorf("the candidate of %s was replaced", pod.Name)
		}
	}
}

func TestProportions(t *testing.T) {
	f := setUp(t)
	f.Kubectl("apply", "-f", fixture.Example("proportions.yaml"))
	api, policy := &appsv1.Deployment{ObjectMeta: f.Meta("api")}, &v1alpha1.PlacementPolicy{ObjectMeta: f.Meta("by-region")}
	f.AwaitRollout(api)
	wantRunning(f, 6, 4, 2)
	awaitStatus(f, policy, "east=6 west=4 north=2")
	scale(f, api, 6)
	wantRunning(f, 3, 2, 1)

	t.Log("As a requirement, a region's share waits for it")
	node := f.VirtualNode(two)
	cordon := func(on bool) { f.Edit(f.Source, node, func() { node.Spec.Unschedulable = on }) }
	cordon(true)
	f.Cleanup(func() { cordon(false) })
	f.Edit(f.Source, api, func() { api.Spec.Replicas = new(int32(12)) })
	f.Eventually("two pods wait", func() error {
		waiting := slices.DeleteFunc(f.Pods(f.Source), func(pod corev1.Pod) bool {
			return pod.Spec.NodeName != "" || fixture.Contains(fixture.Message(&pod), "the tier has its share", "is cordoned") != nil
		})
		return fixture.Want(len(waiting) == 2 && slices.Equal(running(f), []int{6, 2, 2}), "%d do, beside %v", len(waiting), running(f))
	})
	t.Log("As a preference, it goes to the others")
	f.Edit(f.Source, policy, func() { policy.Spec.Strategy = v1alpha1.StrategyPrefer })
	f.AwaitRollout(api)
	if got := running(f); got[1] != 2 {
		t.Errorf("the targets run %v, but the second is cordoned", got)
	}
}

func TestPodThatTwoPoliciesChooseWaits(t *testing.T) {
	f := setUp(t)
	east, west := enact(f, "east", "", tier(one, "")), enact(f, "west", "", tier(two, ""))
	pod := f.Submit("pod")
	f.AwaitMessage(pod, "PlacementPolicies east and west")
	awaitStatus(f, east, "Overlapping", "west")
	f.Delete(f.Source, east)
	f.AwaitRunningIn(pod, two)
	awaitStatus(f, west, "Applied")
}

func TestMalformedPolicyHoldsItsPods(t *testing.T) {
	f := setUp(t)
	typo := tier(one, "")
	typo.TargetSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "region", Operator: "in", Values: []string{"east"}}}
	awaitStatus(f, enact(f, "typo", v1alpha1.StrategyRequired, typo), "Malformed", "spec.tiers[0].targetSelector")
	f.AwaitMessage(f.Submit("pod"), "PlacementPolicy typo is malformed", `"in" is not a valid`)

	weighted := tier(two, "")
	weighted.Weight = new(int32(1))
	err := f.Source.Client.Create(f.Ctx, &v1alpha1.PlacementPolicy{ObjectMeta: f.Meta("mixed"), Spec: v1alpha1.PlacementPolicySpec{Tiers: []v1alpha1.Tier{tier(one, ""), weighted}}})
	f.Must(fixture.Contains(fmt.Sprint(err), "give a weight to every tier, or to none"))
}

func nodesOf(pods []corev1.Pod) sets.Set[string] {
	nodes := sets.New[string]()
	for _, pod := range pods {
		nodes.Insert(pod.Spec.NodeName)
	}
	return nodes
}
