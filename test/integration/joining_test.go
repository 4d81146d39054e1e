package integration

import (
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/plugin/join"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// kubeconfigAs makes a ServiceAccount in a target, and returns Secret data that
// reaches the target as that account.
func kubeconfigAs(f *fixture.Fixture, target *lab.Cluster, name string, edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) map[string][]byte {
	f.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: f.Meta(name)}
	f.Must(client.IgnoreAlreadyExists(target.Client.Create(f.Ctx, account)))
	token := &authenticationv1.TokenRequest{}
	f.Must(target.Client.SubResource("token").Create(f.Ctx, account, token))

	cluster := &clientcmdapi.Cluster{Server: target.Link.URL(), CertificateAuthorityData: target.Config.CAData}
	user := &clientcmdapi.AuthInfo{Token: token.Status.Token}
	if edit != nil {
		edit(cluster, user)
	}
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"target": cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"target": user},
		Contexts:       map[string]*clientcmdapi.Context{"target": {Cluster: "target", AuthInfo: "target"}},
		CurrentContext: "target",
	})
	f.Must(err)
	return map[string][]byte{"config": data}
}

// joinNamespace gives the fixture's namespace a Target of its own, named mine.
func joinNamespace(f *fixture.Fixture, cluster *lab.Cluster) (*v1alpha1.Target, *corev1.Secret) {
	f.Helper()
	return joinNamespaceAs(f, cluster, "mine")
}

func joinNamespaceAs(f *fixture.Fixture, cluster *lab.Cluster, name string) (*v1alpha1.Target, *corev1.Secret) {
	f.Helper()
	secret := &corev1.Secret{ObjectMeta: f.Meta("mine"), Data: kubeconfigAs(f, cluster, "source", nil)}
	target := &v1alpha1.Target{ObjectMeta: f.Meta(name), Spec: v1alpha1.TargetSpec{KubeconfigSecret: &v1alpha1.KubeconfigSecret{Name: "mine"}}}
	f.CreateForNow(cluster, &v1alpha1.Source{ObjectMeta: f.Meta("source"), Spec: v1alpha1.SourceSpec{ServiceAccountName: "source"}})
	f.Create(f.Source, secret)
	f.CreateForNow(f.Source, target)
	f.AwaitReady(target, "Connected")
	return target, secret
}

func TestTargetSaysWhyItIsNotReadyAndRecovers(t *testing.T) {
	f := fixture.Parallel(t)
	target := &v1alpha1.Target{ObjectMeta: f.Meta("mine"), Spec: v1alpha1.TargetSpec{KubeconfigSecret: &v1alpha1.KubeconfigSecret{Name: "mine"}}}
	source := &v1alpha1.Source{ObjectMeta: f.Meta("source"), Spec: v1alpha1.SourceSpec{ServiceAccountName: "source"}}
	f.CreateForNow(two, source)
	f.CreateForNow(f.Source, target)
	f.AwaitReady(target, "SecretNotFound", f.Namespace+"/mine")
	pod := f.Submit("pod", fixture.OnlyInNamed("mine"))
	f.AwaitMessage(pod, "[mine: Secret "+f.Namespace+"/mine does not exist")

	secret := &corev1.Secret{ObjectMeta: f.Meta("mine"), Data: map[string][]byte{"value": nil}}
	f.Create(f.Source, secret)
	f.AwaitReady(target, "InvalidKubeconfig", `no key "config"`)

	type cluster = clientcmdapi.Cluster
	type user = clientcmdapi.AuthInfo
	for _, test := range []struct {
		account, reason, words string
		edit                   func(*cluster, *user)
	}{
		{"source", "InvalidKubeconfig", "exec", func(_ *cluster, u *user) { u.Exec = &clientcmdapi.ExecConfig{Command: "true"} }},
		{"source", "InvalidKubeconfig", "tokenFile", func(_ *cluster, u *user) { u.TokenFile = "token" }},
		{"source", "Unauthorized", "401", func(_ *cluster, u *user) { u.Token = "expired" }},
		{"source", "Unreachable", "x509", func(c *cluster, _ *user) { c.CertificateAuthorityData = nil }},
		{"stranger", "Forbidden", "stranger", nil},
		{"source", "Connected", "", nil},
	} {
		f.Edit(f.Source, secret, func() { secret.Data = kubeconfigAs(f, two, test.account, test.edit) })
		f.AwaitReady(target, test.reason, test.words)
	}
	f.AwaitPhase(pod, corev1.PodRunning)
	f.Delegate(pod, two)
}

