package operating

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func file(f *fixture.Fixture, content string) string {
	f.Helper()
	path := filepath.Join(f.TempDir(), "manifests.yaml")
	f.Must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func kubeconfigOf(f *fixture.Fixture, target *lab.Cluster) *corev1.Secret {
	f.Helper()
	ref := f.ClusterTarget(target).Spec.KubeconfigSecret
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
	f.Must(f.Reload(f.Source, secret))
	return secret
}

func awaitRevoked(f *fixture.Fixture, secret *corev1.Secret) {
	f.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["config"])
	f.Must(err)
	f.Eventually("the old token is refused", func() error {
		_, err := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(f.Namespace).List(f.Ctx, metav1.ListOptions{})
		return fixture.Contains(fmt.Sprint(err), "Unauthorized")
	})
}

func TestRotateUnjoinAndJoinThroughManifests(t *testing.T) {
	f := fixture.New(t, shared)
	pod := f.Submit("pod", fixture.OnlyIn(two))
	delegate, old := f.AwaitRunningIn(pod, two), kubeconfigOf(f, two)
	succeeds(f, command("join", two.Name, "--rotate"))
	awaitRevoked(f, old)
	f.AwaitRunningIn(f.Submit("later", fixture.OnlyIn(two)), two)
	if f.AwaitRunningIn(pod, two).UID != delegate.UID {
		t.Error("the pod was disturbed")
	}

	rotated := kubeconfigOf(f, two)
	fails(f, command("unjoin", two.Name, "--target-context", one.Name), "is not the cluster of context")
	succeeds(f, command("unjoin", two.Name, "--force", "--dry-run"), "forced, although", "its pods evicted: 2")
	succeeds(f, command("unjoin", two.Name, "--force"), "is drained and deleted", "the old token no longer works", "has no access")
	f.Eventually("the target is drained", f.NothingInTargets)
	f.AwaitGone(f.Source, rotated)
	awaitRevoked(f, rotated)
	succeeds(f, command("unjoin", two.Name), "there is no ClusterTarget")

	succeeds(f, command("join", two.Name, "--dry-run"), "Source: ClusterTarget "+two.Name+" would be created", "Target: ClusterSource ")
	for side, cluster := range map[string]*lab.Cluster{"source": f.Source, "target": two} {
		manifests := succeeds(f, command("join", two.Name, "--dry-run", "-o", "yaml", "--side", side, "--server", two.Link.URL()))
		if strings.Contains(manifests, "kind: Secret") {
			t.Error("the manifests have a Secret")
		}
		f.Must(fixture.Contains(f.Run("kubectl", "apply", "--context", cluster.Name, "-f", file(f, manifests)), "created"))
	}
	succeeds(f, command("join", two.Name), "a kubeconfig for "+two.Link.URL())
	succeeds(f, command("unjoin", two.Name, "--dry-run", "-o", "yaml"), "kind: ClusterTarget", "kind: ClusterSource")

	t.Log("A new address or token is tried before it replaces the one in the declared Secret")
	declared := kubeconfigOf(f, two)
	fails(f, command("join", two.Name, "--rotate", "--server", one.Link.URL(), "--timeout", "10s"), "going back to the kubeconfig that worked")
	f.AwaitFleet()
	succeeds(f, command("join", two.Name, "--rotate"))
	if now := kubeconfigOf(f, two); now.Name != declared.Name {
		t.Errorf("the Secret is %s, and git has %s", now.Name, declared.Name)
	}
	awaitRevoked(f, declared)
	f.AwaitFleet()
}

