package upgrade

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// Each scene sets something going under the release, and returns what shows, after the upgrade,
// that it carries on.
var scenes = []func(*fixture.Fixture) (carryOn func()){
	podWithCopies, waitingCandidate, runningGang, cappedPolicy, tiedClaim, lostVolume, loadBalancers, changedDefaults, systemNamespace, protectedPod,
}

func podWithCopies(f *fixture.Fixture) func() {
	target := f.Targets[0]
	settings := &corev1.ConfigMap{ObjectMeta: f.Meta("settings"), Data: map[string]string{"key": "before"}}
	f.Create(f.Source, settings, &corev1.Secret{ObjectMeta: f.Meta("login")}, &corev1.ServiceAccount{ObjectMeta: f.Meta("trainer")})
	pod := f.Submit("with-copies", fixture.OnlyIn(target), f.Spec("{serviceAccountName: trainer, volumes: [{name: config, configMap: {name: settings}}]}"))
	delegate := f.AwaitRunningIn(pod, target)
	return func() {
		f.Edit(f.Source, settings, func() { settings.Data["key"] = "after" })
		f.Await(target, settings, "is current", func() error { return fixture.Contains(settings.Data["key"], "after") })
		f.Edit(f.Source, pod, func() { fixture.Labelled("upgraded", "true")(pod) })
		f.Await(target, delegate, "has the new label", func() error { return fixture.Contains(delegate.Labels["upgraded"], "true") })
		f.Delete(f.Source, pod)
		f.AwaitGone(target, delegate)
		f.AwaitGone(target, settings)
	}
}

func waitingCandidate(f *fixture.Fixture) func() {
	pod := f.Submit("waits", f.NeedsDevice())
	target, candidate := f.AwaitCandidate(pod)
	return func() {
		f.AddNode(target, f.DeviceShape(1))
		if f.AwaitRunningIn(pod, target).UID != candidate.UID {
			f.Error("the pod lost its candidate, and with it its place in the autoscaler's queue")
		}
	}
}

func runningGang(f *fixture.Fixture) func() {
	target := f.Targets[1]
	f.Apply(f.Source, "{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: workers}, spec: {minMember: 2}}")
	member := fixture.Labelled(podgroup.Label, "workers")
	first, second := f.Submit("worker-0", member, fixture.OnlyIn(target)), f.Submit("worker-1", member, fixture.OnlyIn(target))
	f.AwaitRunningIn(first, target)
	f.AwaitRunningIn(second, target)
	return func() {
		f.Delete(f.Source, second)
		f.AwaitGone(f.Source, second)
		f.AwaitRunningIn(f.Submit("worker-2", member), target)
	}
}

func cappedPolicy(f *fixture.Fixture) func() {
	target := f.Targets[0]
	policy := &v1alpha1.PlacementPolicy{ObjectMeta: f.Meta("capped")}
	f.Apply(f.Source, `{apiVersion: outrigger.dev/v1alpha1, kind: PlacementPolicy, metadata: {name: capped}, spec: {
  podSelector: {matchLabels: {app: capped}}, strategy: Required,
  tiers: [{name: own, maxPods: 1, targetSelector: {matchLabels: {outrigger.dev/target: `+target.Name+`}}}]}}`)
	f.Await(f.Source, policy, "is in force", func() error { return fixture.Want(len(policy.Status.Conditions) > 0, "it has no status") })
	within := f.Submit("within", fixture.Labelled("app", "capped"))
	f.AwaitRunningIn(within, target)
	beyond := f.Submit("beyond", fixture.Labelled("app", "capped"))
	f.AwaitMessage(beyond, "No target can take the pod", "tier own")
	return func() {
		f.Delete(f.Source, within)
		f.AwaitRunningIn(beyond, target)
	}
}

// runOnVolume runs a pod on a new claim of its name, and returns the claim and its copy too.
func runOnVolume(f *fixture.Fixture, name string, target *lab.Cluster) (pod *corev1.Pod, claim, copied *corev1.PersistentVolumeClaim) {
	f.AddVolume(target, name)
	claim, copied = f.Claim(name, name), f.Claim(name, name)
	f.Create(f.Source, claim)
	pod = f.Submit(name, fixture.Mounts(name), fixture.OnlyIn(target))
	f.AwaitRunningIn(pod, target)
	f.AwaitBound(target, copied)
	return pod, claim, copied
}

func tiedClaim(f *fixture.Fixture) func() {
	target := f.Targets[1]
	pod, claim, copied := runOnVolume(f, "data", target)
	return func() {
		f.AwaitBound(f.Source, claim)
		f.Delete(f.Source, pod)
		next := f.Submit("data-again", fixture.Mounts("data"))
		f.AwaitRunningIn(next, target)

		// The release promised never to delete a volume.
		f.Delete(f.Source, next)
		f.Delete(f.Source, claim)
		f.AwaitGone(f.Source, claim)
		uid := copied.UID
		if f.Must(f.Reload(target, copied)); copied.UID != uid || copied.DeletionTimestamp != nil {
			f.Error("the copy of a claim that the release tied was deleted")
		}
	}
}

func lostVolume(f *fixture.Fixture) func() {
	target := f.Targets[1]
	pod, _, copied := runOnVolume(f, "lost", target)
	f.Delete(f.Source, pod)
	f.Delete(target, copied)
	f.AwaitGone(target, copied)
	f.AwaitGone(f.Source, pod)
	f.Eventually("the pod has left the target", func() error { return fixture.Want(len(f.Copies(pod, target)) == 0, "not yet") })
	return func() {
		f.AwaitMessage(f.Submit("lost-again", fixture.Mounts("lost")), "the data of claim lost is gone")
	}
}

