package containers

import (
	"context"
	_ "embed"
	"os"
	"path/filepath"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"outrigger.dev/outrigger/test/lab"
)

const metricsServer = "metrics-server"

//go:embed metricsserver.yaml
var metricsServerManifests string

// startMetricsServer has a cluster serve the metrics API for the nodes that a selector matches,
// until the lab ends. Any port is free, as the network is the suite's own.
func startMetricsServer(ctx context.Context, cluster *lab.Cluster, port, nodes string) error {
	binary, err := lab.Binary(metricsServer)
	if err != nil {
		return err
	}
	objects, err := lab.DecodeManifests([]byte(strings.ReplaceAll(metricsServerManifests, "$PORT", port)))
	if err != nil {
		return err
	}
	if err := cluster.Apply(ctx, metav1.NamespaceSystem, objects...); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(shared.Dir, metricsServer)
	if err != nil {
		return err
	}
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := writeAccountKubeconfig(ctx, cluster, metricsServer, kubeconfig); err != nil {
		return err
	}
	return cluster.StartComponent(ctx, metricsServer, binary, []string{
		"--kubeconfig=" + kubeconfig,
		"--authentication-kubeconfig=" + kubeconfig,
		"--authorization-kubeconfig=" + kubeconfig,
		"--bind-address=127.0.0.1",
		"--secure-port=" + port,
		"--cert-dir=" + dir,
		"--node-selector=" + nodes,
		"--kubelet-preferred-address-types=InternalIP",
		"--kubelet-use-node-status-port",
		"--kubelet-insecure-tls",
		// The least that it allows, and the longest timeout that goes with it.
		"--metric-resolution=10s",
		"--kubelet-request-timeout=9s",
	}, func(ctx context.Context) error {
		return cluster.Clientset.Discovery().RESTClient().Get().AbsPath("/apis/metrics.k8s.io/v1beta1/nodes").Do(ctx).Error()
	})
}

// writeAccountKubeconfig writes the credentials of a ServiceAccount in kube-system.
func writeAccountKubeconfig(ctx context.Context, cluster *lab.Cluster, account, path string) error {
	token, err := cluster.Clientset.CoreV1().ServiceAccounts(metav1.NamespaceSystem).CreateToken(ctx, account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: cluster.Config.Host, CertificateAuthorityData: cluster.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	}, path)
}
