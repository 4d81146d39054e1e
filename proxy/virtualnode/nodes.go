// Package virtualnode shows each target in the source as a Node.
package virtualnode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// finalizer keeps a node that is deleted while Outrigger is down. Without the
// node, its pods would be collected within a minute.
const finalizer = "outrigger.dev/virtual-node"

// driftPause is the least time between two writes for small losses of room.
const driftPause = 30 * time.Second

// ErrNameTaken means that a node of that name exists, and is not a virtual node.
var ErrNameTaken = errors.New("the name is taken by a node that is not a virtual node")

// Nodes keeps the virtual nodes. Calls for one node must not overlap.
type Nodes struct {
	client kubernetes.Interface
	cached corelisters.NodeLister
	// lifetime bounds the kubelets, which outlive the calls that start them.
	lifetime context.Context
	source   *source
	// providerIDSet says that the operator chose it.
	providerIDSet bool

	mu       sync.Mutex
	kubelets map[string]*kubelet
}

// New returns Nodes that work until ctx ends. The lister shows the virtual nodes. With no
// provider ID, theirs has the form of the real nodes'.
func New(ctx context.Context, clientset kubernetes.Interface, lister corelisters.NodeLister, providerID string) *Nodes {
	return &Nodes{
		client: clientset, cached: lister, lifetime: ctx, source: &source{client: clientset, providerID: providerID}, providerIDSet: providerID != "",
		kubelets: map[string]*kubelet{},
	}
}

// Outcome says what Sync has changed, and when to call it again.
type Outcome struct {
	// Current is false while the status is being written, in the background.
	Current bool
	// RecheckIn, unless it is zero, is when a small loss of room falls due.
	RecheckIn time.Duration
	// Turned is the node, if it has just gained or lost the taint of a silent target. It is set despite an error too.
	Turned *corev1.Node
}

// Sync makes a target's node exist and look as it should.
func (n *Nodes) Sync(ctx context.Context, target *Target) (outcome Outcome, err error) {
	if target.sourceVersion, target.providerID, err = n.source.facts(ctx, target.Node); err != nil {
		return outcome, err
	}
	node, err := n.ensure(ctx, target)
	if err != nil {
		return outcome, err
	}
	if n.providerIDSet && node.Spec.ProviderID != "" && node.Spec.ProviderID != target.providerID {
		// It cannot change, so the node is replaced. Its event brings the next call.
		return outcome, n.client.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(node.UID))})
	}
	now := time.Now()
	updated := node.DeepCopy()
	updated.Spec.ProviderID = cmp.Or(node.Spec.ProviderID, target.providerID)
	updated.Spec.Taints = target.taints(node.Spec.Taints, now)
	metav1.SetMetaDataLabel(&updated.ObjectMeta, v1alpha1.VirtualNodeLabel, "true")
	if !slices.Contains(updated.Finalizers, finalizer) {
		updated.Finalizers = append(updated.Finalizers, finalizer)
	}
	if !equality.Semantic.DeepEqual(node, updated) {
		turns := showsSilence(node) != showsSilence(updated)
		if node, err = n.client.CoreV1().Nodes().Update(ctx, updated, metav1.UpdateOptions{}); err != nil {
			return outcome, err
		}
		if turns {
			outcome.Turned = node
		}
	}
	description := target.describe(node, now)
	if target.Summary != nil {
		outcome.RecheckIn = n.putOffDrift(description, target.Summary.Free, now)
	}
	outcome.Current, err = n.describe(node, description, now)
	return outcome, err
}

func showsSilence(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == v1alpha1.UnreachableTaintKey })
}

// putOffDrift keeps the last allocatable in a description for a while, if the new one is
// a little less, and returns for how long. In a busy target it changes every second.
func (n *Nodes) putOffDrift(description *corev1.Node, free corev1.ResourceList, now time.Time) time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	k := n.kubelets[description.Name]
	if k == nil {
		return 0
	}
	last, next := &k.described.Status, &description.Status
	wait := k.describedAt.Add(driftPause).Sub(now)
	if wait <= 0 || !quota.Equals(last.Capacity, next.Capacity) || !drifted(last.Allocatable, next.Allocatable, free) {
		return 0
	}
	next.Allocatable = last.Allocatable
	return wait
}

// drifted reports whether amounts have fallen, but each by under a tenth of what is free. To
// show too much only sways scores, as the summary is checked too. Too little would hide room.
func drifted(shown, actual, free corev1.ResourceList) bool {
	for name, fall := range quota.Subtract(shown, actual) {
		if left := free[name]; fall.Sign() < 0 || fall.Sign() > 0 && 10*fall.AsApproximateFloat64() >= left.AsApproximateFloat64() {
			return false
		}
	}
	return !quota.Equals(shown, actual)
}

