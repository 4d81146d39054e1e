package operating

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/plugin/cli"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// tenant is a user who has only one of Kubernetes' own roles, in the fixture's namespace of the source.
type tenant struct {
	*fixture.Fixture
	user string
}

func newTenant(f *fixture.Fixture, role string) tenant {
	u := tenant{f, role + "-of-" + f.Namespace}
	f.Kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", u.user)
	f.Eventually("the role has Outrigger's rules", func() error { return fixture.Want(u.may("get", "fleetsummaries"), "it has not") })
	return u
}

func (u tenant) command(args ...string) []string {
	return append(args, "--as", u.user, "--namespace", u.Namespace)
}

func (u tenant) may(args ...string) bool {
	out, _ := u.Try("kubectl", u.command(append([]string{"auth", "can-i"}, args...)...)...)
	return strings.HasSuffix(out, "yes\n")
}

// sees repeats a command until it says some things, whatever the space between the words, and returns what it said.
func (u tenant) sees(args []string, parts ...string) (out string) {
	u.Helper()
	u.Eventually("the command says so", func() (err error) {
		if out, err = plugin(u.Fixture, u.command(args...)...); err != nil {
			return fixture.Want(false, "%v: %s", err, out)
		}
		return fixture.Contains(strings.Join(strings.Fields(out), " "), parts...)
	})
	u.Logf("$ kubectl outrigger %v\n%s", args, out)
	return out
}

// watches leaves a command running. The result waits until it has said some things.
func (u tenant) watches(args ...string) (await func(parts ...string)) {
	binary, err := lab.Binary("kubectl-outrigger")
	u.Must(err)
	file, err := os.Create(filepath.Join(u.TempDir(), "output"))
	u.Must(err)
	ctx, stop := context.WithCancel(u.Ctx)
	watch := exec.CommandContext(ctx, binary, u.command(append(args, "--watch", "--kubeconfig", u.Kubeconfig)...)...)
	watch.Stdout, watch.Stderr = file, file
	u.Must(watch.Start())
	u.Cleanup(func() {
		stop()
		_ = watch.Wait() // It was killed.
		_ = file.Close()
	})
	return func(parts ...string) {
		u.Helper()
		u.Eventually("the watch says so", func() error {
			out, err := os.ReadFile(file.Name())
			u.Must(err)
			return fixture.Contains(strings.Join(strings.Fields(string(out)), " "), parts...)
		})
	}
}

func neverSays(f *fixture.Fixture, out string, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if strings.Contains(out, part) {
			f.Errorf("it says %q in:\n%s", part, out)
		}
	}
}

func TestWhatATenantMayDo(t *testing.T) {
	f := fixture.New(t, shared)
	for role, writes := range map[string]bool{"view": false, "edit": true, "admin": true} {
		u := newTenant(f, role)
		if u.may("create", "placementpolicies") != writes || !u.may("list", "placementpolicies") {
			t.Errorf("%s should read PlacementPolicies, and write them: %t", role, writes)
		}
	}
	admin := tenant{f, "admin-of-" + f.Namespace}
	for _, action := range []string{
		"create targets.outrigger.dev", "create sources.outrigger.dev", "create podchaperons.outrigger.dev", "get podchaperons.outrigger.dev", "update fleetsummaries", "delete groupplacements",
		"update placementpolicies --subresource=status", "list clustertargets -A", "list clusterplacementpolicies -A", "list nodes -A", "list fleetsummaries -A",
	} {
		if admin.may(strings.Fields(action)...) {
			t.Errorf("admin may %s", action)
		}
	}
	fails(f, admin.command("queue", "-A"), "forbidden", "choose a namespace of yours")
	fails(f, command("status", "--as", admin.user, "--namespace", metav1.NamespaceSystem), "in which you have the role view")
}

