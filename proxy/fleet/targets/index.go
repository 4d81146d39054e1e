package targets

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
)

// Indexes of the cache, on both kinds of target.
const (
	byNode   = "virtualNode"
	bySecret = "kubeconfigSecret"
)

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	for _, kind := range []client.Object{&v1alpha1.ClusterTarget{}, &v1alpha1.Target{}} {
		err := indexer.IndexField(ctx, kind, byNode, func(obj client.Object) []string { return []string{declared.Of(obj).Node()} })
		if err != nil {
			return err
		}
		err = indexer.IndexField(ctx, kind, bySecret, func(obj client.Object) []string {
			if d := declared.Of(obj); d.Spec.KubeconfigSecret != nil {
				return []string{d.Secret().String()}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Declared returns a function that reports whether a Target exists for a virtual
// node. When in doubt it says yes, because "no" ends that node's pods.
func Declared(ctx context.Context, reader client.Reader) func(node string) bool {
	return func(node string) bool {
		found, err := declared.List(ctx, reader, client.MatchingFields{byNode: node})
		return err != nil || len(found) > 0
	}
}

// AllTried reports whether the first attempt to reach each target has ended.
func AllTried(ctx context.Context, reader client.Reader, members *fleet.Fleet) bool {
	all, err := declared.List(ctx, reader)
	return err == nil && !slices.ContainsFunc(all, func(target declared.Target) bool {
		state := members.Get(target.Node())
		return state == nil || state.Connecting()
	})
}
