package translate

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Gang describes the PodGroup that a target should make, or says why none would do.
func Gang(group podgroup.Group) (*v1alpha1.Gang, error) {
	spec, _, err := unstructured.NestedMap(group.Object, "spec")
	if err != nil {
		return nil, err
	}
	for _, field := range []string{"resourceClaims", "parentCompositePodGroupName"} {
		if _, used := spec[field]; used {
			return nil, fmt.Errorf("PodGroup %s has spec.%s, which cannot follow it to another cluster", group.GetName(), field)
		}
	}
	// minResources is checked against today's nodes, so it would prevent a scale-up.
	// The target works out the priority itself, and has no Workload.
	for _, field := range []string{"minResources", "priority", "preemptionPolicy", "workloadRef"} {
		delete(spec, field)
	}
	if spec == nil {
		spec = map[string]any{}
	}
	encoded, err := json.Marshal(spec)
	return &v1alpha1.Gang{APIGroup: string(group.Ref().API), Name: group.GetName(), Spec: runtime.RawExtension{Raw: encoded}}, err
}
