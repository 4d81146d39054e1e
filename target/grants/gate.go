package grants

import (
	"context"
	"errors"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/opening"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// ErrUpgrading means that the namespaces which are in use have yet to be opened.
var ErrUpgrading = errors.New("the namespaces that are in use have yet to be opened")

// Gate says whether a chaperon's namespace is closed to it. RBAC keeps new offers out of such a
// namespace, but not the candidates that wait there from starting.
type Gate struct {
	// ClusterID and Namespace are the agent's own.
	ClusterID types.UID
	Namespace string

	upgraded atomic.Bool
}

// ClosedTo reports whether a chaperon's pod may no longer start.
func (g *Gate) ClosedTo(ctx context.Context, reader client.Reader, chaperon *v1alpha1.PodChaperon) (bool, error) {
	// Read first: the upgrade may end while the namespace is being read.
	upgraded := g.upgraded.Load()
	closed, err := g.closedTo(ctx, reader, chaperon)
	if closed && !upgraded {
		return false, ErrUpgrading
	}
	return closed, err
}

func (g *Gate) closedTo(ctx context.Context, reader client.Reader, chaperon *v1alpha1.PodChaperon) (bool, error) {
	var namespace corev1.Namespace
	if err := reader.Get(ctx, client.ObjectKey{Name: chaperon.Namespace}, &namespace, client.UnsafeDisableDeepCopy); err != nil || opening.ToAny(&namespace) {
		return false, client.IgnoreNotFound(err)
	}
	var sources v1alpha1.SourceList
	if err := reader.List(ctx, &sources, client.InNamespace(chaperon.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return false, err
	}
	return opening.Needed(chaperon, g.ClusterID, len(sources.Items) > 0), nil
}
