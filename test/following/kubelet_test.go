package following

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// echoingNode adds a node with a device, whose kubelet answers with the request that it got.
func echoingNode(f *fixture.Fixture, target *lab.Cluster) {
	f.Helper()
	f.ServeKubelet(target, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("previous") {
			http.Error(w, "no previous container", http.StatusBadRequest)
			return
		}
		fmt.Fprintln(w, r.URL.RequestURI())
	})
}

// askKubelet makes a request to a target's virtual node, and returns the status and the body.
func askKubelet(f *fixture.Fixture, target *lab.Cluster, config *tls.Config, token, path string) (string, error) {
	node := f.VirtualNode(target)
	request, err := http.NewRequestWithContext(f.Ctx, http.MethodGet,
		fmt.Sprintf("https://%s:%d%s", node.Status.Addresses[0].Address, node.Status.DaemonEndpoints.KubeletEndpoint.Port, path), nil)
	f.Must(err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.Status + " " + string(body), err
}

var selfSigned = &tls.Config{InsecureSkipVerify: true}

// tokenFor returns a token of a new account that may get a subresource of some nodes.
func tokenFor(f *fixture.Fixture, name, subresource string, nodes ...string) string {
	f.Helper()
	account, global := &corev1.ServiceAccount{ObjectMeta: f.Meta(name)}, metav1.ObjectMeta{Name: f.Namespace + "-" + name}
	f.Create(f.Source, account,
		&rbacv1.ClusterRole{ObjectMeta: global, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"nodes/" + subresource}, ResourceNames: nodes, Verbs: []string{"get"}}}},
		&rbacv1.ClusterRoleBinding{ObjectMeta: global, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: global.Name}, Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: f.Namespace, Name: name}}})
	request := &authenticationv1.TokenRequest{}
	f.Must(f.Source.Client.SubResource("token").Create(f.Ctx, account, request))
	return request.Status.Token
}

func TestKubeletAPI(t *testing.T) {
	f := fixture.Alone(t)
	echoingNode(f, one)
	pod := f.Submit("pod", f.NeedsDevice())
	delegate := f.AwaitRunningIn(pod, one)
	f.Must(fixture.Contains(f.Kubectl("logs", pod.Name, "--tail", "5", "--since", "1m", "--timestamps", "--follow"),
		"/containerLogs/"+f.Namespace+"/"+delegate.Name+"/main?", "tailLines=5", "sinceSeconds=60", "timestamps=true", "follow=true"))
	err := f.Source.Clientset.CoreV1().Pods(f.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Previous: true}).Do(f.Ctx).Error()
	f.Must(fixture.Contains(fmt.Sprint(err), "target-1: no previous container"))

	theirs := f.Pod("theirs", fixture.NotElected, f.NeedsDevice())
	f.CreateForNow(one, theirs)
	logsOf := func(name string) string { return "/containerLogs/" + f.Namespace + "/" + name + "/main" }
	here, elsewhere := tokenFor(f, "here", "proxy", fixture.NodeOf(one)), tokenFor(f, "elsewhere", "proxy", fixture.NodeOf(two))
	for _, tc := range []struct{ name, token, path, want string }{
		{"no credentials", "", logsOf(pod.Name), "401"},
		{"another cluster's", one.Config.BearerToken, logsOf(pod.Name), "401"},
		{"a right to that node", here, logsOf(pod.Name), "200 OK /containerLogs"},
		{"a right to another", elsewhere, logsOf(pod.Name), "403"},
		{"a right to read, for exec", here, "/exec/" + f.Namespace + "/pod/main?command=id", "403"},
		{"a right to logs, for metrics", here, "/metrics/resource/" + fixture.NodeOf(one), "403"},
		{"a pod of the target's own", f.Source.Config.BearerToken, logsOf(theirs.Name), "has no delegate"},
		{"a delegate by its own name", f.Source.Config.BearerToken, logsOf(delegate.Name), "has no delegate"},
	} {
		got, err := askKubelet(f, one, selfSigned, tc.token, tc.path)
		if err != nil || !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %q (%v), want %q", tc.name, got, err, tc.want)
		}
	}

	t.Log("It moves with the lease")
	leader, err := f.Source.Leader(f.Ctx, lab.Proxy)
	f.Must(err)
	f.Kill(f.Source, leader)
	f.Eventually("logs work again", func() error {
		return f.Source.Clientset.CoreV1().Pods(f.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).Do(f.Ctx).Error()
	})
}

func TestKubeletCertificateFromASigner(t *testing.T) {
	f := fixture.Alone(t)
	verified := &tls.Config{RootCAs: x509.NewCertPool()}
	verified.RootCAs.AppendCertsFromPEM(f.Source.Config.CAData)
	withSigner := func(approve bool) {
		// This returns once pods run, so scheduling does not wait for the certificate.
		f.Reinstall(lab.Values{"source": lab.Values{"kubeletAPI": lab.Values{"signerName": "kubernetes.io/kubelet-serving", "approve": approve}}})
	}
	trusted := func() error { _, err := askKubelet(f, one, verified, "", "/"); return err }

	withSigner(false)
	f.Eventually("the certificate is self-signed", func() error { return fixture.Contains(fmt.Sprint(trusted()), "unknown authority") })
	var pending string
	f.Eventually("there is a request", func() error {
		pending = strings.TrimSpace(f.Kubectl("get", "certificatesigningrequests", "--output", "name"))
		return fixture.Want(pending != "", "none yet")
	})
	f.Kubectl("certificate", "approve", pending)
	f.Eventually("the certificate is trusted", trusted)

	withSigner(true)
	f.Eventually("a new one is trusted with no help", trusted)
}

func TestResourceMetrics(t *testing.T) {
	f := fixture.Alone(t)
	f.ServeMetricsAPI(one)
	pod := f.Submit("pod", fixture.OnlyIn(one))
	f.ReportUsage(one, f.AwaitRunningIn(pod, one), "250m", "1Mi")
	path := f.VirtualNode(one).Annotations["metrics.k8s.io/resource-metrics-path"]
	page, err := askKubelet(f, one, selfSigned, tokenFor(f, "metrics-server", "metrics"), path)
	f.Must(err)
	f.Must(fixture.Contains(page, fmt.Sprintf(`container_memory_working_set_bytes{container="main",namespace=%q,pod="pod"} 1048576 `, f.Namespace)))

	f.AwaitRunningIn(f.Submit("unmeasured", fixture.OnlyIn(two)), two)
	page, err = askKubelet(f, two, selfSigned, f.Source.Config.BearerToken, "/metrics/resource/"+fixture.NodeOf(two))
	f.Must(err)
	f.Must(fixture.Contains(page, "needs metrics-server there"))
}