func TestATenantSeesOnlyHerShareOfTheLine(t *testing.T) {
	f, other := fixture.New(t, shared), fixture.New(t, shared)
	u := newTenant(f, "view")
	f.Autoscale(lab.Pool{Shape: f.DeviceShape(1), Max: 0}, one, two)
	f.Create(f.Source, &v1alpha1.Target{ObjectMeta: other.Meta("their-target"), Spec: v1alpha1.TargetSpec{KubeconfigSecret: &v1alpha1.KubeconfigSecret{Name: "absent"}}})
	t.Cleanup(func() {
		target := &v1alpha1.Target{ObjectMeta: other.Meta("their-target")}
		f.Delete(f.Source, target)
		f.AwaitGone(f.Source, target)
	})
	var theirs []*corev1.Pod
	for _, name := range []string{"their-a", "their-b", "their-c"} {
		theirs = append(theirs, other.Submit(name, f.NeedsDevice()))
	}
	// Pods of one second are in the order of their namespaces.
	f.Eventually("a later second", func() error {
		return fixture.Want(time.Since(theirs[2].CreationTimestamp.Time) > time.Second, "not yet")
	})
	template, _ := f.Template("train", f.NeedsDevice(), fixture.RunsOnce)
	f.Create(f.Source, &batchv1.Job{ObjectMeta: f.Meta("train"), Spec: batchv1.JobSpec{Template: template}})
	f.AwaitRunningIn(f.Submit("runs", fixture.OnlyIn(one)), one)

	seen := u.sees(command("queue"), "NAME OWNER PODS REQUESTS PRIORITY AGE PLACE OTHERS AHEAD REASON", "Job/train 1 ", string(f.Device)+"=1", " 4/4 3 ")
	seen += u.sees(command("explain", "job", "train"), "number 4 of the 4 pods", "Pods of other namespaces ahead of it: 3")
	seen += u.sees(command("status", "-o", "wide"), "target-1 Ready 1", "target-2 Ready 0", v1alpha1.TargetLabel+"=target-2")
	seen += f.Run("kubectl", u.command("get", "fleetsummaries", "-o", "yaml")...)
	neverSays(f, seen, other.Namespace, "their-")
	var queue cli.Queue
	f.Must(json.Unmarshal([]byte(succeeds(f, command("queue", "-A", "-o", "json"))), &queue))
	if len(queue.Items) != 4 || queue.Items[0].Name != "their-a" || queue.Items[3].Owner != "Job/train" || queue.Items[3].Line.OthersAhead != 3 {
		t.Errorf("the platform sees %+v", queue.Items)
	}

	table, documents := u.watches("queue"), u.watches("queue", "-o", "json")
	table(" 4/4 3 ")
	documents(`"othersAhead": 3`)
	other.Delete(f.Source, theirs[0])
	table(" 3/3 2 ")
	f.Kubectl("delete", "job", "train")
	table("NoLongerWaiting")
	documents(`"othersAhead": 2`, `"awaits": "NoLongerWaiting"`)
}

func TestATenantLearnsOfACapACordonAndASilence(t *testing.T) {
	f := fixture.New(t, shared)
	f.Reinstall(lab.Values{"source": lab.Values{"extraArgs": []string{"--silence-timeout=1s"}}})
	u := newTenant(f, "edit")
	policy := &v1alpha1.ClusterPlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}, Spec: v1alpha1.ClusterPlacementPolicySpec{
		NamespaceSelector: metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: f.Namespace}},
		Strategy:          v1alpha1.StrategyRequired,
		Tiers:             []v1alpha1.Tier{{Name: "only", TargetSelector: &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.TargetLabel: two.Name}}}},
		MaxResources:      corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")},
	}}
	f.CreateForNow(f.Source, policy)
	neverSays(f, u.sees(command("status"), "target-2 Ready", policy.Name+" <all> pods 0/1 0"), one.Name)

	f.Run("kubectl", "cordon", fixture.NodeOf(two))
	t.Cleanup(func() { f.Run("kubectl", "uncordon", fixture.NodeOf(two)) })
	u.sees(command("status"), "target-2 Cordoned")
	pod := f.Submit("first")
	neverSays(f, u.sees(command("explain", "first"), "Ask your platform team when it will take pods again"), "kubectl", "raise")
	neverSays(f, succeeds(f, command("explain", "first"), "kubectl uncordon"), "raise")
	f.Run("kubectl", "uncordon", fixture.NodeOf(two))
	f.AwaitRunningIn(pod, two)

	second := f.Submit("second")
	u.sees(command("explain", "second"), "Only your platform team can raise it")
	u.sees(command("queue"), "Capped (ClusterCapReached)")
	u.sees(command("status"), "pods 1/1 1")
	succeeds(f, command("status"), "CLUSTER POLICY", "1/1", "NAMESPACES")
	f.Delete(f.Source, second)

	heal := f.Cut(two)
	neverSays(f, u.sees(command("explain", "first"), "first: Unknown (last seen Running)", "will be given up at", "Ask your platform team to mend"), "kubectl")
	var hers, theirs cli.Explanation
	f.Must(json.Unmarshal([]byte(u.sees(command("explain", "first", "-o", "json"), "givenUpAt")), &hers))
	f.Must(json.Unmarshal([]byte(succeeds(f, command("explain", "first", "-o", "json"), "givenUpAt")), &theirs))
	if patience := hers.Silence.GivenUpAt.Sub(hers.Silence.Since.Time); patience != 5*time.Minute || !hers.Silence.Since.Equal(&theirs.Silence.Since) {
		t.Errorf("she is told %+v, and the platform %+v", hers.Silence, theirs.Silence)
	}
	u.sees(command("status"), "target-2 Unreachable", "silent since")
	heal()
	u.sees(command("explain", "first"), "first: Running")
}
