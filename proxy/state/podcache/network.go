package podcache

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/podranges"
)

// Network is what is known of the source's own addresses: the ranges of its pods, and one for each real node.
type Network struct {
	nodes cache.SharedIndexInformer
	// grown has a signal when the ranges have.
	grown chan struct{}

	mu     sync.Mutex
	ranges podranges.Ranges
}

func newNetwork(client kubernetes.Interface) *Network {
	n := &Network{grown: make(chan struct{}, 1), nodes: coreinformers.NewFilteredNodeInformer(client, 0, nil, func(options *metav1.ListOptions) {
		options.LabelSelector = names.NodeTypeLabel + "!=" + names.NodeTypeVirtual
	})}
	// This fails only for an informer that has been started.
	_ = n.nodes.SetTransform(func(obj any) (any, error) {
		node := obj.(*corev1.Node)
		n.add(podranges.Parse(node.Spec.PodCIDRs))
		internal := slices.DeleteFunc(node.Status.Addresses, func(address corev1.NodeAddress) bool { return address.Type != corev1.NodeInternalIP })
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion}, Status: corev1.NodeStatus{Addresses: internal}}, nil
	})
	return n
}

func (n *Network) add(seen podranges.Ranges) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.ranges.Cover(seen) {
		n.ranges = n.ranges.With(seen...)
		select {
		case n.grown <- struct{}{}:
		default:
		}
	}
}

// Follow reports the ranges once every node has been seen, and then returns. It reports each later change until ctx ends.
func (n *Network) Follow(ctx context.Context, report func(podranges.Ranges)) {
	tell := func() {
		n.mu.Lock()
		ranges := n.ranges
		n.mu.Unlock()
		report(ranges)
	}
	go n.nodes.RunWithContext(ctx)
	cache.WaitFor(ctx, "", n.nodes.HasSyncedChecker())
	tell()
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-n.grown:
				tell()
			}
		}
	}()
}

// AddressOf returns the internal address of a real node, or "".
func (n *Network) AddressOf(name string) string {
	obj, _, _ := n.nodes.GetStore().GetByKey(name) // A store has no errors.
	if node, found := obj.(*corev1.Node); found && len(node.Status.Addresses) > 0 {
		return node.Status.Addresses[0].Address
	}
	return ""
}
