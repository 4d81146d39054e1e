package integration

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func withProxyFlags(f *fixture.Fixture, flags ...string) {
	f.Helper()
	f.Reinstall(lab.Values{"source": lab.Values{"extraArgs": flags}})
}

// patientFor sets how long a pod tolerates an unreachable node. Nil is for ever.
func patientFor(seconds *int64) fixture.PodOption {
	return func(pod *corev1.Pod) {
		for _, key := range []string{corev1.TaintNodeUnreachable, corev1.TaintNodeNotReady} {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
				Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: seconds,
			})
		}
	}
}

var impatient, patient = patientFor(new(int64(1))), patientFor(nil)

func awaitTaint(f *fixture.Fixture, node *corev1.Node, key string, want bool) {
	f.Helper()
	f.Await(f.Source, node, "has its taints", func() error {
		has := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key && taint.Effect == corev1.TaintEffectNoExecute })
		return fixture.Want(has == want, "it has %v", node.Spec.Taints)
	})
}

func awaitTerminating(f *fixture.Fixture, pod *corev1.Pod) {
	f.Helper()
	f.Await(f.Source, pod, "is Terminating", func() error { return fixture.Want(pod.DeletionTimestamp != nil, "it is not") })
}

func TestSilentTarget(t *testing.T) {
	f := fixture.Alone(t)
	withProxyFlags(f, "--silence-timeout=1s")
	stays := f.Submit("stays", fixture.OnlyIn(one), patient)
	evicted := f.Submit("evicted", fixture.OnlyIn(one), impatient)
	forced := f.Submit("forced", fixture.OnlyIn(one), patient)
	delegate := f.AwaitRunningIn(stays, one)
	evictedDelegate, forcedDelegate := f.AwaitRunningIn(evicted, one), f.AwaitRunningIn(forced, one)
	waits := f.Submit("waits", f.NeedsDevice(), preferringOf(one, two), patient)
	givesUp := f.Submit("gives-up", f.NeedsDevice(), preferringOf(one, two), impatient)
	for _, pod := range []*corev1.Pod{waits, givesUp} {
		f.AwaitMessage(pod, "Waiting for "+one.Name+" to add a node")
	}

	// The claimed pods start behind the cut, and there is room elsewhere too.
	heal := f.Cut(one)
	f.AddNode(one, f.DeviceShape(2))
	node := f.VirtualNode(one)
	awaitTaint(f, node, v1alpha1.UnreachableTaintKey, true)
	f.AddDevices(two, 2)
	f.AwaitReady(f.ClusterTarget(one), "Unreachable")
	f.Await(f.Source, node, "is Ready, and says that its target is not reachable", func() error {
		status := map[corev1.NodeConditionType]corev1.ConditionStatus{}
		for _, condition := range node.Status.Conditions {
			status[condition.Type] = condition.Status
		}
		return fixture.Want(status[corev1.NodeReady] == "True" && status["outrigger.dev/TargetReachable"] == "False", "it has %v", status)
	})

	f.AwaitEvent(stays, "TargetSilent", "The target behind "+node.Name+" is silent")
	awaitReadiness(f, stays, false)
	awaitTargetEvents(f, "TargetSilent", node, f.ClusterTarget(one))

	awaitTerminating(f, evicted)
	awaitDisrupted(f, givesUp, "TargetUnreachable")
	f.AwaitMessage(waits, "Waiting for "+one.Name+", which may have started the pod")
	f.Delete(f.Source, forced, client.GracePeriodSeconds(0))
	f.Kill(f.Source, lab.Proxy)()
	f.AwaitRunningIn(f.Submit("newcomer", f.NeedsDevice()), two)
	f.Must(f.Reload(f.Source, evicted))
	if count := len(f.Pods(two)); count != 1 {
		t.Errorf("%s has %d pods: a claimed one was offered again", two.Name, count)
	}

	heal()
	awaitTaint(f, node, v1alpha1.UnreachableTaintKey, false)
	awaitTargetEvents(f, "TargetBack", node, f.ClusterTarget(one))
	f.AwaitRunningIn(waits, one)
	f.AwaitGone(f.Source, evicted)
	f.AwaitGone(one, evictedDelegate)
	f.AwaitGone(one, forcedDelegate)
	f.Eventually("the pod that was given up is stopped", func() error { return fixture.Want(len(f.Copies(givesUp, one)) == 0, "it is still there") })
	awaitReadiness(f, stays, true)
	stillRuns(f, stays, one, delegate)
}

