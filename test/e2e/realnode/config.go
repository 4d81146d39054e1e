package realnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"outrigger.dev/outrigger/test/lab"
)

// These are in a directory that only the namespaces see.
const (
	configDir        = "/run/realnode"
	containerdFile   = configDir + "/containerd.toml"
	kubeletFile      = configDir + "/kubelet.yaml"
	kubeconfigFile   = configDir + "/kubeconfig"
	authorityFile    = configDir + "/ca.crt"
	cniFile          = configDir + "/cni/pods.conflist"
	containerdSocket = "/run/containerd/containerd.sock"
)

const containerdConfig = `version = 2
# It makes a directory under /opt.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
# Neither is allowed in a user namespace.
restrict_oom_score_adj = true
disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = %q

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = %q
conf_dir = %q
`

const cniConfig = `{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{"type": "bridge", "isDefaultGateway": true, "ipMasq": %t, "ipam": {"type": "host-local", "subnet": %q}}%s]
}`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: %q
containerRuntimeEndpoint: unix://%s
authentication: {x509: {clientCAFile: %q}}
podLogsDir: %q
syncFrequency: %s
clusterDNS: [%s]
clusterDomain: %q

featureGates: {KubeletInUserNamespace: true}
enforceNodeAllocatable: []
# Kubelets that share cgroups would remove each other's pods.
cgroupsPerQOS: %t
failCgroupV1: false
makeIPTablesUtilChains: false
healthzPort: 0
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volume-plugins

# The host's swap and free space are no concern of the node's, and no image can be pulled again.
failSwapOn: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: "0%%"}
imageGCHighThresholdPercent: 100
`

func (n *Node) writeConfig(context.Context) error {
	if err := os.MkdirAll(n.path(filepath.Dir(cniFile)), 0o700); err != nil {
		return err
	}
	admin := n.Cluster.Config
	return errors.Join(
		os.WriteFile(n.path(containerdFile), fmt.Appendf(nil, containerdConfig, pauseImage, n.options.snapshotter(), cniDir(), filepath.Dir(cniFile)), 0o600),
		os.WriteFile(n.path(cniFile), fmt.Appendf(nil, cniConfig, n.options.Apart, podSubnet, n.options.morePlugins()), 0o600),
		os.WriteFile(n.path(kubeletFile), fmt.Appendf(nil, kubeletConfig, n.Address, containerdSocket, authorityFile, n.Cluster.LogPath("pods"),
			n.options.syncFrequency(), n.options.ClusterDNS, n.options.clusterDomain(), !n.options.Apart), 0o600),
		os.WriteFile(n.path(authorityFile), admin.CAData, 0o600),
		clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: n.server, TLSServerName: lab.APIServiceIP, CertificateAuthority: authorityFile}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {Token: admin.BearerToken}},
			Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
			CurrentContext: "lab",
		}, n.path(kubeconfigFile)),
	)
}
