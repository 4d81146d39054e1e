// Package endpointslices writes the EndpointSlices by which a Service leads to another cluster.
package endpointslices

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/names"
)

// New returns an empty slice that goes with its Service. The parts tell it from the Service's others.
func New(service *corev1.Service, manager string, family discoveryv1.AddressType, parts ...string) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: names.Derived(service.Name, slices.Concat([]string{string(service.UID), string(family)}, parts)...),
			Labels:          labels.Set{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: manager},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: service.Name, UID: service.UID}},
		},
		AddressType: family,
	}
}

// Replace makes the wanted slices take the place of the existing ones. It deletes last, so that a Service is not left with none meanwhile.
func Replace(ctx context.Context, cluster client.Writer, existing, wanted []*discoveryv1.EndpointSlice) (err error) {
	named := func(name string) func(*discoveryv1.EndpointSlice) bool {
		return func(slice *discoveryv1.EndpointSlice) bool { return slice.Name == name }
	}
	for _, slice := range wanted {
		i := slices.IndexFunc(existing, named(slice.Name))
		if i < 0 {
			err = errors.Join(err, cluster.Create(ctx, slice))
			continue
		}
		updated := existing[i].DeepCopy()
		updated.Endpoints, updated.Ports = slice.Endpoints, slice.Ports
		updated.Labels, updated.Annotations = labels.Merge(updated.Labels, slice.Labels), labels.Merge(updated.Annotations, slice.Annotations)
		if !equality.Semantic.DeepEqual(updated, existing[i]) {
			err = errors.Join(err, cluster.Update(ctx, updated))
		}
	}
	for _, slice := range existing {
		if !slices.ContainsFunc(wanted, named(slice.Name)) {
			err = errors.Join(err, client.IgnoreNotFound(cluster.Delete(ctx, slice, client.Preconditions{UID: &slice.UID})))
		}
	}
	return err
}