func awaitReadiness(f *fixture.Fixture, pod *corev1.Pod, want bool) {
	f.Helper()
	f.Await(f.Source, pod, "has its readiness", func() error { return fixture.Want(fixture.Ready(pod) == want, "Ready is %t", !want) })
}

// awaitTargetEvents is for objects that have no namespace.
func awaitTargetEvents(f *fixture.Fixture, reason string, objects ...client.Object) {
	f.Helper()
	for _, object := range objects {
		f.Eventually(object.GetName()+" has the event "+reason, func() error {
			var list corev1.EventList
			f.Must(f.Source.Client.List(f.Ctx, &list, client.MatchingFields{"involvedObject.name": object.GetName(), "reason": reason}))
			return fixture.Want(len(list.Items) > 0, "it has none")
		})
	}
}

// preferringOf limits a pod to two targets, and prefers the first.
func preferringOf(first, second *lab.Cluster) fixture.PodOption {
	return fixture.Annotated(v1alpha1.TargetConstraintsAnnotation, `
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: outrigger.dev/target, operator: In, values: [`+first.Name+`, `+second.Name+`]}]}]
    preferredDuringSchedulingIgnoredDuringExecution:
    - {weight: 100, preference: {matchExpressions: [{key: outrigger.dev/target, operator: In, values: [`+first.Name+`]}]}}`)
}

// Each way starts with a running pod, behind a Target of its own whose cluster no
// longer lets the source in.
func TestNothingWaitsForEverOnATargetThatIsGone(t *testing.T) {
	withProxyFlags(fixture.Alone(t), "--silence-timeout=1s")
	ways := map[string]func(f *fixture.Fixture, target *v1alpha1.Target, node *corev1.Node, pod *corev1.Pod){
		"the Target is deleted": func(f *fixture.Fixture, target *v1alpha1.Target, node *corev1.Node, pod *corev1.Pod) {
			f.Delete(f.Source, target)
			f.AwaitGone(f.Source, target)
			f.AwaitGone(f.Source, node)
			if f.Reload(f.Source, pod) == nil && pod.Status.Phase != corev1.PodFailed {
				f.Errorf("the pod is %s", pod.Status.Phase)
			}
		},
		"the node is marked out of service": func(f *fixture.Fixture, _ *v1alpha1.Target, node *corev1.Node, pod *corev1.Pod) {
			f.Delete(f.Source, pod)
			f.Edit(f.Source, node, func() {
				node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeOutOfService, Effect: corev1.TaintEffectNoExecute})
			})
			f.AwaitGone(f.Source, pod)
		},
		"the namespace is deleted": func(f *fixture.Fixture, _ *v1alpha1.Target, node *corev1.Node, _ *corev1.Pod) {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}
			f.Delete(f.Source, namespace)
			f.AwaitGone(f.Source, namespace)
			f.AwaitGone(f.Source, node)
		},
	}
	// The group returns when its parallel tests have, so the flag lasts until then.
	t.Run("when", func(t *testing.T) {
		for name, way := range ways {
			t.Run(name, func(t *testing.T) {
				f := fixture.Parallel(t)
				target, secret := joinNamespace(f, two)
				pod := f.Submit("pod", fixture.OnlyInNamed(target.Name), patient)
				f.AwaitPhase(pod, corev1.PodRunning)
				f.Edit(f.Source, secret, func() { secret.Data = kubeconfigAs(f, two, "stranger", nil) })
				node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName}}
				awaitTaint(f, node, v1alpha1.UnreachableTaintKey, true)

				way(f, target, node, pod)
				// What was given up is left to that cluster's operator.
				f.Must(two.Client.DeleteAllOf(f.Ctx, &v1alpha1.PodChaperon{}, client.InNamespace(f.Namespace)))
			})
		}
	})
}

