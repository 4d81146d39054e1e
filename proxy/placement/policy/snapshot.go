package policy

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/state"
)

// Snapshot returns a Controller that answers from objects which were read once. It cannot be started.
func Snapshot(own []v1alpha1.PlacementPolicy, platform []v1alpha1.ClusterPlacementPolicy, namespaces []corev1.Namespace, virtual []corev1.Node, pods *state.State) *Controller {
	nodes, allNamespaces := corelisters.NewNodeLister(indexerOf(virtual)), corelisters.NewNamespaceLister(indexerOf(namespaces))
	c := &Controller{pods: pods, nodes: nodes, policies: map[string][]*Policy{}, cluster: &clusterController{pods: pods, nodes: nodes, namespaces: allNamespaces}}
	for i := range own {
		c.policies[own[i].Namespace] = append(c.policies[own[i].Namespace], Parse(&own[i]))
	}
	var all clusterPolicies
	for i := range platform {
		all = append(all, parseCluster(&platform[i]))
	}
	slices.SortFunc(all, func(a, b *clusterPolicy) int { return cmp.Compare(a.Name, b.Name) })
	c.cluster.current.Store(newRegime(all, allNamespaces))
	return c
}

func indexerOf[T any](objects []T) cache.Indexer {
	indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	for i := range objects {
		_ = indexer.Add(&objects[i]) // An API object always has a key.
	}
	return indexer
}
