package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestAPodCannotReachAnotherTenantsTarget(t *testing.T) {
	owner := fixture.Parallel(t)
	target, _ := joinNamespace(owner, three)
	f, node := fixture.Alone(t), target.Status.NodeName

	t.Log("By its nodeName")
	direct := f.Pod("direct", fixture.NotElected)
	direct.Spec.NodeName = node
	f.Create(f.Source, direct)
	f.Await(f.Source, direct, "is not forwarded", func() error { return fixture.Contains(direct.Status.Reason, "NotForwarded") })
	elected := f.Submit("elected", func(pod *corev1.Pod) { pod.Spec.NodeName = node })
	f.AwaitMessage(elected, "No target can take the pod")

	t.Log("By an annotation, and a nomination")
	pod := f.Submit("pod", fixture.Annotated(v1alpha1.TargetConstraintsAnnotation, "{nodeSelector: {kubernetes.io/hostname: "+node+"}, tolerations: [{operator: Exists}]}"))
	f.AwaitMessage(pod, "No target can take the pod")
	patchStatus := func(status corev1.PodStatus) {
		patch, err := json.Marshal(map[string]corev1.PodStatus{"status": status})
		f.Must(err)
		f.Must(f.Source.Client.Status().Patch(f.Ctx, pod, client.RawPatch("application/strategic-merge-patch+json", patch)))
	}
	patchStatus(corev1.PodStatus{NominatedNodeName: node})

	t.Log("By a claim")
	claim, err := json.Marshal(protocol.Claim{Place: placement.Place{Node: node}, Chaperon: "forged", PodUID: "forged", Since: metav1.Now(), Deadline: metav1.Now()})
	f.Must(err)
	patchStatus(corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: protocol.ClaimCondition, Status: corev1.ConditionTrue, Message: string(claim)}}})
	f.AwaitPhase(pod, corev1.PodFailed)
	f.Must(fixture.Contains(pod.Status.Message, "does not serve this namespace"))
	f.Clear()
	f.Must(f.NothingInTargets())
}

func TestASourceHasNoMoreThanItsGrant(t *testing.T) {
	f := fixture.Parallel(t)
	_, secret := joinNamespace(f, three)
	config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["config"])
	f.Must(err)
	source, err := client.New(config, client.Options{Scheme: three.Client.Scheme()})
	f.Must(err)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}
	f.Edit(three, namespace, func() { namespace.Labels["pod-security.kubernetes.io/enforce"] = "baseline" })

	privileged := f.Pod("privileged", fixture.NotElected)
	privileged.Spec.HostPID = true
	f.Eventually("Pod Security is enforced", func() error {
		return fixture.Contains(fmt.Sprint(three.Client.Create(f.Ctx, privileged.DeepCopy(), client.DryRunAll)), "violates PodSecurity")
	})
	template, err := json.Marshal(corev1.PodTemplateSpec{Spec: privileged.Spec})
	f.Must(err)
	chaperon := &v1alpha1.PodChaperon{ObjectMeta: f.Meta("privileged"), Spec: v1alpha1.PodChaperonSpec{WhenFull: v1alpha1.WhenFullDecline, Template: runtime.RawExtension{Raw: template}}}
	f.Must(source.Create(f.Ctx, chaperon))
	f.Await(three, chaperon, "is refused", func() error { return fixture.Contains(chaperon.Status.Message, "violates PodSecurity") })
	defer f.Delete(three, chaperon)

	own := &corev1.Secret{ObjectMeta: f.Meta("the-targets-own")}
	f.Create(three, own)
	f.Must(fixture.Contains(fmt.Sprint(source.Delete(f.Ctx, own)), "a source may write only the copies"))
	f.Must(fixture.Contains(fmt.Sprint(source.Status().Update(f.Ctx, chaperon)), "forbidden"))
	f.Must(fixture.Contains(fmt.Sprint(source.List(f.Ctx, &corev1.SecretList{}, client.InNamespace(lab.Namespace))), "forbidden"))
}

func TestExpiredClientCertificateIsNamed(t *testing.T) {
	f := fixture.Parallel(t)
	target, secret := joinNamespace(f, two)
	certificate, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: "source", MaxAge: time.Minute})
	f.Must(err) // It is valid from an hour ago.
	f.Edit(f.Source, secret, func() {
		secret.Data = kubeconfigAs(f, two, "source", func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
			*user = clientcmdapi.AuthInfo{ClientCertificateData: certificate, ClientKeyData: key}
		})
	})
	f.AwaitReady(target, "CertificateExpired")
}

const clusterProfileCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterprofiles.multicluster.x-k8s.io, annotations: {api-approved.kubernetes.io: "unapproved, a stand-in"}}
spec:
  group: multicluster.x-k8s.io
  scope: Namespaced
  names: {kind: ClusterProfile, plural: clusterprofiles}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func TestCredentialPluginsAreTheOperatorsAlone(t *testing.T) {
	f := fixture.Alone(t)
	credential := filepath.Join(t.TempDir(), "credential")
	data := kubeconfigAs(f, two, "source", func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
		f.Must(os.WriteFile(credential, fmt.Appendf(nil, `{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": %q}}`, user.Token), 0o600))
		*user = clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{Command: "cloud"}}
	})
	f.CreateForNow(two, &v1alpha1.ClusterSource{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}, Spec: v1alpha1.ClusterSourceSpec{UserName: "system:serviceaccount:" + f.Namespace + ":source"}})
	f.Reinstall(lab.Values{"source": lab.Values{"credentialPlugins": []lab.Values{{"name": "cloud", "execConfig": lab.Values{"command": "/bin/cat", "args": []string{credential}}}}}})
	f.Create(f.Source, &corev1.Secret{ObjectMeta: f.Meta(f.Namespace), Data: data})
	f.CreateForNow(f.Source, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: f.Namespace}, Data: data})
	clusterTarget := func(name string, spec v1alpha1.TargetSpec) *v1alpha1.ClusterTarget {
		target := &v1alpha1.ClusterTarget{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
		f.CreateForNow(f.Source, target)
		return target
	}
	secretIn := func(namespace string) v1alpha1.TargetSpec {
		return v1alpha1.TargetSpec{KubeconfigSecret: &v1alpha1.KubeconfigSecret{Namespace: namespace, Name: f.Namespace}}
	}

	tenants := &v1alpha1.Target{ObjectMeta: f.Meta("mine"), Spec: secretIn("")}
	f.CreateForNow(f.Source, tenants)
	f.AwaitReady(tenants, "InvalidKubeconfig", "uses exec")
	f.AwaitReady(clusterTarget("tenants-secret", secretIn(f.Namespace)), "InvalidKubeconfig", "uses exec")
	f.AwaitReady(clusterTarget("by-plugin", secretIn(lab.Namespace)), "Connected")

	f.CreateForNow(f.Source, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: "with-args"}, Data: kubeconfigAs(f, two, "source",
		func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
			*user = clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{Command: "cloud", Args: []string{credential}}}
		})})
	f.AwaitReady(clusterTarget("with-args", v1alpha1.TargetSpec{KubeconfigSecret: &v1alpha1.KubeconfigSecret{Namespace: lab.Namespace, Name: "with-args"}}), "InvalidKubeconfig", "exec.args")

	byProfile := clusterTarget("by-profile", v1alpha1.TargetSpec{ClusterProfile: &v1alpha1.ClusterProfileReference{Namespace: f.Namespace, Name: "two"}})
	f.AwaitReady(byProfile, "ClusterProfileUnusable", "cannot be read")
	ca, err := json.Marshal(two.Config.CAData)
	f.Must(err)
	objects, err := lab.DecodeManifests(fmt.Appendf(nil, `%s---
{apiVersion: multicluster.x-k8s.io/v1alpha1, kind: ClusterProfile, metadata: {name: two},
  status: {accessProviders: [{name: other}, {name: cloud, cluster: {server: %q, certificate-authority-data: %s}}]}}`, clusterProfileCRD, two.Link.URL(), ca))
	f.Must(err)
	for _, object := range objects {
		f.Eventually("a "+object.GetKind()+" can be made", func() error { return f.Source.Apply(f.Ctx, f.Namespace, object) })
	}
	f.AwaitReady(byProfile, "Connected")
	for _, name := range []string{"by-plugin", "by-profile"} {
		f.AwaitPhase(f.Submit(name, fixture.OnlyInNamed(name)), corev1.PodRunning)
	}
	f.Clear()
}