func TestRotatingASecretDisturbsNoPod(t *testing.T) {
	f := fixture.Parallel(t)
	_, secret := joinNamespace(f, two)
	before := f.Submit("before", fixture.OnlyInNamed("mine"))
	f.AwaitPhase(before, corev1.PodRunning)

	f.CreateForNow(two, &v1alpha1.Source{ObjectMeta: f.Meta("next"), Spec: v1alpha1.SourceSpec{ServiceAccountName: "next"}})
	f.Edit(f.Source, secret, func() { secret.Data = kubeconfigAs(f, two, "next", nil) })
	f.Delete(two, &v1alpha1.Source{ObjectMeta: f.Meta("source")})
	awaitAllowed(f, two, "source", authorizationv1.ResourceAttributes{Namespace: f.Namespace, Verb: "create", Group: "outrigger.dev", Resource: "podchaperons"}, false)

	f.AwaitPhase(f.Submit("after", fixture.OnlyInNamed("mine")), corev1.PodRunning)
	version := before.ResourceVersion
	if f.Must(f.Reload(f.Source, before)); before.ResourceVersion != version {
		t.Errorf("the running pod was changed: %+v", before.Status)
	}
	f.Clear()
}

func awaitAllowed(f *fixture.Fixture, cluster *lab.Cluster, account string, request authorizationv1.ResourceAttributes, want bool) {
	f.Helper()
	f.Eventually("the authoriser agrees", func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + f.Namespace + ":" + account, ResourceAttributes: &request,
		}}
		f.Create(cluster, review)
		return fixture.Want(review.Status.Allowed == want, "%+v: allowed is %t", request, review.Status.Allowed)
	})
}

func TestSourceGrantsTheLeastAndTargetServesOneNamespace(t *testing.T) {
	f := fixture.Parallel(t)
	other := fixture.Alone(t)
	joinNamespace(f, three)
	const group = "outrigger.dev"
	awaitAllowed(f, three, "source", authorizationv1.ResourceAttributes{Namespace: f.Namespace, Verb: "create", Group: group, Resource: "podchaperons"}, true)
	for _, request := range []authorizationv1.ResourceAttributes{
		{Namespace: other.Namespace, Verb: "list", Group: group, Resource: "podchaperons"},
		{Namespace: f.Namespace, Verb: "update", Group: group, Resource: "podchaperons", Subresource: "status"},
		{Namespace: f.Namespace, Verb: "create", Resource: "pods"},
		{Namespace: other.Namespace, Verb: "get", Resource: "secrets"},
		{Namespace: other.Namespace, Verb: "delete", Resource: "persistentvolumeclaims"},
		{Verb: "list", Resource: "nodes"},
		{Verb: "update", Group: group, Resource: "clustersummaries"},
	} {
		awaitAllowed(f, three, "source", request, false)
	}

	f.AwaitPhase(f.Submit("own", fixture.OnlyInNamed("mine")), corev1.PodRunning)
	intruder := other.Submit("intruder", fixture.OnlyInNamed("mine"))
	other.AwaitMessage(intruder, "No target can take the pod")
	other.Must(other.NothingInTargets())
}

func TestSelfTarget(t *testing.T) {
	f := fixture.Parallel(t)
	self := &v1alpha1.Target{ObjectMeta: f.Meta("here"), Spec: v1alpha1.TargetSpec{Self: true}}
	f.CreateForNow(f.Source, self)
	f.AwaitReady(self, "Connected")

	// Tolerating every taint must not bring a delegate to a virtual node.
	web := deployment(f, "web", 3, fixture.OnlyInNamed("here"), toleratesEverything)
	f.Create(f.Source, web)
	f.AwaitRollout(web)
	pods := f.Pods(f.Source, client.HasLabels{v1alpha1.SourceIDLabel})
	if len(pods) != 3 {
		t.Fatalf("there are %d delegates, want 3", len(pods))
	}
	for _, pod := range pods {
		f.Must(fixture.Contains(pod.Spec.NodeName, "source-cpu-"))
	}
	f.Clear()
}