// ensure returns the node, and replaces one that was deleted. Pods are collected
// only when their node has been missing for 40 s.
func (n *Nodes) ensure(ctx context.Context, target *Target) (*corev1.Node, error) {
	node, err := n.get(ctx, target.Node)
	if err != nil {
		return nil, err
	}
	if node == nil || node.DeletionTimestamp != nil {
		if node, err = n.replace(ctx, target, node); err != nil {
			return nil, err
		}
	}
	return node, target.Handover.Clear(ctx)
}

// replace takes the node that is being deleted, or nil if there is none.
func (n *Nodes) replace(ctx context.Context, target *Target, previous *corev1.Node) (_ *corev1.Node, err error) {
	if previous == nil {
		previous = &corev1.Node{}
		previous.Spec, err = target.Handover.Load(ctx)
	} else if err = target.Handover.Save(ctx, previous.Spec); err == nil {
		err = n.release(ctx, previous)
	}
	if err != nil {
		return nil, err
	}
	return n.client.CoreV1().Nodes().Create(ctx, target.successorOf(previous, time.Now()), metav1.CreateOptions{})
}

// get returns a virtual node, or nil if there is no node of that name.
func (n *Nodes) get(ctx context.Context, name string) (*corev1.Node, error) {
	if node, err := n.cached.Get(name); err == nil {
		return node, nil
	}
	node, err := n.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	case !metav1.HasLabel(node.ObjectMeta, v1alpha1.VirtualNodeLabel) && !slices.Contains(node.Finalizers, finalizer):
		return nil, fmt.Errorf("node %s: %w", name, ErrNameTaken)
	default:
		return node, nil
	}
}

func (n *Nodes) describe(node, description *corev1.Node, now time.Time) (current bool, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	k := n.kubelets[node.Name]
	if k == nil || k.uid != node.UID || !k.running() {
		// The lease is owned by one Node object, so a new one needs a new kubelet.
		if k != nil {
			k.stop()
		}
		if k, err = startKubelet(n.lifetime, n.client, node.UID, description.DeepCopy()); err != nil {
			return false, err
		}
		k.described, k.describedAt, n.kubelets[node.Name] = description, now, k
		return false, nil
	}
	// Only a comparison with the last description shows a label or resource that is to go.
	if shows(node, description) && shows(description, k.described) && slices.Equal(description.Status.DeclaredFeatures, k.described.Status.DeclaredFeatures) {
		return true, nil
	}
	k.described, k.describedAt = description, now
	k.report(description.DeepCopy())
	return false, nil
}

// shows reports whether a node has all that its description says. What others have
// added does not count, because no patch of ours would remove it.
func shows(node, description *corev1.Node) bool {
	have, want := &node.Status, &description.Status
	return labels.SelectorFromValidatedSet(description.Labels).Matches(labels.Set(node.Labels)) &&
		quota.Equals(quota.Mask(have.Capacity, quota.ResourceNames(want.Capacity)), want.Capacity) &&
		quota.Equals(quota.Mask(have.Allocatable, quota.ResourceNames(want.Allocatable)), want.Allocatable) &&
		have.NodeInfo.KubeletVersion == want.NodeInfo.KubeletVersion &&
		(want.Addresses == nil || slices.Contains(have.Addresses, want.Addresses[0]) && have.DaemonEndpoints == want.DaemonEndpoints) &&
		!slices.ContainsFunc(want.Conditions, func(c corev1.NodeCondition) bool {
			old := findCondition(node, c.Type)
			return old == nil || old.Status != c.Status || old.Message != c.Message
		})
}

// Remove deletes a virtual node, if there is one of that name.
func (n *Nodes) Remove(ctx context.Context, name string) error {
	n.mu.Lock()
	if k := n.kubelets[name]; k != nil {
		k.stop()
		delete(n.kubelets, name)
	}
	n.mu.Unlock()

	node, err := n.get(ctx, name)
	if errors.Is(err, ErrNameTaken) || err == nil && node == nil {
		return nil
	}
	if err == nil {
		err = n.release(ctx, node)
	}
	if err == nil {
		err = n.client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(node.UID))})
	}
	return client.IgnoreNotFound(err)
}

func (n *Nodes) release(ctx context.Context, node *corev1.Node) error {
	if !slices.Contains(node.Finalizers, finalizer) {
		return nil
	}
	node = node.DeepCopy()
	node.Finalizers = slices.DeleteFunc(node.Finalizers, func(f string) bool { return f == finalizer })
	_, err := n.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	return client.IgnoreNotFound(err)
}
