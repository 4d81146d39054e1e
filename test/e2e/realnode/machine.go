package realnode

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
)

// A node that is Apart has a machine of its own: a network and a mount namespace inside the lab's. All such machines are
// on one bridge, so they reach each other's addresses, and not each other's pods.

// Machine is the component that keeps those namespaces.
const Machine = "machine"

const (
	bridge        = "machines"
	bridgeAddress = "172.29.0.1"
)

var machines atomic.Int32

var makeBridge = sync.OnceValue(func() error {
	return errors.Join(runIP("link", "add", bridge, "type", "bridge"), runIP("address", "add", bridgeAddress+"/24", "dev", bridge), runIP("link", "set", bridge, "up"))
})

func (n *Node) startMachine(ctx context.Context) error {
	const script = `mount -t tmpfs tmpfs /run && mount -t tmpfs tmpfs /var/lib && mount -t tmpfs tmpfs /var/log &&
mount --make-rshared / && ip link set lo up && touch /run/machine && exec sleep infinity`
	unshare, err := exec.LookPath("unshare")
	if err := errors.Join(err, makeBridge()); err != nil {
		return err
	}
	err = n.Cluster.StartComponent(ctx, Machine, unshare, []string{"--net", "--mount", "sh", "-c", script}, func(context.Context) error {
		n.machine = n.Cluster.PIDs(Machine)[0]
		_, err := os.Stat(n.path("/run/machine"))
		return err
	})
	if err != nil {
		return err
	}
	serial := machines.Add(1)
	n.Address = fmt.Sprint("172.29.0.", 1+serial)
	link := fmt.Sprint("machine-", serial)
	if err := runIP("link", "add", link, "master", bridge, "up", "type", "veth", "peer", "name", "eth0", "netns", strconv.Itoa(n.machine)); err != nil {
		return err
	}
	for _, step := range [][]string{{"address", "add", n.Address + "/24", "dev", "eth0"}, {"link", "set", "eth0", "up"}, {"route", "add", "default", "via", bridgeAddress}} {
		if _, err := output(n.command(ctx, "ip", step...)); err != nil {
			return err
		}
	}
	server, err := forward(net.JoinHostPort(bridgeAddress, "0"), n.Cluster)
	n.server = "https://" + server
	return err
}

// startKubeProxy runs the real one, which leaves alone the kernel's settings that a user namespace cannot change.
func (n *Node) startKubeProxy(ctx context.Context) error {
	kubelet, err := kubeletPath()
	if err != nil {
		return err
	}
	return n.start(ctx, KubeProxy, filepath.Join(filepath.Dir(kubelet), KubeProxy), []string{
		"--kubeconfig=" + kubeconfigFile, "--hostname-override=" + n.Name, "--cluster-cidr=" + podSubnet, "--oom-score-adj=0",
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0", "--iptables-localhost-nodeports=false",
	}, func(ctx context.Context) error {
		_, err := output(n.command(ctx, "iptables", "--table", "nat", "--list", "KUBE-NODEPORTS"))
		return err
	})
}

// onMachine returns a command line that runs a program where the node is.
func (n *Node) onMachine(program string, args []string) []string {
	if n.machine == 0 {
		return append([]string{program}, args...)
	}
	return slices.Concat([]string{"nsenter", "--target", strconv.Itoa(n.machine), "--net", "--mount", program}, args)
}

func (n *Node) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	line := n.onMachine(program, args)
	return exec.CommandContext(ctx, line[0], line[1:]...)
}

func (n *Node) start(ctx context.Context, component, program string, args []string, ready func(context.Context) error) error {
	line := n.onMachine(program, args)
	path, err := exec.LookPath(line[0])
	if err != nil {
		return err
	}
	return n.Cluster.StartComponent(ctx, component, path, line[1:], ready)
}

// path returns where this process finds a file of the node's.
func (n *Node) path(file string) string {
	if n.machine == 0 {
		return file
	}
	return filepath.Join("/proc", strconv.Itoa(n.machine), "root", file)
}
