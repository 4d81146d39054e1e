package optional

import (
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// DRA describes a resource of resource.k8s.io/v1, which a cluster before 1.34 lacks as it would a CRD.
func DRA[T any](resource string) CRD[T] {
	return CRD[T]{
		Resource: resourcev1.SchemeGroupVersion.WithResource(resource), IfMissing: "devices are counted from Kubernetes 1.34 on",
		Parse: func(object *unstructured.Unstructured) *T {
			parsed := new(T)
			object.SetManagedFields(nil)
			_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, parsed) // The API server has validated it.
			return parsed
		},
	}
}