func TestTwoSourcesShareATarget(t *testing.T) {
	f := fixture.Alone(t)
	f.Must(three.MakeSource(f.Ctx))
	f.Must(three.Join(f.Ctx, one))
	f.CreateNamespace(one)

	// The same name in both, and each source sees only its own.
	ours, theirs := f.Submit("twin", fixture.OnlyIn(one)), f.Pod("twin")
	f.Create(three, theirs)
	f.AwaitPhase(ours, corev1.PodRunning)
	awaitTheirs := func() {
		f.Await(three, theirs, "runs", func() error { return fixture.Want(fixture.Ready(theirs), "it has %+v", theirs.Status) })
	}
	awaitTheirs()
	out := f.Run("kubectl", "--context", one.Name, "-n", f.Namespace, "get", "podchaperons")
	f.Must(fixture.Contains(out, "PHASE", "NODE", "SOURCE", "REASON", " Bound ", " target-1-cpu-", " source ", " "+three.Name+" ", " Running "))

	f.Delete(f.Source, ours)
	f.Kill(f.Source, lab.Proxy)()
	f.AwaitFleet()
	left := awaitChaperon(f, one, inPhase(v1alpha1.ChaperonBound))
	if left.Spec.Source.PodUID != theirs.UID || left.Spec.Stop != nil {
		t.Errorf("the other source's chaperon did not survive: %+v", left.Spec)
	}
	awaitTheirs()

	joined := &v1alpha1.ClusterTarget{ObjectMeta: metav1.ObjectMeta{Name: one.Name}}
	f.Delete(three, joined)
	f.AwaitGone(three, joined)
}

func TestJoinFromTheCommandLine(t *testing.T) {
	f := fixture.Alone(t)
	joined := &v1alpha1.ClusterTarget{ObjectMeta: metav1.ObjectMeta{Name: "again"}}
	for range 2 {
		f.Run("kubectl", "outrigger", "join", two.Name, "--context", f.Source.Name, "--name", joined.Name, "--server", two.Link.URL())
	}
	// A wrong address, here the source's own, is refused and undone.
	err := join.Run(f.Ctx, join.Options{Source: f.Source.Config, Target: two.Config, Name: joined.Name, Server: f.Source.Link.URL(), Timeout: 5 * time.Second})
	if err == nil {
		t.Error("a join at the wrong address succeeded")
	}
	f.AwaitReady(joined, "Connected")
	pod := f.Submit("pod", fixture.OnlyInNamed(joined.Name))
	f.AwaitPhase(pod, corev1.PodRunning)
	f.Delegate(pod, two)

	f.Delete(f.Source, joined)
	f.AwaitGone(f.Source, joined)
	f.AwaitGone(f.Source, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName}})
	f.Eventually("the target is drained", f.NothingInTargets)
}

func TestJoinFindsOutWhetherATargetCanGrow(t *testing.T) {
	f := fixture.Alone(t)
	joinAs := func(name string) (string, *v1alpha1.ClusterTarget) {
		joined := &v1alpha1.ClusterTarget{ObjectMeta: metav1.ObjectMeta{Name: name}}
		out := f.Run("kubectl", "outrigger", "join", f.Source.Name, "--context", f.Source.Name, "--name", name)
		f.Must(f.Reload(f.Source, joined))
		f.Delete(f.Source, joined)
		f.AwaitGone(f.Source, joined.DeepCopy())
		return out, joined
	}
	// No test turns on the source's autoscaler, so it has written no event.
	status := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler-status"}}
	f.Delete(f.Source, status)
	if out, joined := joinAs("fixed"); ptr.Deref(joined.Spec.ScaleUp.Enabled, true) || !strings.Contains(out, "shows no autoscaler") {
		t.Errorf("with no autoscaler it has %+v, and said:\n%s", joined.Spec.ScaleUp, out)
	}

	status.Data = map[string]string{"status": "nodeGroups:\n- name: https://example.com/groups/h100\n  health: {status: Healthy, maxSize: 4}\n"}
	f.Create(f.Source, status)
	if out, joined := joinAs("growing"); joined.Spec.ScaleUp.Enabled != nil || !strings.Contains(out, `Cluster Autoscaler, with the pools "h100" (up to 4 nodes)`) {
		t.Errorf("with an autoscaler it has %+v, and said:\n%s", joined.Spec.ScaleUp, out)
	}
}
