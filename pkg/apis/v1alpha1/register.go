// Package v1alpha1 holds the outrigger.dev/v1alpha1 API, and the labels and
// annotations that users set or select on.
//
// +kubebuilder:object:generate=true
// +groupName=outrigger.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "outrigger.dev", Version: "v1alpha1"}

// AddToScheme registers every kind of this API.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&ClusterTarget{}, &ClusterTargetList{},
		&Target{}, &TargetList{},
		&ClusterSource{}, &ClusterSourceList{},
		&Source{}, &SourceList{},
		&PodChaperon{}, &PodChaperonList{},
		&PlacementPolicy{}, &PlacementPolicyList{},
		&ClusterPlacementPolicy{}, &ClusterPlacementPolicyList{},
		&GroupPlacement{}, &GroupPlacementList{},
		&FleetSummary{}, &FleetSummaryList{},
		&ClusterSummary{}, &ClusterSummaryList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