func TestUnjoinNamesWhatItWouldHarm(t *testing.T) {
	f := fixture.New(t, shared)
	template, selector := f.Template("web", fixture.OnlyIn(two))
	web := &appsv1.Deployment{ObjectMeta: f.Meta("web"), Spec: appsv1.DeploymentSpec{Template: template, Selector: selector}}
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: f.Meta("web"), Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector, MinAvailable: new(intstr.FromInt32(1))}}
	claim := f.Claim("data", f.Namespace)
	f.AddVolume(two, f.Namespace)
	f.Create(f.Source, web, budget, claim)
	bare := f.Submit("bare", fixture.OnlyIn(two), fixture.Mounts("data"))
	f.AwaitRunningIn(bare, two)
	f.AwaitRollout(web)
	f.Await(f.Source, budget, "counts the pod", func() error { return fixture.Want(budget.Status.CurrentHealthy == 1, "not yet") })

	fails(f, command("unjoin", two.Name), "/bare has no controller", "may not be evicted: The disruption budget web", "/data has its data there", "--force")
	if f.VirtualNode(two).Spec.Unschedulable || f.ClusterTarget(two).DeletionTimestamp != nil {
		t.Error("it changed the target")
	}

	for _, object := range []client.Object{bare, budget, claim} {
		f.Delete(f.Source, object)
		f.AwaitGone(f.Source, object)
	}
	succeeds(f, command("unjoin", two.Name), "is drained and deleted")
	f.Eventually("the target is drained", f.NothingInTargets)
	f.Must(f.Join(f.Ctx, two))
}

func TestUnjoinStopsThePodsThatTheProxyCannotReach(t *testing.T) {
	f := fixture.New(t, shared)
	f.Reinstall(lab.Values{"source": lab.Values{"extraArgs": []string{"--drain-timeout=2s"}}})
	f.AwaitRunningIn(f.Submit("pod", fixture.OnlyIn(two)), two)
	heal := f.Cut(two)
	succeeds(f, command("unjoin", two.Name, "--force"), "which the drain left")
	f.Eventually("the target is empty", f.NothingInTargets)
	heal()
	f.Must(f.Join(f.Ctx, two))
}

