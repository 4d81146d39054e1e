package serving

import (
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/chaos/history"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func policy(f *fixture.Fixture, cluster *lab.Cluster, name, spec string) *networkingv1.NetworkPolicy {
	f.Helper()
	f.Apply(cluster, `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: `+name+`}, spec: `+spec+`}`)
	return &networkingv1.NetworkPolicy{ObjectMeta: f.Meta(name)}
}

const clientsOnly = `{podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {app: client}}}], ports: [{port: 80}]}]}`

// copiesFor returns the copied policies that select a pod of a target.
func copiesFor(f *fixture.Fixture, target *lab.Cluster, pod *corev1.Pod, options ...client.ListOption) []networkingv1.NetworkPolicy {
	f.Helper()
	var list networkingv1.NetworkPolicyList
	f.Must(target.Client.List(f.Ctx, &list, append(options, client.InNamespace(f.Namespace))...))
	return slices.DeleteFunc(list.Items, func(p networkingv1.NetworkPolicy) bool {
		return !copies.Is(&p) || !copies.Chooses(&p.Spec.PodSelector, pod.Labels)
	})
}

// awaitRules waits until the copies isolate a delegate, and allow it so many ingress rules.
func awaitRules(f *fixture.Fixture, delegate *corev1.Pod, want int) {
	f.Helper()
	f.Eventually("the copies are current", func() error {
		found, rules := copiesFor(f, one, delegate), 0
		for _, p := range found {
			rules += len(p.Spec.Ingress)
		}
		return fixture.Want(len(found) > 0 && rules == want, "%d select %s, with %d rules, want %d", len(found), delegate.Name, rules, want)
	})
}

func TestNetworkPolicyIsInPlaceBeforeThePodStarts(t *testing.T) {
	f := fixture.Parallel(t)
	original := policy(f, f.Source, "clients", clientsOnly)
	events := f.Record()
	pod := runWeb(f, "web", one)
	delegate := f.Delegate(pod, one)

	all := events()
	made := all[slices.IndexFunc(all, func(e history.Event) bool { return e.Name == delegate.Name && e.Kind == history.Copy })]
	found := copiesFor(f, one, delegate, &client.ListOptions{Raw: &metav1.ListOptions{
		ResourceVersion: strconv.FormatInt(made.Revision, 10), ResourceVersionMatch: metav1.ResourceVersionMatchExact,
	}})
	if len(found) != 1 {
		t.Fatalf("when the delegate was made, %d policies selected it", len(found))
	}
	theirs := f.Pod("theirs", fixture.NotElected, fixture.Labelled("app", "client"))
	f.Create(one, theirs)
	caller := f.Delegate(runWeb(f, "client", one, fixture.Labelled("app", "client")), one)
	peers := found[0].Spec.Ingress[0].From[0].PodSelector
	if !copies.Chooses(peers, caller.Labels) || copies.Chooses(peers, theirs.Labels) || len(copiesFor(f, one, theirs)) > 0 {
		t.Errorf("the copy must be about this source's delegates alone: %v", found[0].Spec)
	}
	f.AwaitEvent(original, "PeersShutOut", "add an ipBlock")

	policy(f, f.Source, "clients", `{podSelector: {}}`)
	awaitRules(f, delegate, 0)
	f.Clear()
	awaitOutput(f, one, "", "get", "networkpolicies", "--output", "name")
}

func TestNetworkPolicyStaysUntilItsLastDelegateHasStopped(t *testing.T) {
	f := fixture.Alone(t)
	policy(f, f.Source, "clients", clientsOnly)
	service(f, "web", "", "")
	pod := runWeb(f, "web", one)
	delegate := f.Delegate(pod, one)
	restart := f.Kill(one, lab.Agent) // So the delegate runs on.
	f.Must(f.Source.Client.Delete(f.Ctx, pod, client.GracePeriodSeconds(0)))
	awaitOutput(f, one, "", "get", "services", "--output", "name") // The pass that removed this has been over the policies.
	if len(copiesFor(f, one, delegate)) == 0 {
		t.Error("the delegate runs with no policy")
	}
	restart()
	awaitOutput(f, one, "", "get", "networkpolicies", "--output", "name")
}

func TestLabelOfAPodPatchWidensNoPolicy(t *testing.T) {
	f := fixture.Alone(t)
	f.EditTarget(one, func(target *v1alpha1.ClusterTarget) {
		target.Spec.PodPatch = &v1alpha1.PodPatch{Labels: map[string]string{"role": "frontend"}}
	})
	policy(f, f.Source, "frontends", `{podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {role: frontend}}}]}]}`)
	awaitRules(f, f.Delegate(runWeb(f, "web", one), one), 0)
	policy(f, f.Source, "open", `{podSelector: {matchLabels: {role: frontend}}, ingress: [{}]}`)
	f.AwaitMessage(f.Submit("later", fixture.OnlyIn(one)), "NetworkPolicy open would apply there")
}

func TestCopyYieldsToATargetsOwnPolicy(t *testing.T) {
	f := fixture.Parallel(t)
	original := policy(f, f.Source, "clients", clientsOnly)
	pod := runWeb(f, "web", one)
	web, other := f.Delegate(pod, one), f.Delegate(runWeb(f, "other", one, fixture.Labelled("app", "other")), one)

	// It has the original's name, as with one manifest for all clusters.
	own := policy(f, one, "clients", `{podSelector: {matchLabels: {app: web}}, policyTypes: [Ingress]}`)
	awaitRules(f, web, 0)
	awaitRules(f, other, 1)
	f.AwaitEvent(original, "OwnPolicyInTarget", "allows no ingress there", "own NetworkPolicy clients")
	f.AwaitEvent(pod, "OwnPolicyInTarget")

	f.Delete(one, own)
	awaitRules(f, web, 1)
	awaitRules(f, other, 1)
}

func TestPodPassesOverATargetWhoseOwnPolicyLetsInMore(t *testing.T) {
	f := fixture.Parallel(t)
	policy(f, f.Source, "clients", clientsOnly)
	policy(f, one, "open", `{podSelector: {}, ingress: [{}]}`)
	policy(f, two, "clients", clientsOnly)
	f.AwaitMessage(f.Submit("only", fixture.OnlyIn(one)), "its own NetworkPolicy open allows the pod more ingress")
	f.AwaitRunningIn(f.Submit("any"), two)
}

func TestWaitingPodLeavesATargetThatOpensItsPolicy(t *testing.T) {
	f := fixture.Parallel(t)
	policy(f, f.Source, "clients", clientsOnly)
	pod := f.Submit("web", fixture.OnlyIn(one), f.NeedsDevice())
	_, candidate := f.AwaitCandidate(pod)
	policy(f, one, "open", `{podSelector: {}, ingress: [{}]}`)
	f.AwaitGone(one, candidate)
	f.AwaitMessage(pod, "its own NetworkPolicy open")
}

func TestSourceCannotSelectATargetsOwnPods(t *testing.T) {
	f := fixture.Parallel(t)
	policy(f, f.Source, "clients", clientsOnly)
	runWeb(f, "web", one)
	source := f.AsSource(one)
	var policies networkingv1.NetworkPolicyList
	f.Must(source.List(f.Ctx, &policies, client.InNamespace(f.Namespace)))
	policies.Items[0].Spec.PodSelector = metav1.LabelSelector{}
	if err := source.Update(f.Ctx, &policies.Items[0]); !apierrors.IsForbidden(err) || fixture.Contains(err.Error(), "may select only its own delegates") != nil {
		t.Errorf("widening the selector ended with %v", err)
	}
}
