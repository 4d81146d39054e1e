// Package opening says which namespaces of a target are open to ClusterSources. The agent acts
// on that, and the plugin tells it in advance of an upgrade.
package opening

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// ToAll reports whether every ClusterSource may use a namespace.
func ToAll(namespace metav1.Object) bool {
	return namespace.GetLabels()[v1alpha1.EnabledLabel] == "true"
}

// Creator returns the user to whom a namespace is open for having created it, or "".
func Creator(namespace metav1.Object) string {
	if _, decided := namespace.GetLabels()[v1alpha1.EnabledLabel]; decided {
		return ""
	}
	return namespace.GetAnnotations()[v1alpha1.CreatedByAnnotation]
}

// ToAny reports whether some ClusterSource may use a namespace.
func ToAny(namespace metav1.Object) bool {
	return ToAll(namespace) || Creator(namespace) != ""
}

// Needed reports whether a chaperon or a copy is in its namespace by the right of a ClusterSource.
// That of a self target is not, nor that of a Target whose namespace has a Source.
func Needed(object metav1.Object, clusterID types.UID, namespaceHasSource bool) bool {
	marks := object.GetLabels()
	throughSource := namespaceHasSource && names.IsOfTarget(marks[v1alpha1.SourceNodeLabel], object.GetNamespace())
	return marks[v1alpha1.SourceIDLabel] != string(clusterID) && !throughSource
}

// Command returns the command that opens a namespace.
func Command(namespace string) string {
	return fmt.Sprintf("kubectl label namespace %s %s=true --overwrite", namespace, v1alpha1.EnabledLabel)
}

// Closed says that a namespace is not open, for a pod's message.
func Closed(namespace string) string {
	return fmt.Sprintf("namespace %s is not open to this source: in that cluster, create it if need be, and run `%s`", namespace, Command(namespace))
}

// UpgradedAnnotation marks the ClusterRoleBinding of ClusterSources once namespaces are open by their label.
const UpgradedAnnotation = "outrigger.dev/namespaces-by-label"

// Upgraded reports whether that binding has the mark.
func Upgraded(binding *rbacv1.ClusterRoleBinding) bool {
	return metav1.HasAnnotation(binding.ObjectMeta, UpgradedAnnotation)
}

// AtUpgrade returns the namespaces that the upgrade opens, in a cluster whose ClusterSources had
// every namespace: those in use, but for the system's and that of the agent.
func AtUpgrade(ctx context.Context, cluster client.Reader, clusterID types.UID, agentNamespace string) (sets.Set[string], error) {
	var sources v1alpha1.SourceList
	var chaperons v1alpha1.PodChaperonList
	var namespaces corev1.NamespaceList
	if err := errors.Join(cluster.List(ctx, &sources), cluster.List(ctx, &chaperons), cluster.List(ctx, &namespaces)); err != nil {
		return nil, err
	}
	hasSource, used := sets.New[string](), sets.New[string]()
	for _, source := range sources.Items {
		hasSource.Insert(source.Namespace)
	}
	note := func(object metav1.Object) {
		if Needed(object, clusterID, hasSource.Has(object.GetNamespace())) {
			used.Insert(object.GetNamespace())
		}
	}
	for _, chaperon := range chaperons.Items {
		note(&chaperon)
	}
	for _, kind := range copies.All {
		found, err := copies.List(ctx, cluster, kind)
		if err != nil {
			return nil, err
		}
		for _, object := range found {
			note(&object)
		}
	}
	opened := sets.New[string]()
	for _, namespace := range namespaces.Items {
		inUse := used.Has(namespace.Name) || metav1.HasLabel(namespace.ObjectMeta, v1alpha1.SourceIDLabel)
		if inUse && !metav1.HasLabel(namespace.ObjectMeta, v1alpha1.EnabledLabel) && namespace.Name != agentNamespace && !IsSystem(namespace.Name) {
			opened.Insert(namespace.Name)
		}
	}
	return opened, nil
}

// IsSystem reports whether a namespace belongs to Kubernetes itself, or to one of its distributions.
func IsSystem(namespace string) bool {
	return system.MatchString(namespace)
}

var system = regexp.MustCompile(`^(kube|openshift|gke|gmp|aks|eks|cattle|calico|tigera)-|^openshift$`)

// MayBeClosed explains why a target forbids a request about a pod that runs there.
const MayBeClosed = "the target may have closed the namespace to this source"
