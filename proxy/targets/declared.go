package targets

import (
	"cmp"
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleet"
)

// Indexes of the cache, on both kinds of target.
const (
	byNode   = "virtualNode"
	bySecret = "kubeconfigSecret"
)

// declared is a ClusterTarget or a Target.
type declared struct {
	client.Object
	spec   *v1alpha1.TargetSpec
	status *v1alpha1.TargetStatus
}

func declaredOf(obj client.Object) *declared {
	if target, ok := obj.(*v1alpha1.Target); ok {
		return &declared{target, &target.Spec, &target.Status}
	}
	target := obj.(*v1alpha1.ClusterTarget)
	return &declared{target, &target.Spec, &target.Status}
}

func (d *declared) node() string {
	return names.VirtualNode(d.GetNamespace(), d.GetName())
}

// secret returns the name of the kubeconfig's Secret. That of a Target is always
// in its own namespace, whatever was stored.
func (d *declared) secret() client.ObjectKey {
	ref := d.spec.KubeconfigSecret
	return client.ObjectKey{Namespace: cmp.Or(d.GetNamespace(), ref.Namespace), Name: ref.Name}
}

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	for _, kind := range []client.Object{&v1alpha1.ClusterTarget{}, &v1alpha1.Target{}} {
		err := indexer.IndexField(ctx, kind, byNode, func(obj client.Object) []string { return []string{declaredOf(obj).node()} })
		if err != nil {
			return err
		}
		err = indexer.IndexField(ctx, kind, bySecret, func(obj client.Object) []string {
			if d := declaredOf(obj); d.spec.KubeconfigSecret != nil {
				return []string{d.secret().String()}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// find lists both kinds of target, ClusterTargets first.
func find(ctx context.Context, reader client.Reader, options ...client.ListOption) ([]*declared, error) {
	var clusterTargets v1alpha1.ClusterTargetList
	var targets v1alpha1.TargetList
	for _, list := range []client.ObjectList{&clusterTargets, &targets} {
		if err := reader.List(ctx, list, options...); err != nil {
			return nil, err
		}
	}
	var found []*declared
	for i := range clusterTargets.Items {
		found = append(found, declaredOf(&clusterTargets.Items[i]))
	}
	for i := range targets.Items {
		found = append(found, declaredOf(&targets.Items[i]))
	}
	return found, nil
}

// Declared returns a function that reports whether a Target exists for a virtual
// node. When in doubt it says yes, because "no" ends that node's pods.
func Declared(ctx context.Context, reader client.Reader) func(node string) bool {
	return func(node string) bool {
		found, err := find(ctx, reader, client.MatchingFields{byNode: node})
		return err != nil || len(found) > 0
	}
}

// AllTried reports whether the first attempt to reach each target has ended.
func AllTried(ctx context.Context, reader client.Reader, members *fleet.Fleet) bool {
	all, err := find(ctx, reader)
	return err == nil && !slices.ContainsFunc(all, func(target *declared) bool {
		state := members.Get(target.node())
		return state == nil || state.Connecting()
	})
}
