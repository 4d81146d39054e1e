package e2e

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// runLocalPod buys one node for an ordinary pod. Karpenter plans for all pending
// pods at once, so it has by then passed over any that were there before.
func runLocalPod(f *fixture.Fixture, cluster *lab.Cluster) {
	f.Helper()
	pod := f.Pod("local", f.NeedsDevice(), fixture.NotElected)
	f.Create(cluster, pod)
	f.Await(cluster, pod, "runs", func() error {
		return fixture.Want(pod.Status.Phase == corev1.PodRunning, "it is %s: %s", pod.Status.Phase, fixture.Message(pod))
	})
}

func TestHeldPodBuysNoNode(t *testing.T) {
	f := fixture.New(t, shared)
	claims := runKarpenter(f, one, plenty)

	template, err := json.Marshal(corev1.PodTemplateSpec{Spec: f.Pod("train", f.NeedsDevice()).Spec})
	f.Must(err)
	// The test is the source here: a real one releases a pod within milliseconds.
	chaperon := &v1alpha1.PodChaperon{ObjectMeta: f.Meta("held"), Spec: v1alpha1.PodChaperonSpec{
		Source:   v1alpha1.SourcePod{ClusterName: "test", PodName: "train", PodUID: "train"},
		Template: runtime.RawExtension{Raw: template},
		WhenFull: v1alpha1.WhenFullWait,
	}}
	awaitPhase := func(phase v1alpha1.ChaperonPhase) {
		t.Helper()
		f.Await(one, chaperon, "is "+string(phase), func() error {
			return fixture.Want(chaperon.Status.Phase == phase, "it is %q", chaperon.Status.Phase)
		})
	}
	f.CreateForNow(one, chaperon)
	awaitPhase(v1alpha1.ChaperonHeld)
	runLocalPod(f, one)
	claims.wantEver(1)

	f.Edit(one, chaperon, func() { chaperon.Spec.Release = chaperon.Status.PodUID })
	awaitPhase(v1alpha1.ChaperonBound)
	claims.wantEver(2)
}

func TestProxyPodBuysNoNodeInTheSource(t *testing.T) {
	f := fixture.New(t, shared)
	claims := runKarpenter(f, f.Source, plenty)
	events := record[*corev1.Event](f, f.Source, &corev1.EventList{}, client.InNamespace(f.Namespace))

	// Karpenter ignores a pod that is nominated to a node. With no target to wait
	// for, this one is not, and so it gets a verdict.
	// Karpenter names only one reason, chosen at random, so the constraint that rules
	// out every target is one that its own nodes would meet.
	pod := f.Submit("train", f.NeedsDevice(), fixture.Annotated(v1alpha1.TargetConstraintsAnnotation,
		"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: "+v1alpha1.TargetLabel+", operator: DoesNotExist}]}]}}}"))
	verdict := events.await("Karpenter has judged the proxy pod", func(event *corev1.Event) bool {
		return event.InvolvedObject.UID == pod.UID && event.Source.Component == "karpenter"
	})
	// The virtual-node selector alone must be enough, without the pod's own constraint.
	f.Must(fixture.Contains(verdict.Message, "Failed to schedule pod", v1alpha1.VirtualNodeLabel))

	runLocalPod(f, f.Source)
	claims.wantEver(1)
}
