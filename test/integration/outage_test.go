package integration

import (
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/util/taints"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestShortFaultsEndNoPod(t *testing.T) {
	f := fixture.Alone(t)
	// A fault is short if it ends within this, however long a busy machine takes to end it.
	withProxyFlags(f, "--silence-timeout=10m")
	pod := f.Submit("pod", fixture.OnlyIn(one), impatient)
	delegate := f.AwaitRunningIn(pod, one)

	for _, fault := range []func() (end func()){
		func() func() { return f.Cut(one) },
		func() func() { return f.Kill(one, lab.APIServer) },
	} {
		end := fault()
		f.AwaitReady(f.ClusterTarget(one), "Unreachable")
		end()
		f.AwaitFleet()
		stillRuns(f, pod, one, delegate)
	}

	f.Kill(f.Source, lab.APIServer)()
	f.AwaitFleet()
	stillRuns(f, pod, one, delegate)
}

func TestLongOutageOfOutriggerEndsNoPod(t *testing.T) {
	f := fixture.Alone(t)
	withProxyFlags(f, "--silence-timeout=1s")
	pod := f.Submit("pod", fixture.OnlyIn(one), impatient)
	unwatched := f.Submit("unwatched", fixture.OnlyIn(two), impatient)
	forced := f.Submit("forced", fixture.OnlyIn(one))
	delegate, unwatchedDelegate, forcedDelegate := f.AwaitRunningIn(pod, one), f.AwaitRunningIn(unwatched, two), f.AwaitRunningIn(forced, one)
	abandoned := f.Submit("abandoned", fixture.OnlyIn(two))
	f.AwaitRunningIn(abandoned, two)
	// Kubernetes evicts this one when it would have evicted the first.
	canary := f.Submit("canary", fixture.NotElected, impatient, func(pod *corev1.Pod) { pod.Spec.NodeName = fixture.NodeOf(one) })

	restartProxy, restartAgent := f.Kill(f.Source, lab.Proxy), f.Kill(two, lab.Agent)
	f.Delete(f.Source, forced, client.GracePeriodSeconds(0))
	f.Delete(f.Source, f.VirtualNode(two))
	awaitTerminating(f, canary)

	restartProxy()
	f.AwaitGone(one, forcedDelegate)
	stillRuns(f, pod, one, delegate)

	// A target whose agent is down is not silent.
	f.AwaitReady(f.ClusterTarget(two), "AgentDown")
	stillRuns(f, unwatched, two, unwatchedDelegate)
	// But it cannot confirm a pod's end, so it can be declared out of service.
	f.Delete(f.Source, abandoned)
	node := f.VirtualNode(two)
	outOfService := corev1.Taint{Key: corev1.TaintNodeOutOfService, Effect: corev1.TaintEffectNoSchedule}
	f.Edit(f.Source, node, func() { node.Spec.Taints = append(node.Spec.Taints, outOfService) })
	f.AwaitGone(f.Source, abandoned)
	f.AwaitRunningIn(f.Submit(abandoned.Name, fixture.OnlyIn(three)), three)
	f.Edit(f.Source, node, func() { node.Spec.Taints, _ = taints.DeleteTaint(node.Spec.Taints, &outOfService) })
	restartAgent()
	// Kubernetes has written to the node meanwhile, which must not keep it from being current.
	restartAPIServer := f.Kill(one, lab.APIServer)
	f.AwaitReady(f.ClusterTarget(one), "Unreachable")
	restartAPIServer()
	f.AwaitReady(f.ClusterTarget(one), "Connected")
	// The taint gave up all its pods, and their delegates are stopped now.
	f.AwaitPhase(unwatched, corev1.PodFailed)
	f.AwaitGone(two, unwatchedDelegate)
}

// leaderOf returns the replica that holds a component's lease, as the lab names it.
func leaderOf(f *fixture.Fixture, cluster *lab.Cluster, component string) string {
	f.Helper()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: "outrigger-" + component}}
	f.Must(f.Reload(cluster, lease))
	return strings.TrimPrefix(*lease.Spec.HolderIdentity, "outrigger-")
}

