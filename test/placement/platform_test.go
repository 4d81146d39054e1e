package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
)

// govern gives the fixture's namespace a ClusterPlacementPolicy.
func govern(f *fixture.Fixture, spec v1alpha1.ClusterPlacementPolicySpec) *v1alpha1.ClusterPlacementPolicy {
	f.Helper()
	spec.NamespaceSelector.MatchLabels = map[string]string{corev1.LabelMetadataName: f.Namespace}
	policy := &v1alpha1.ClusterPlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}, Spec: spec}
	f.CreateForNow(f.Source, policy)
	awaitUse(f, policy, "")
	return policy
}

func awaitUse(f *fixture.Fixture, policy *v1alpha1.ClusterPlacementPolicy, summary string) {
	f.Helper()
	f.Await(f.Source, policy, "shows its use", func() error {
		ready := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionReady)
		return fixture.Want(ready != nil && ready.ObservedGeneration == policy.Generation && strings.Contains(policy.Status.Summary, summary), "its status is %+v", policy.Status)
	})
}

func TestATenantsOwnTargetUnderThePlatformsPolicy(t *testing.T) {
	f := setUp(t)
	allowed := labels.Set{"capacity": "approved"}
	own := &v1alpha1.Target{ObjectMeta: f.Meta("own"), Spec: v1alpha1.TargetSpec{Self: true}}
	own.Labels = allowed
	f.Create(f.Source, own)
	f.Cleanup(func() { f.Clear(); f.Delete(f.Source, own); f.AwaitGone(f.Source, own) })
	f.AwaitReady(own, "Connected")
	policy := govern(f, v1alpha1.ClusterPlacementPolicySpec{
		Strategy: v1alpha1.StrategyRequired, Tiers: []v1alpha1.Tier{{Name: "approved", TargetSelector: &metav1.LabelSelector{MatchLabels: allowed}}},
		MaxResources: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")},
	})
	first := f.Submit("first", fixture.Needs(corev1.ResourceCPU, "1"))
	f.AwaitMessage(first, "does not admit a namespace's own Targets")

	t.Log("It is admitted. Each pod is then in this cluster twice, and counts once")
	f.Edit(f.Source, policy, func() { policy.Spec.AdmitNamespacedTargets = true })
	second := f.Submit("second", fixture.Needs(corev1.ResourceCPU, "1"))
	f.AwaitPhase(first, corev1.PodRunning)
	f.AwaitPhase(second, corev1.PodRunning)
	f.AwaitMessage(f.Submit("third", fixture.Needs(corev1.ResourceCPU, "1")), "Waiting behind a cap of ClusterPlacementPolicy "+policy.Name)
	awaitUse(f, policy, "cpu=2/2")
}

func TestAResizeWaitsForThePlatformsCap(t *testing.T) {
	f := fixture.Parallel(t)
	policy := govern(f, v1alpha1.ClusterPlacementPolicySpec{MaxResources: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}})
	pod, other := f.Submit("grows", fixture.Needs(corev1.ResourceCPU, "1"), fixture.OnlyIn(one)), f.Submit("other", fixture.Needs(corev1.ResourceCPU, "1"), fixture.OnlyIn(two))
	delegate := f.AwaitRunningIn(pod, one)
	f.AwaitRunningIn(other, two)
	f.Kubectl("patch", "pod", pod.Name, "--subresource", "resize", "--patch", `{"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "2"}}}]}}`)
	f.Await(f.Source, pod, "says why it is not resized", func() error {
		return fixture.Contains(ptr.Deref(podstatus.Condition(&pod.Status, corev1.PodResizePending), corev1.PodCondition{}).Message, "the cap of 2 cpu for the whole fleet")
	})
	cpus := func() int64 { return delegate.Spec.Containers[0].Resources.Requests.Cpu().Value() }
	if f.Must(f.Reload(one, delegate)); cpus() != 1 {
		t.Fatalf("its delegate has %d CPUs", cpus())
	}
	awaitUse(f, policy, "cpu=2/2")
	f.Delete(f.Source, other)
	f.Await(one, delegate, "is resized", func() error { return fixture.Want(cpus() == 2, "it has %d CPUs", cpus()) })
}

func TestLargeSelectorsAreRefused(t *testing.T) {
	f := fixture.Parallel(t)
	for want, expressions := range map[string][]metav1.LabelSelectorRequirement{
		"at most 64 items":    slices.Repeat([]metav1.LabelSelectorRequirement{{Key: "a", Operator: metav1.LabelSelectorOpExists}}, 20000),
		"at most 1024 values": {{Key: "a", Operator: metav1.LabelSelectorOpIn, Values: slices.Repeat([]string{"b"}, 1025)}},
	} {
		selector := metav1.LabelSelector{MatchExpressions: expressions}
		for _, spec := range []v1alpha1.PlacementPolicySpec{
			{PodSelector: selector, Tiers: []v1alpha1.Tier{{Name: "all"}}}, {Tiers: []v1alpha1.Tier{{Name: "some", TargetSelector: &selector}}},
		} {
			f.Must(fixture.Contains(fmt.Sprint(f.Source.Client.Create(f.Ctx, &v1alpha1.PlacementPolicy{ObjectMeta: f.Meta("large"), Spec: spec})), want))
		}
	}
}

func TestAMalformedNamespaceSelectorIsRefused(t *testing.T) {
	f := fixture.Parallel(t)
	for selector, want := range map[string]string{
		"matchExpressions: [{key: team, operator: In}]":                  "needs In or NotIn with values",
		"matchExpressions: [{key: team, operator: In, values: ['a b']}]": "values[0]",
		"matchExpressions: [{key: 'a b', operator: Exists}]":             "key",
		"matchLabels: {team: 'speech '}":                                 "matchLabels.team",
		"matchLabels: {'a b': speech}":                                   "each key must be that of a label",
	} {
		policy := &v1alpha1.ClusterPlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}
		f.Must(yaml.UnmarshalStrict([]byte(selector), &policy.Spec.NamespaceSelector))
		f.Must(fixture.Contains(fmt.Sprint(f.Source.Client.Create(f.Ctx, policy, client.DryRunAll)), "is invalid", want))
	}
}
