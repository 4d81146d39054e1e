package placement

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
)

func gated(pod *corev1.Pod) {
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/broker"}}
}

// hint does what the comment in examples/hint.yaml says.
func hint(f *fixture.Fixture, pod *corev1.Pod, node string) *corev1.Pod {
	f.Helper()
	f.Kubectl("patch", "pod", pod.Name, "--subresource", "status", "--type", "merge", "--patch", fmt.Sprintf(`{"status": {"nominatedNodeName": %q}}`, node))
	f.Kubectl("patch", "pod", pod.Name, "--type", "merge", "--patch", `{"spec": {"schedulingGates": null}}`)
	return pod
}

func TestHintIsTriedFirst(t *testing.T) {
	f := setUp(t)
	for _, target := range f.Targets {
		f.Kubectl("apply", "-f", fixture.Example("hint.yaml"))
		pod := hint(f, f.Pod("hinted"), fixture.NodeOf(target))
		f.AwaitRunningIn(pod, target)
		if pod.Status.NominatedNodeName != "" {
			t.Errorf("the bound pod is nominated for %s", pod.Status.NominatedNodeName)
		}
		f.Clear()
	}
	if target, _ := f.AwaitCandidate(hint(f, f.Submit("large", gated, f.NeedsDevice()), fixture.NodeOf(three))); target != three {
		t.Errorf("with room nowhere, the pod waits in %s", target.Name)
	}
}

func TestHintThatDoesNotFitIsPassedOver(t *testing.T) {
	f := setUp(t)
	f.AddDevices(two, 1)
	f.AwaitRunningIn(hint(f, f.Submit("no-room", gated, f.NeedsDevice()), fixture.NodeOf(one)), two)
	f.AwaitRunningIn(hint(f, f.Submit("constrained", gated, fixture.OnlyIn(three)), fixture.NodeOf(one)), three)
	f.AwaitPhase(hint(f, f.Submit("nowhere", gated), "no-such-node"), corev1.PodRunning)
	enact(f, "order", v1alpha1.StrategyPrefer, tier(three, ""), tier(one, ""))
	f.AwaitRunningIn(hint(f, f.Submit("under-a-policy", gated), fixture.NodeOf(one)), three)
}

func TestHintAtANodeThatIsYetToCome(t *testing.T) {
	f := setUp(t)
	late := &v1alpha1.ClusterTarget{Spec: v1alpha1.TargetSpec{Self: true}}
	late.Name = "late"
	// While the policy is closed the pod is nominated nowhere. Once open, it prefers the first target.
	closed := enact(f, "closed", v1alpha1.StrategyRequired, v1alpha1.Tier{Name: "all", MaxPods: new(int32(0))})
	f.Edit(f.Source, closed, func() {
		closed.Spec.PodSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "probe", Operator: metav1.LabelSelectorOpDoesNotExist}}
	})
	pod := hint(f, f.Submit("pod", gated, fixture.Annotated(v1alpha1.TargetConstraintsAnnotation, `affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
  {weight: 100, preference: {matchExpressions: [{key: outrigger.dev/target, operator: In, values: [target-1]}]}}]}}`)), "outrigger-late")
	f.AwaitMessage(pod, "Waiting behind a cap")
	if pod.Status.NominatedNodeName != "outrigger-late" {
		t.Errorf("the hint became %q", pod.Status.NominatedNodeName)
	}
	f.CreateForNow(f.Source, late)
	f.AwaitPhase(f.Submit("probe", fixture.Labelled("probe", ""), fixture.OnlyInNamed(late.Name)), corev1.PodRunning)
	f.Delete(f.Source, closed)
	if f.AwaitPhase(pod, corev1.PodRunning); pod.Spec.NodeName != "outrigger-late" {
		t.Errorf("the pod runs on %s", pod.Spec.NodeName)
	}
	f.Clear()
}

func TestNominationIsClearedWithTheOffer(t *testing.T) {
	f := setUp(t)
	policy := enact(f, "only", v1alpha1.StrategyRequired, tier(one, ""))
	pod := f.Submit("pod", f.NeedsDevice())
	f.AwaitCandidate(pod)
	f.Edit(f.Source, policy, func() { policy.Spec.Tiers[0].MaxPods = new(int32(0)) })
	f.AwaitMessage(pod, "Waiting behind a cap", "maxPods, 0")
	if pod.Status.NominatedNodeName != "" {
		t.Errorf("the pod has no offer, but is nominated for %s", pod.Status.NominatedNodeName)
	}
}
