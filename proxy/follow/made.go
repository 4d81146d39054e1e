package follow

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
)

// made is an object that is worked out for one target, and then copied there as if it were the source's.
type made struct {
	// object has a digest of itself for a version.
	object *unstructured.Unstructured
	// from is the source's object that it stands for.
	from client.Object
	// surveyed has a new session look in its namespace, although no pod may be there.
	surveyed bool
}

func newMade(kind copies.Kind, object, from client.Object) (copies.Ref, *made) {
	// API types always encode.
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	encoded, _ := json.Marshal(fields)
	m := &made{object: &unstructured.Unstructured{Object: fields}, from: from}
	m.object.SetGroupVersionKind(kind.GroupVersionKind())
	m.object.SetResourceVersion(copies.Digest(encoded))
	return copies.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}, m
}