func TestStandbysTakeOver(t *testing.T) {
	f := fixture.Alone(t)
	before := f.Submit("before", fixture.OnlyIn(one))
	delegate := f.AwaitRunningIn(before, one)
	proxy, agent := leaderOf(f, f.Source, lab.Proxy), leaderOf(f, one, lab.Agent)
	f.Kill(f.Source, proxy)
	f.Kill(one, agent)

	// The standby admits the pod while it waits for the lease.
	after := f.Pod("after", fixture.OnlyIn(one))
	f.Eventually("the webhook serves", func() error { return f.Source.Client.Create(f.Ctx, after) })
	if leader := leaderOf(f, f.Source, lab.Proxy); leader != proxy {
		t.Errorf("the webhook served only once %s led", leader)
	}
	f.AwaitRunningIn(after, one)
	stillRuns(f, before, one, delegate)
}

func TestRestoredSourceTakesUpABindingThatItForgot(t *testing.T) {
	f := fixture.Alone(t)
	pod := f.Submit("pod", f.NeedsDevice(), preferringOf(one, two))
	f.AwaitMessage(pod, "Waiting for "+one.Name)
	restart := f.Kill(f.Source, lab.Proxy)
	f.AddNode(one, f.DeviceShape(1))
	bound := awaitChaperon(f, one, inPhase(v1alpha1.ChaperonBound))

	// The pod as a backup from before its claim would have it.
	f.Must(f.Reload(f.Source, pod))
	podstatus.Remove(&pod.Status, protocol.ClaimCondition)
	f.Must(f.Source.Client.Status().Update(f.Ctx, pod))
	restart()
	if delegate := f.AwaitRunningIn(pod, one); delegate.UID != bound.Status.PodUID {
		t.Error("the pod ran a second time")
	}
}

func TestReinstalledSourceSweepsOnlyItsOwn(t *testing.T) {
	f := fixture.Alone(t)
	ours := f.Submit("ours", fixture.OnlyIn(one))
	delegate := f.AwaitRunningIn(ours, one)

	// Both have a proxy pod that this source does not, and the same virtual node.
	orphan := func(name, sourceID string) *v1alpha1.PodChaperon {
		chaperon := f.Chaperons(one)[0].DeepCopy()
		chaperon.ObjectMeta, chaperon.Spec.Release = f.Meta(name), ""
		chaperon.Labels = map[string]string{v1alpha1.SourceIDLabel: sourceID, v1alpha1.SourceNodeLabel: fixture.NodeOf(one)}
		chaperon.Spec.Source.PodName, chaperon.Spec.Source.PodUID = name, "gone"
		return chaperon
	}
	foreign, own := orphan("foreign", "another-source"), orphan("own", delegate.Labels[v1alpha1.SourceIDLabel])
	restart := f.Kill(f.Source, lab.Proxy)
	f.CreateForNow(one, foreign)
	f.Create(one, own)
	restart()
	f.Reinstall(lab.Values{"clusterName": "renamed"})

	f.AwaitGone(one, own)
	stillRuns(f, ours, one, delegate)
	if f.Must(f.Reload(one, foreign)); foreign.Spec.Withdraw || foreign.Spec.Stop != nil {
		t.Errorf("another source's chaperon was swept: %+v", foreign.Spec)
	}
	f.Delete(one, foreign)
}

func TestDrainThatBeganInAnOutageGetsItsWholeTime(t *testing.T) {
	f := fixture.Alone(t)
	const drainTimeout = 6 * time.Second
	withProxyFlags(f, "--drain-timeout="+drainTimeout.String())
	target, _ := joinNamespace(f, one)
	pod := f.Submit("pod", fixture.OnlyInNamed(target.Name))
	f.AwaitPhase(pod, corev1.PodRunning)

	restart := f.Kill(f.Source, lab.Proxy)
	f.Delete(f.Source, target)
	f.Await(f.Source, target, "is past its drain timeout", func() error {
		return fixture.Want(time.Since(target.DeletionTimestamp.Time) > drainTimeout, "not yet")
	})
	restart()
	f.AwaitGone(f.Source, target)
	if f.Reload(f.Source, pod) == nil && pod.DeletionTimestamp == nil {
		t.Errorf("the pod was written off, not evicted: %+v", pod.Status)
	}
	f.Eventually("the target has nothing", f.NothingInTargets)
}