func TestDeletingATargetDrainsIt(t *testing.T) {
	f := fixture.Parallel(t)
	target, _ := joinNamespace(f, three)
	mineFirst := fixture.Annotated(v1alpha1.TargetConstraintsAnnotation, `{"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
		{"weight": 100, "preference": {"matchExpressions": [{"key": "outrigger.dev/target", "operator": "In", "values": ["mine"]}]}}]}}}`)
	web := deployment(f, "web", 2, mineFirst)
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: f.Meta("web"), Spec: policyv1.PodDisruptionBudgetSpec{Selector: web.Spec.Selector, MinAvailable: new(intstr.FromInt32(2))}}
	f.Create(f.Source, web, budget)
	f.AwaitRollout(web)
	waiting := f.Submit("waiting", f.NeedsDevice(), mineFirst)
	f.AwaitMessage(waiting, "Waiting for mine")
	onNode := client.MatchingFields{"spec.nodeName": target.Status.NodeName}

	f.Delete(f.Source, target)
	f.AwaitReady(target, "Draining")
	f.AwaitMessage(waiting, "Waiting for target-")
	for _, pod := range f.Pods(f.Source, onNode) {
		if pod.DeletionTimestamp != nil {
			t.Errorf("%s was evicted against its budget", pod.Name)
		}
	}

	f.Edit(f.Source, budget, func() { budget.Spec.MinAvailable = new(intstr.FromInt32(1)) })
	f.AwaitGone(f.Source, target)
	f.AwaitRollout(web)
	for _, chaperon := range f.Chaperons(three) {
		if chaperon.Labels[v1alpha1.SourceNodeLabel] == target.Status.NodeName {
			t.Errorf("chaperon %s was left behind", chaperon.Name)
		}
	}
}

func TestDeletingANamespaceWithItsTargetLeavesNothing(t *testing.T) {
	f := fixture.Parallel(t)
	target, _ := joinNamespace(f, one)
	f.AwaitPhase(f.Submit("pod", fixture.OnlyInNamed(target.Name)), corev1.PodRunning)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}
	f.Delete(f.Source, namespace)
	f.AwaitGone(f.Source, namespace)
	f.Eventually("the target has nothing", f.NothingInTargets)
}

func TestSecretThatLeadsToAnotherClusterEndsNoPod(t *testing.T) {
	f := fixture.Parallel(t)
	target, secret := joinNamespace(f, one)
	f.CreateForNow(two, &v1alpha1.Source{ObjectMeta: f.Meta("source"), Spec: v1alpha1.SourceSpec{ServiceAccountName: "source"}})
	pod := f.Submit("pod", fixture.OnlyInNamed(target.Name))
	f.AwaitPhase(pod, corev1.PodRunning)
	delegate := f.Delegate(pod, one)
	pointAt := func(cluster *lab.Cluster) {
		f.Edit(f.Source, secret, func() { secret.Data = kubeconfigAs(f, cluster, "source", nil) })
	}

	pointAt(two)
	f.AwaitReady(target, "ClusterChanged")
	pointAt(one)
	f.AwaitReady(target, "Connected")
	stillRuns(f, pod, one, delegate)

	// With no pod left to lose, it may move.
	f.Clear()
	pointAt(two)
	f.Await(f.Source, target, "has moved", func() error {
		summary := &v1alpha1.ClusterSummary{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterSummaryName}}
		f.Must(f.Reload(two, summary))
		return fixture.Want(target.Status.ClusterID == summary.Status.ClusterID, "it has %+v", target.Status)
	})
}

func TestTargetThatIsDeletedDuringAShortOutageIsSwept(t *testing.T) {
	f := fixture.Alone(t)
	target, _ := joinNamespace(f, three)
	pod := f.Submit("pod", fixture.OnlyInNamed(target.Name))
	f.AwaitPhase(pod, corev1.PodRunning)
	delegate := f.Delegate(pod, three)

	restart := f.Kill(three, lab.APIServer)
	f.AwaitReady(target, "Unreachable")
	f.Delete(f.Source, pod, client.GracePeriodSeconds(0))
	f.Delete(f.Source, target)
	f.AwaitReady(target, "Draining")
	restart()
	f.AwaitGone(three, delegate)
	f.AwaitGone(f.Source, target)
}
