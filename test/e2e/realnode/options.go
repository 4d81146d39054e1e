package realnode

import (
	"cmp"
	"time"
)

// Options change a node. The zero value suits a few pods that are made for it.
type Options struct {
	// Untainted opens the node to every pod, for a cluster that has no simulated nodes.
	Untainted bool
	// Overlay spares each container a copy of its image. Only recent kernels put an overlay on
	// tmpfs in a user namespace.
	Overlay bool
	// SyncFrequency is how soon a changed ConfigMap or Secret reaches a volume. The default, a
	// second, is costly with many pods.
	SyncFrequency time.Duration
	// ClusterDNS is the name server that pods are told of. Without one, each pod gets a warning.
	ClusterDNS string
	// HostPorts makes a container's hostPort work, which needs iptables.
	HostPorts bool
	// Apart gives the node a machine of its own and kube-proxy, which need iptables. Each cluster can have one such node.
	Apart bool
}

func (o Options) snapshotter() string {
	if o.Overlay {
		return "overlayfs"
	}
	return "native"
}

func (o Options) morePlugins() string {
	if o.HostPorts {
		return `, {"type": "portmap", "capabilities": {"portMappings": true}}`
	}
	return ""
}

func (o Options) syncFrequency() time.Duration {
	return cmp.Or(o.SyncFrequency, time.Second)
}

func (o Options) clusterDomain() string {
	if o.ClusterDNS == "" {
		return ""
	}
	return "cluster.local"
}
