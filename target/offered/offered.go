// Package offered makes the copy of a Service that a source offers lead to that source.
package offered

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/endpointslices"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// CacheLimits keep a manager's cache to the copies of Services, and the agent's own slices. Setup needs them.
func CacheLimits() map[client.Object]cache.ByObject {
	copied, _ := labels.NewRequirement(v1alpha1.SourceIDLabel, selection.Exists, nil) // The key is valid.
	return map[client.Object]cache.ByObject{
		&corev1.Service{}:            {Label: labels.NewSelector().Add(*copied)},
		&discoveryv1.EndpointSlice{}: {Label: labels.SelectorFromSet(labels.Set{discoveryv1.LabelManagedBy: names.AgentSlices})},
	}
}

// Setup adds the controller to mgr.
func Setup(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).Named("offered").
		For(&corev1.Service{}).Owns(&discoveryv1.EndpointSlice{}, builder.MatchEveryOwner).
		Complete(reconciler{mgr.GetClient()})
}

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var service corev1.Service
	var list discoveryv1.EndpointSliceList
	if err := r.Get(ctx, request.NamespacedName, &service); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	if err := r.List(ctx, &list, client.InNamespace(request.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: request.Name}); err != nil {
		return ctrl.Result{}, err
	}
	existing := make([]*discoveryv1.EndpointSlice, len(list.Items))
	for i := range list.Items {
		existing[i] = &list.Items[i]
	}
	err := endpointslices.Replace(ctx, r, existing, slicesOf(&service))
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return ctrl.Result{RequeueAfter: time.Second}, nil // The cache is behind.
	}
	return ctrl.Result{}, err
}

// slicesOf returns none for a Service that can be reached from outside, or a source could open any address in this cluster to the world.
func slicesOf(service *corev1.Service) (wanted []*discoveryv1.EndpointSlice) {
	var all []copies.Endpoints
	private := service.Spec.Type == corev1.ServiceTypeClusterIP && len(service.Spec.ExternalIPs) == 0
	if !copies.Is(service) || !private || len(service.Spec.Selector) > 0 || json.Unmarshal([]byte(service.Annotations[copies.EndpointsAnnotation]), &all) != nil {
		return nil
	}
	for i, endpoints := range all[:min(len(all), copies.MaxEndpoints)] {
		if len(endpoints.Addresses) == 0 {
			continue
		}
		slice := endpointslices.New(service, names.AgentSlices, copies.AddressTypeOf(endpoints.Addresses[0]), strconv.Itoa(i))
		slice.Ports = endpoints.Ports
		for _, address := range endpoints.Addresses[:min(len(endpoints.Addresses), copies.MaxAddresses)] {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address.String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}})
		}
		wanted = append(wanted, slice)
	}
	return wanted
}
