// Package restoring tests what becomes of a target's pods, copies and volumes when their source
// is restored into another cluster, or loses its access.
package restoring

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// restore creates the source's objects in another cluster, as a backup tool does: with new UIDs,
// and without their status.
func restore(f *fixture.Fixture, into *lab.Cluster, objects ...client.Object) {
	f.Helper()
	for _, object := range objects {
		f.Must(f.Reload(f.Source, object))
		object.SetResourceVersion("")
		object.SetManagedFields(nil)
		f.Create(into, object)
	}
}

func TestARestoredSourceWaitsForItsTakeover(t *testing.T) {
	l := fixture.Start(t, lab.Options{Targets: 2, SkipJoin: true})
	f, target, heir := fixture.New(t, l), l.Targets[0], l.Targets[1]
	f.Must(f.Join(f.Ctx, target))
	f.Must(heir.MakeSource(f.Ctx))
	plugin := func(args ...string) (string, error) {
		return f.Try("kubectl-outrigger", append(args, "--context", heir.Name)...)
	}
	says := func(succeeds bool, args []string, parts ...string) {
		t.Helper()
		out, err := plugin(args...)
		if t.Logf("$ kubectl outrigger %v\n%s", args, out); (err == nil) != succeeds {
			t.Fatalf("it ended with %v", err)
		}
		f.Must(fixture.Contains(out, parts...))
	}

	f.AddVolume(target, f.Namespace)
	claim, login := f.Claim("data", f.Namespace), &corev1.Secret{ObjectMeta: f.Meta("login")}
	f.Create(f.Source, claim, login)
	needs := f.Spec("{imagePullSecrets: [{name: login}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}")
	old := f.AwaitRunningIn(f.Submit("db", needs), target)
	f.AwaitBound(f.Source, claim)
	volume := f.Claim("data", "")
	f.AwaitBound(target, volume)

	joined := f.ClusterTarget(target)
	kubeconfig := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: joined.Spec.KubeconfigSecret.Namespace, Name: joined.Spec.KubeconfigSecret.Name}}
	restore(f, heir, kubeconfig, joined, claim, login)
	successor := f.Pod("db", needs)
	f.Create(heir, successor)

	t.Log("Beside its original, it harms nothing")
	f.Await(heir, successor, "says why it waits", func() error {
		return fixture.Contains(fixture.Message(successor), "was restored from the source", "takeover")
	})
	says(false, []string{"join", target.Name, "--rotate"}, "was restored from")
	says(false, []string{"unjoin", target.Name, "--force"}, "was restored from")
	says(false, []string{"takeover"}, "add --yes")
	says(true, []string{"takeover", "--dry-run"}, "its pods ended: 1", "would lose its access")
	slow := f.Submit("slow", fixture.Annotated("lab.outrigger.dev/stop-after", "3s"))
	lingering := f.AwaitRunningIn(slow, target)
	if chaperons := f.Chaperons(target); len(chaperons) != 2 {
		t.Fatalf("the target has %d chaperons, and the original two pods", len(chaperons))
	}

	t.Log("The old pods end before their successors start")
	pods, err := target.Client.Watch(f.Ctx, &corev1.PodList{}, client.InNamespace(f.Namespace))
	f.Must(err)
	defer pods.Stop()
	says(true, []string{"takeover", "--yes"}, "the old token no longer works", "taken over from source")
	f.Await(heir, successor, "runs", func() error { return fixture.Want(fixture.Ready(successor), "it says: %s", fixture.Message(successor)) })
	running := sets.New(old.UID, lingering.UID)
	for event := range pods.ResultChan() {
		pod := event.Object.(*corev1.Pod)
		if pod.UID != old.UID && pod.UID != lingering.UID {
			break
		}
		if podstatus.Terminal(&pod.Status) {
			running.Delete(pod.UID)
		}
	}
	if len(running) > 0 {
		t.Errorf("the successor was made while %d old pods ran", len(running))
	}
	f.AwaitBound(heir, claim)
	f.Must(fixture.Contains(claim.Annotations["outrigger.dev/volume-tie"], string(volume.UID)))
	f.AwaitReady(f.ClusterTarget(target), "Unauthorized")
	says(true, []string{"takeover", "--yes"}, "nothing to take over")

	t.Log("The volume and the credentials are now its own")
	f.Delete(heir, successor)
	f.Delete(heir, claim)
	f.AwaitGone(target, volume)
	says(true, []string{"join", target.Name, "--rotate"}, "the old token no longer works")
	says(true, []string{"unjoin", target.Name}, "the old token no longer works")
	if left := f.Run("kubectl", "get", "clustersources", "--context", target.Name, "--output", "name"); left != "" {
		t.Errorf("the target still has %s", left)
	}
	f.Kubectl("delete", "pods", "--all", "--force")
}

func TestTheAgentRemovesWhatARevokedSourceLeft(t *testing.T) {
	l := fixture.Start(t, lab.Options{Targets: 1})
	f, target := fixture.New(t, l), l.Targets[0]
	f.AddVolume(target, f.Namespace)
	f.Create(f.Source, f.Claim("data", f.Namespace), &corev1.Secret{ObjectMeta: f.Meta("used")}, &corev1.Secret{ObjectMeta: f.Meta("stale")})
	f.Apply(f.Source, `{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {outrigger.dev/publish: "true"}}, spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}}`)
	f.AwaitRunningIn(f.Submit("runs", f.Spec("imagePullSecrets: [{name: used}]")), target)
	ends := f.AwaitRunningIn(f.Submit("ends", fixture.Labelled("app", "web"), fixture.Mounts("data"), f.Spec("imagePullSecrets: [{name: stale}]")), target)
	balancer, clone := &corev1.Service{ObjectMeta: f.Meta("web")}, &corev1.Secret{ObjectMeta: f.Meta("stale")}
	f.Await(target, balancer, "is published", func() error { return fixture.Contains(string(balancer.Spec.Type), "LoadBalancer") })
	f.Must(f.Reload(target, clone))
	clone.Name, clone.ResourceVersion = "clone", ""
	f.Create(target, clone)

	f.Revoke(target)
	f.AwaitReady(f.ClusterTarget(target), "Forbidden")
	f.Edit(target, ends, func() { fixture.Annotated("lab.outrigger.dev/run-for", "1s")(ends) })
	f.Eventually("only what runs, the volume and the clone are left", func() error {
		left := strings.Fields(f.Kubectl("get", "secrets,services,persistentvolumeclaims", "--context", target.Name, "--output", "name"))
		return fixture.Want(slices.Equal(left, []string{"secret/clone", "secret/used", "persistentvolumeclaim/data"}), "there are %v", left)
	})
}
