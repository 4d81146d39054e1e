package sweep

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// contents are the copies in a cluster, and what may need them.
type contents struct {
	copies map[copies.Ref]metav1.Object
	// pods are those of every source that have not ended, and those that chaperons are about to make.
	pods []*corev1.Pod
	// services and ingresses are among the copies too.
	services  []corev1.Service
	ingresses []networkingv1.Ingress
	// published are the published copies whose source still has access to them.
	published sets.Set[copies.Ref]
	now       time.Time
}

// unneeded returns the copies that could go. Sources that share a namespace use each other's
// copies where they are alike, so it does not matter whose pod needs one.
func (c *contents) unneeded() sets.Set[copies.Ref] {
	needed, podsIn := c.published.Clone(), map[string][]*corev1.Pod{}
	for _, pod := range c.pods {
		needed.Insert(copies.ReferredToBy(pod)...)
		podsIn[pod.Namespace] = append(podsIn[pod.Namespace], pod)
	}
	serving := sets.New[copies.Ref]()
	for _, service := range c.services {
		if slices.ContainsFunc(podsIn[service.Namespace], func(pod *corev1.Pod) bool { return copies.Selects(&service, pod) }) {
			serving.Insert(refTo(copies.Services, &service))
		}
	}
	for _, ingress := range c.ingresses {
		var backends []copies.Ref
		for name := range copies.Backends(&ingress.Spec) {
			backends = append(backends, copies.Ref{Kind: copies.Services, Namespace: ingress.Namespace, Name: name})
		}
		if ref := refTo(copies.Ingresses, &ingress); needed.Has(ref) || serving.HasAny(backends...) {
			needed.Insert(ref).Insert(backends...)
		}
	}
	needed = needed.Union(serving)
	unneeded := sets.New[copies.Ref]()
	for ref, object := range c.copies {
		used := needed.Has(ref) || ref.MadeByEachCluster()
		switch {
		case ref.Kind == copies.ServiceExports:
			used = needed.Has(refTo(copies.Services, object))
		case ref.Kind == copies.Budgets && copies.Lapsed(object, c.now):
			used = false
		case ref.Kind.Protective():
			used = slices.ContainsFunc(podsIn[ref.Namespace], func(pod *corev1.Pod) bool {
				return pod.Labels[v1alpha1.SourceIDLabel] == object.GetLabels()[v1alpha1.SourceIDLabel]
			})
		}
		if !used && object.GetDeletionTimestamp() == nil {
			unneeded.Insert(ref)
		}
	}
	return unneeded
}

func refTo(kind copies.Kind, object metav1.Object) copies.Ref {
	return copies.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}
