// Package realnode gives a lab's cluster a node with a real kubelet and containerd. The whole test
// process moves into namespaces of its own for that, so the host is left as it was. docs/e2e.md
// is the manual.
package realnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// The components that the node adds to its cluster.
const (
	Containerd = "containerd"
	Kubelet    = "kubelet"
	KubeProxy  = "kube-proxy"
)

const (
	// Address is that of a node which is not Apart. Pods and the lab's processes can all reach it.
	Address = "172.31.0.1"
	// podSubnet is clear of those that the lab's simulated pods use.
	podSubnet = "10.250.0.0/24"
	pool      = "real"
)

// taint keeps off the pods that are meant for simulated nodes, whose images do not exist.
var taint = corev1.Taint{Key: lab.PoolLabel, Value: pool, Effect: corev1.TaintEffectNoSchedule}

// Node is a node that runs containers.
type Node struct {
	Name, Address string
	Cluster       *lab.Cluster
	options       Options
	// machine is the PID that keeps its namespaces, or 0 if it has the lab's. From there, its API server is at server.
	machine int
	server  string
}

// Main is fixture.Main in the namespaces, with a real node in the cluster of that name.
func Main(m *testing.M, options lab.Options, cluster string, use func(*lab.Lab, *Node)) {
	Isolate()
	fixture.Main(m, options, func(l *lab.Lab) {
		var node *Node
		c, err := l.Cluster(cluster)
		if err == nil {
			node, err = Add(context.Background(), c)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "adding the real node:", err)
			os.Exit(1)
		}
		use(l, node)
	})
}

var added atomic.Bool

// Add starts the node, and waits until pods can be scheduled to it. It ends with the lab.
func Add(ctx context.Context, cluster *lab.Cluster) (*Node, error) {
	return AddWith(ctx, cluster, Options{})
}

// AddWith is Add for a node that differs from the usual one.
func AddWith(ctx context.Context, cluster *lab.Cluster, options Options) (*Node, error) {
	if !isolated {
		return nil, errors.New("a kubelet would change the host: call realnode.Isolate first")
	}
	if !options.Apart && added.Swap(true) {
		return nil, errors.New("a process can have only one real node that is not Apart")
	}
	n := &Node{Name: cluster.Name + "-" + pool, Address: Address, Cluster: cluster, options: options, server: cluster.Config.Host}
	steps := []func(context.Context) error{n.connect, n.writeConfig, n.startContainerd, n.startKubelet}
	if options.Apart {
		steps = []func(context.Context) error{n.startMachine, n.writeConfig, n.startContainerd, n.startKubelet, n.startKubeProxy}
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func (n *Node) startContainerd(ctx context.Context) error {
	// Nothing listens there, so a pull fails at once and looks up no registry.
	const closed = "http://127.0.0.1:1"
	args := []string{"HTTPS_PROXY=" + closed, "HTTP_PROXY=" + closed, "NO_PROXY=", "no_proxy=", "containerd", "--config=" + containerdFile}
	err := n.start(ctx, Containerd, "env", args, func(ctx context.Context) error {
		// ctr would wait long for a socket that a dead containerd never makes.
		if _, err := os.Stat(n.path(containerdSocket)); err != nil {
			return err
		}
		_, err := output(n.ctr(ctx, "version"))
		return err
	})
	if err != nil {
		return err
	}
	return errors.Join(n.importBusybox(ctx, pauseImage, []string{"sleep", "infinity"}), n.ImportBusybox(ctx, BusyboxImage))
}

func (n *Node) startKubelet(ctx context.Context) error {
	path, err := kubeletPath()
	if err != nil {
		return err
	}
	args := []string{
		"--config=" + kubeletFile,
		"--kubeconfig=" + kubeconfigFile,
		"--hostname-override=" + n.Name,
		"--node-ip=" + n.Address,
		fmt.Sprintf("--node-labels=%s=%s,%s=%s", lab.PoolLabel, pool, corev1.LabelTopologyRegion, n.Cluster.Region),
		// Its collector counts a container that is about to start as dead, and would then drop the previous one with its log.
		"--maximum-dead-containers-per-container=2",
	}
	if !n.options.Untainted {
		args = append(args, "--register-with-taints="+taint.ToString())
	}
	return n.start(ctx, Kubelet, path, args, n.checkSchedulable)
}

func (n *Node) checkSchedulable(ctx context.Context) error {
	node, err := n.Cluster.Clientset.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			return fmt.Errorf("it is not Ready: %s", condition.Message)
		}
	}
	// A new node has the not-ready taint from the start.
	foreign := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return !t.MatchTaint(&taint) })
	return fixture.Want(!foreign, "it has the taints %v", node.Spec.Taints)
}
