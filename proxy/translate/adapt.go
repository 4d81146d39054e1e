package translate

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/affinity"
)

// Adaptation is what a pod gets in one place and not in another.
type Adaptation struct {
	SchedulerName string
	NodeSelector  labels.Set
	Affinity      *corev1.Affinity
}

// ApplyTo changes a template that the caller owns.
func (a Adaptation) ApplyTo(template *corev1.PodTemplateSpec) {
	spec := &template.Spec
	spec.SchedulerName = cmp.Or(a.SchedulerName, spec.SchedulerName)
	spec.Affinity = affinity.And(spec.Affinity, a.Affinity)
	if len(a.NodeSelector) > 0 {
		spec.NodeSelector = labels.Merge(spec.NodeSelector, a.NodeSelector)
	}
}