func TestMigrateAndRunAdmiraltysManifest(t *testing.T) {
	f := fixture.New(t, shared)
	for kind, plural := range map[string]string{"Target": "targets", "Source": "sources"} {
		f.Run("kubectl", "apply", "-f", file(f, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: `+plural+`.multicluster.admiralty.io}
spec:
  group: multicluster.admiralty.io
  scope: Namespaced
  names: {kind: `+kind+`, plural: `+plural+`}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`))
	}
	theirs := file(f, `
{apiVersion: multicluster.admiralty.io/v1alpha1, kind: Target, metadata: {name: west}, spec: {kubeconfigSecret: {name: west}}}
---
{apiVersion: multicluster.admiralty.io/v1alpha1, kind: Target, metadata: {name: empty}, spec: {}}`)
	f.Eventually("Admiralty's kind is served", func() error {
		_, err := f.Try("kubectl", "apply", "-n", f.Namespace, "-f", theirs)
		return err
	})

	fails(f, command("migrate", "-f", theirs, "--dry-run", "-o", "yaml"), "apiVersion: outrigger.dev/v1alpha1", "Target empty is not converted")
	fails(f, command("migrate", "--dry-run"), "/west would be created", `/west needs attention: secrets "west" not found`)
	f.Create(f.Source, &corev1.Secret{ObjectMeta: f.Meta("west"), Data: kubeconfigOf(f, two).Data})
	fails(f, command("migrate"), "/west created", "/empty is not converted")
	fails(f, command("migrate"), "/west exists already")
	target := &v1alpha1.Target{ObjectMeta: f.Meta("west")}
	f.AwaitReady(target, "Connected")

	const admiralty = "multicluster.admiralty.io/"
	source := file(f, `{apiVersion: multicluster.admiralty.io/v1alpha1, kind: Source, metadata: {name: hub}, spec: {serviceAccountName: hub}}`)
	uid := f.Kubectl("apply", "-f", source, "--output", "jsonpath={.metadata.uid}")
	account := &corev1.ServiceAccount{ObjectMeta: f.Meta("hub")}
	account.OwnerReferences = []metav1.OwnerReference{{APIVersion: admiralty + "v1alpha1", Kind: "Source", Name: "hub", UID: types.UID(uid)}}
	f.Create(f.Source, account)
	fails(f, command("migrate", "--dry-run"), "would be deleted with Admiralty's Source hub")

	selector := map[string]string{admiralty + "target-name": "west"}
	legacy := []fixture.PodOption{fixture.NotElected, fixture.Annotated(admiralty+"elect", ""), fixture.Annotated(admiralty+"no-reservation", ""), fixture.Annotated(admiralty+"no-prefix-label-regexp", ".*")}
	for _, pod := range []*corev1.Pod{
		f.Submit("by-annotation", append(legacy, fixture.Annotated(admiralty+"proxy-pod-scheduling-constraints", "nodeSelector:\n  "+admiralty+"target-name: west\n"))...),
		f.Submit("by-spec", append(legacy, fixture.Annotated(admiralty+"use-constraints-from-spec-for-proxy-pod-scheduling", ""), func(pod *corev1.Pod) { pod.Spec.NodeSelector = selector })...),
	} {
		if f.AwaitPhase(pod, corev1.PodRunning); pod.Spec.NodeName != target.Status.NodeName {
			t.Errorf("%s is on %s", pod.Name, pod.Spec.NodeName)
		}
	}
	f.Clear()
	f.Delete(f.Source, target)
	f.AwaitGone(f.Source, target)
}

func TestUninstall(t *testing.T) {
	f := fixture.New(t, shared)
	leftIn := func(cluster *lab.Cluster, kinds, selector string) {
		t.Helper()
		f.Eventually("no "+kinds+" are left", func() error {
			out := f.Run("kubectl", "get", kinds, "--context", cluster.Name, "--all-namespaces", "--selector", selector, "--output", "name")
			return fixture.Want(out == "", "there are: %s", out)
		})
	}
	f.Create(f.Source, &corev1.Secret{ObjectMeta: f.Meta("login")})
	for _, target := range f.Targets {
		f.AwaitRunningIn(f.Submit(target.Name, fixture.OnlyIn(target), func(pod *corev1.Pod) {
			pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "login"}}
		}), target)
	}
	clone := &corev1.Secret{ObjectMeta: f.Meta("login")}
	f.Must(f.Reload(one, clone))
	clone.Name, clone.ResourceVersion = "clone", ""
	f.Create(one, clone)
	copiedClass := metav1.ObjectMeta{Name: f.Namespace, Labels: map[string]string{v1alpha1.SourceIDLabel: "source"}}
	f.Create(two, &schedulingv1.PriorityClass{ObjectMeta: copiedClass}, &nodev1.RuntimeClass{ObjectMeta: copiedClass, Handler: "sandbox"})
	fails(f, command("uninstall"), "add --yes")
	fails(f, command("uninstall", "--yes", "-n", f.Namespace), "acts on every namespace")
	succeeds(f, command("uninstall", "--dry-run"), "ClusterTarget target-1 would be deleted, and its pods evicted: 1")

	t.Log("A source and a target whose programs are gone")
	restartProxy, restartAgent := f.Kill(f.Source, lab.Proxy), f.Kill(two, lab.Agent)
	comesToSay(f, command("check"), "no replica is renewing the lease")
	fails(f, command("uninstall", "--yes"), "cannot be seen to run")
	succeeds(f, command("uninstall", "--yes", "--force"), "No proxy drains these targets", "Nothing is left")
	leftIn(f.Source, "clustertargets.outrigger.dev", "")
	leftIn(f.Source, "nodes", v1alpha1.VirtualNodeLabel)
	succeeds(f, command("uninstall", "--yes", "--force", "--context", two.Name), "Nothing is left")
	t.Log("A target whose agent runs")
	succeeds(f, command("uninstall", "--yes", "--context", one.Name), "Nothing is left")
	t.Log("Someone's clone of a copy is still there to be deleted")
	f.Delete(one, clone)
	for _, target := range f.Targets {
		leftIn(target, "podchaperons,pods,secrets", v1alpha1.SourceIDLabel)
		leftIn(target, "priorityclasses,runtimeclasses", v1alpha1.SourceIDLabel)
		leftIn(target, "clustersources", "")
	}
	f.Must(f.Source.Client.DeleteAllOf(f.Ctx, &corev1.Pod{}, client.InNamespace(f.Namespace), client.GracePeriodSeconds(0)))

	t.Log("A source whose proxy runs")
	restartProxy()
	restartAgent()
	rejoin := func() {
		for _, target := range f.Targets {
			f.Must(f.Join(f.Ctx, target))
		}
		f.AwaitFleet()
	}
	rejoin()
	f.AwaitRunningIn(f.Submit("drained", fixture.OnlyIn(one)), one)
	succeeds(f, command("uninstall", "--yes"), "ClusterTarget target-2 deleted")
	f.Eventually("the target is drained", f.NothingInTargets)
	leftIn(f.Source, "nodes", v1alpha1.VirtualNodeLabel)
	rejoin()
}
