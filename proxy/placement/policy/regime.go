package policy

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
)

// regime is all the ClusterPlacementPolicies at one time. It remembers which namespaces are under
// each, as there may be a thousand to count in a cycle.
type regime struct {
	all        clusterPolicies
	namespaces corelisters.NamespaceLister

	mu       sync.Mutex
	verdicts map[string]verdict
	// members holds sets that are never modified. It is emptied when a verdict changes.
	members map[scope]sets.Set[string]
}

// verdict is the policies that apply to one version of a namespace.
type verdict struct {
	namespace *corev1.Namespace
	policies  clusterPolicies
}

func newRegime(all clusterPolicies, namespaces corelisters.NamespaceLister) *regime {
	return &regime{all: all, namespaces: namespaces, verdicts: map[string]verdict{}, members: map[scope]sets.Set[string]{}}
}

// governing asks the lister each time. A handler might lag, and a new namespace's first pods would then be under no policy.
func (r *regime) governing(name string) clusterPolicies {
	if len(r.all) == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.governingLocked(name)
}

func (r *regime) governingLocked(name string) clusterPolicies {
	namespace, err := r.namespaces.Get(name)
	if err != nil {
		delete(r.verdicts, name)
		return nil
	}
	if r.verdicts[name].namespace != namespace {
		r.verdicts[name] = verdict{namespace, r.all.governing(namespace.Labels)}
		clear(r.members)
	}
	return r.verdicts[name].policies
}

func (r *regime) namespacesIn(s scope) sets.Set[string] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.members[s] == nil {
		members := sets.New[string]()
		// Listing a cache cannot fail.
		all, _ := r.namespaces.List(labels.Everything())
		for _, namespace := range all {
			if s.has(r.governingLocked(namespace.Name)) {
				members.Insert(namespace.Name)
			}
		}
		r.members[s] = members
	}
	return r.members[s]
}
