// Package elasticquota reads the ElasticQuotas of scheduler-plugins' API. The CRD may be
// someone else's, and admit what no Quantity can hold, so they are watched unstructured.
package elasticquota

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"outrigger.dev/outrigger/internal/resources"
)

// PodReasonQuotaExceeded is the reason of PodScheduled=False for a pod that a quota holds back.
// Autoscalers buy nodes for the reason Unschedulable, and no node would help this pod.
const PodReasonQuotaExceeded = "QuotaExceeded"

// Resource and Kind name the API.
var (
	Resource = schema.GroupVersionResource{Group: "scheduling.x-k8s.io", Version: "v1alpha1", Resource: "elasticquotas"}
	Kind     = Resource.GroupVersion().WithKind("ElasticQuota")
)

// ElasticQuota is a namespace's share of a cluster.
type ElasticQuota struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status"`
}

// Spec holds the bounds.
type Spec struct {
	// Min is what the namespace is guaranteed. Others may borrow it while it is idle.
	Min corev1.ResourceList `json:"min,omitempty"`
	// Max is the most that it may use, borrowing included.
	Max corev1.ResourceList `json:"max,omitempty"`
}

// Status is written by the scheduler.
type Status struct {
	// Used is what the namespace's bound pods request.
	Used corev1.ResourceList `json:"used,omitempty"`
}

// From converts an object. The quota is usable even if there is an error, which names each
// quantity that is malformed or negative. Those count as 0, so that a slip in a max lifts no limit.
func From(object *unstructured.Unstructured) (*ElasticQuota, error) {
	var faults []error
	list := func(parent, field string) corev1.ResourceList {
		found, _, err := unstructured.NestedFieldNoCopy(object.Object, parent, field)
		values, isMap := found.(map[string]any)
		if err != nil || found != nil && !isMap {
			faults = append(faults, fmt.Errorf("%s.%s is ignored: make it a map from resources to quantities", parent, field))
		}
		if len(values) == 0 {
			return nil
		}
		list := make(corev1.ResourceList, len(values))
		for _, name := range slices.Sorted(maps.Keys(values)) {
			quantity, ok := resources.Parse(corev1.ResourceName(name), fmt.Sprint(values[name]))
			if !ok {
				faults = append(faults, fmt.Errorf("%s.%s[%.100q] counts as 0: make it a quantity that is not negative, such as 8 or 64Gi", parent, field, name))
			}
			list[corev1.ResourceName(name)] = quantity
		}
		return list
	}
	quota := &ElasticQuota{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
			ResourceVersion: object.GetResourceVersion(), CreationTimestamp: object.GetCreationTimestamp(),
		},
		Spec:   Spec{Min: list("spec", "min"), Max: list("spec", "max")},
		Status: Status{Used: list("status", "used")},
	}
	if len(faults) > 0 {
		return quota, fmt.Errorf("ElasticQuota %s/%s: %w", quota.Namespace, quota.Name, errors.Join(faults...))
	}
	return quota, nil
}

// Read is From for a cache, which has nobody to return an error to.
func Read(object *unstructured.Unstructured) *ElasticQuota {
	quota, err := From(object)
	if err != nil {
		klog.Background().Error(err, "An ElasticQuota has faults")
	}
	return quota
}