func loadBalancers(f *fixture.Fixture) func() {
	target := f.Targets[0]
	public, private := &corev1.Service{ObjectMeta: f.Meta("public")}, &corev1.Service{ObjectMeta: f.Meta("private")}
	for _, service := range []*corev1.Service{public, private} {
		f.Apply(f.Source, "{apiVersion: v1, kind: Service, metadata: {name: "+service.Name+"}, spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}}")
	}
	f.AwaitRunningIn(f.Submit("web", fixture.Labelled("app", "web"), fixture.OnlyIn(target)), target)
	f.Await(target, private, "is copied", func() error { return nil })
	f.Await(target, public, "is copied", func() error { return nil })
	port := public.Spec.Ports[0].NodePort
	return func() {
		f.Await(target, private, "has no load balancer", func() error { return fixture.Contains(string(private.Spec.Type), "ClusterIP") })
		f.Await(target, public, "leads only to delegates", func() error { return fixture.Contains(fmt.Sprint(public.Spec.Selector), v1alpha1.SourceIDLabel) })
		// A node port is given up with the load balancer, however briefly.
		if public.Spec.Type != corev1.ServiceTypeLoadBalancer || public.Spec.Ports[0].NodePort != port {
			f.Errorf("the published copy lost its load balancer: %+v", public.Spec)
		}
	}
}

func changedDefaults(f *fixture.Fixture) func() {
	target := f.Targets[0]
	for _, cluster := range []*lab.Cluster{f.Source, target} {
		f.Create(cluster, &corev1.ConfigMap{ObjectMeta: f.Meta("regional"), Data: map[string]string{"region": cluster.Region}})
	}
	regional := f.Spec("volumes: [{name: config, configMap: {name: regional}}]")
	f.AwaitRunningIn(f.Submit("in-a-region", regional, fixture.OnlyIn(target)), target)
	reluctant := f.Submit("reluctant", fixture.Annotated(v1alpha1.ElectAnnotation, "false"), fixture.OnlyIn(target))
	delegate := f.AwaitRunningIn(reluctant, target)
	return func() {
		f.AwaitRunningIn(f.Submit("in-a-region-again", regional, fixture.OnlyIn(target)), target)
		f.Delete(f.Source, reluctant)
		f.AwaitGone(target, delegate)
	}
}

func systemNamespace(f *fixture.Fixture) func() {
	target, system := f.Targets[0], *f
	system.Namespace = metav1.NamespaceSystem
	f.Run("kubectl", "label", "namespace", system.Namespace, v1alpha1.EnabledLabel+"=true")
	pod := system.Pod("system", fixture.OnlyIn(target))
	f.Eventually("the webhook sees the label", func() error {
		trial := pod.DeepCopy()
		return cmp.Or(f.Source.Client.Create(f.Ctx, trial, client.DryRunAll), fixture.Want(election.Elected(trial), "the pod is not elected"))
	})
	f.Create(f.Source, pod)
	delegate := system.AwaitRunningIn(pod, target)
	return func() {
		open := f.Run("kubectl", "get", "namespaces", "--context", target.Name, "--selector", v1alpha1.EnabledLabel, "--output", "name")
		if !strings.Contains(open, f.Namespace) || strings.Contains(open, "/kube-") || strings.Contains(open, "/default") {
			f.Errorf("the upgrade opened:\n%s", open)
		}
		later := system.Submit("system-again", fixture.OnlyIn(target))
		system.AwaitMessage(later, "namespace kube-system is not open")
		f.Delete(f.Source, later)
		f.Delete(f.Source, pod)
		f.AwaitGone(target, delegate)
		f.AwaitGone(f.Source, pod)
	}
}

// protectedPod has a NetworkPolicy that would cut it off, and a budget.
func protectedPod(f *fixture.Fixture) func() {
	target, app := f.Targets[0], fixture.Labelled("app", "protected")
	f.Apply(f.Source, `
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {matchLabels: {app: protected}}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: kept}, spec: {minAvailable: 2, selector: {matchLabels: {app: protected}}}}`)
	pod := f.Submit("protected", app, fixture.OnlyIn(target))
	old := f.AwaitRunningIn(pod, target)
	return func() {
		f.AwaitEvent(pod, "NotAppliedInTarget", "NetworkPolicy closed", "until you replace it")
		delegate := f.AwaitRunningIn(f.Submit("protected-again", app, fixture.OnlyIn(target)), target)
		var policies networkingv1.NetworkPolicyList
		f.Must(target.Client.List(f.Ctx, &policies, client.InNamespace(f.Namespace)))
		f.Await(target, old, "is under the budget", func() error { return fixture.Want(old.Labels[v1alpha1.BudgetLabel] != "", "not yet") })
		if len(policies.Items) != 1 || !copies.Chooses(&policies.Items[0].Spec.PodSelector, delegate.Labels) || copies.Chooses(&policies.Items[0].Spec.PodSelector, old.Labels) {
			f.Errorf("one policy must select the new pod, and not the old: %v", policies.Items)
		}
		if err := fixture.Evict(f.Ctx, target, old); !apierrors.IsTooManyRequests(err) {
			f.Errorf("the old pod's eviction ended with %v, want 429", err)
		}
	}
}
