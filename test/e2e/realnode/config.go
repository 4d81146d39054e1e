package realnode

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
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
  "plugins": [{"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": %q}}%s]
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

func (n *Node) writeConfig() error {
	if err := os.MkdirAll(filepath.Dir(cniFile), 0o700); err != nil {
		return err
	}
	admin := n.Cluster.Config
	return errors.Join(
		os.WriteFile(containerdFile, fmt.Appendf(nil, containerdConfig, pauseImage, n.options.snapshotter(), cniDir(), filepath.Dir(cniFile)), 0o600),
		os.WriteFile(cniFile, fmt.Appendf(nil, cniConfig, podSubnet, n.options.morePlugins()), 0o600),
		os.WriteFile(kubeletFile, fmt.Appendf(nil, kubeletConfig, Address, containerdSocket, authorityFile, n.Cluster.LogPath("pods"),
			n.options.syncFrequency(), n.options.ClusterDNS, n.options.clusterDomain()), 0o600),
		os.WriteFile(authorityFile, admin.CAData, 0o600),
		clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: admin.Host, CertificateAuthority: authorityFile}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {Token: admin.BearerToken}},
			Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
			CurrentContext: "lab",
		}, kubeconfigFile),
	)
}
