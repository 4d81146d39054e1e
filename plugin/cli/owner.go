package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ExplainOwner gives an account of the pods that an object owns, directly or not. Kind is as kubectl takes it.
func (c *Cluster) ExplainOwner(ctx context.Context, namespace, kind, name string) (*Account, error) {
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.Clientset.Discovery())), c.Clientset.Discovery(), nil)
	gvk, err := mapper.KindFor(schema.ParseGroupResource(strings.ToLower(kind)).WithVersion(""))
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("this cluster has no kind %q: see `kubectl api-resources`", kind)
	} else if err != nil {
		return nil, err
	}
	owner := &metav1.PartialObjectMetadata{}
	owner.SetGroupVersionKind(gvk)
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, owner); err != nil {
		return nil, fmt.Errorf("in namespace %s: %w", namespace, err)
	}
	var all corev1.PodList
	if err := c.List(ctx, &all, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("listing the pods of namespace %s: %w", namespace, err)
	}
	family := &lineage{Cluster: c, namespace: namespace, known: map[types.UID]bool{owner.UID: true}}
	var pods []*corev1.Pod
	for i := range all.Items {
		if family.includes(ctx, all.Items[i].OwnerReferences) {
			pods = append(pods, &all.Items[i])
		}
	}
	if len(pods) == 0 && family.refusal != nil {
		return nil, fmt.Errorf("finding the pods of %s/%s: %w", kind, name, family.refusal)
	}
	account := accountOf(gvk.Kind+" "+namespace+"/"+name, pods, c.viewerIn(ctx, namespace))
	lines := sync.OnceValue(func() map[types.UID]*Line { return c.linesFor(ctx, namespace) })
	for i := range account.Parts {
		if part := &account.Parts[i]; part.HeldUpBy != nil && part.HeldUpBy.Awaits != "" {
			part.HeldUpBy.Line = lines()[part.holder.UID]
		}
	}
	return account, nil
}

// lineage finds out which objects descend from one.
type lineage struct {
	*Cluster
	namespace string
	known     map[types.UID]bool
	// refusal is the first error that has hidden an owner.
	refusal error
}

func (l *lineage) includes(ctx context.Context, owners []metav1.OwnerReference) bool {
	return slices.ContainsFunc(owners, func(ref metav1.OwnerReference) bool {
		if _, seen := l.known[ref.UID]; !seen {
			// This also ends a circle of owners.
			l.known[ref.UID] = false
			object := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind}}
			err := l.Get(ctx, client.ObjectKey{Namespace: l.namespace, Name: ref.Name}, object)
			if l.refusal == nil && !meta.IsNoMatchError(err) {
				l.refusal = client.IgnoreNotFound(err)
			}
			l.known[ref.UID] = err == nil && object.UID == ref.UID && l.includes(ctx, object.OwnerReferences)
		}
		return l.known[ref.UID]
	})
}
