package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/opening"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/protocol"
)

// checkNamespaces lists, in a target, the namespaces that have a source's pods and are closed, or will be.
func (c *Cluster) checkNamespaces(ctx context.Context, t declared.Target, source *holdings, name string) []Check {
	if t.GetNamespace() != "" {
		return nil
	}
	used := sets.New[string]()
	for _, pod := range source.pods {
		if claim := protocol.ClaimOf(pod); claim != nil && claim.Node == t.Node() && !podstatus.Terminal(&pod.Status) {
			used.Insert(pod.Namespace)
		}
	}
	open, err := c.openNamespaces(ctx)
	if err != nil {
		// The source's credentials see no namespace. An upgrade opens all that are in use, but the system's.
		open = sets.New(slices.DeleteFunc(used.UnsortedList(), opening.IsSystem)...)
		for namespace := range used {
			if c.checkPermissions(ctx, "", namespace, "", "create podchaperons.outrigger.dev").Result == resultFailed {
				open.Delete(namespace)
			}
		}
	}
	return closedWarnings(name, used.Difference(open))
}

// openNamespaces returns those of a target that are open, or that its upgrade will open.
func (c *Cluster) openNamespaces(ctx context.Context) (sets.Set[string], error) {
	var namespaces corev1.NamespaceList
	var binding rbacv1.ClusterRoleBinding
	agentNamespace, err := c.installedIn(ctx, names.Agent)
	if err := errors.Join(err, c.List(ctx, &namespaces), c.Get(ctx, client.ObjectKey{Name: names.SourceRole}, &binding)); err != nil {
		return nil, err
	}
	open := sets.New[string]()
	if !opening.Upgraded(&binding) {
		id, err := c.id(ctx)
		if err != nil {
			return nil, err
		}
		if open, err = opening.AtUpgrade(ctx, c, types.UID(id), agentNamespace); err != nil {
			return nil, err
		}
	}
	for _, namespace := range namespaces.Items {
		if opening.ToAny(&namespace) {
			open.Insert(namespace.Name)
		}
	}
	return open, nil
}

func closedWarnings(name string, namespaces sets.Set[string]) []Check {
	var findings []string
	for namespace := range namespaces {
		findings = append(findings, "namespace "+namespace+" has a source's pods and is not open, so it takes no new ones")
	}
	return warnings(name, "to open it, run `"+opening.Command("NAME")+"` in the target", findings)
}

// checkAgent is for a cluster that is only a target.
func (c *Cluster) checkAgent(ctx context.Context, namespace string) []Check {
	holder, err := c.leading(ctx, namespace, names.Agent)
	leader := passed("%s leads", holder)
	if err != nil {
		leader = failed(err, fmt.Sprintf("see why with `kubectl describe pods --namespace %s --selector app.kubernetes.io/component=agent`", namespace))
	}
	return append([]Check{leader.named("agent"), c.checkRelease().named("Kubernetes")}, c.checkOwnNamespaces(ctx)...)
}

// checkOwnNamespaces lists the namespaces of this cluster that have any source's pods and are closed, or will be.
func (c *Cluster) checkOwnNamespaces(ctx context.Context) []Check {
	var chaperons v1alpha1.PodChaperonList
	var sources v1alpha1.SourceList
	id, idErr := c.id(ctx)
	open, err := c.openNamespaces(ctx)
	if err := errors.Join(idErr, err, c.List(ctx, &chaperons), c.List(ctx, &sources)); err != nil {
		return []Check{skipped("%v", err).named("namespaces")}
	}
	closed := sets.New[string]()
	for _, chaperon := range chaperons.Items {
		hasSource := slices.ContainsFunc(sources.Items, func(s v1alpha1.Source) bool { return s.Namespace == chaperon.Namespace })
		if !open.Has(chaperon.Namespace) && opening.Needed(&chaperon, types.UID(id), hasSource) {
			closed.Insert(chaperon.Namespace)
		}
	}
	return append([]Check{passed("open to ClusterSources: %d", len(open)).named("namespaces")}, closedWarnings("namespaces", closed)...)
}
