package dispatch

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// priorityClassOf describes the class that a template names, if the source has it.
func (d *Dispatcher) priorityClassOf(spec *corev1.PodSpec, named bool) *v1alpha1.PriorityClass {
	class, err := d.priorityClasses.Get(spec.PriorityClassName)
	if err != nil {
		return nil
	}
	return &v1alpha1.PriorityClass{Value: class.Value, PreemptionPolicy: class.PreemptionPolicy, GlobalDefault: class.GlobalDefault && !named}
}

// runtimeClassOf describes the class that a template names, if the source has it.
func (d *Dispatcher) runtimeClassOf(spec *corev1.PodSpec) *v1alpha1.RuntimeClass {
	class, err := d.runtimeClasses.Get(ptr.Deref(spec.RuntimeClassName, ""))
	if err != nil {
		return nil
	}
	described := &v1alpha1.RuntimeClass{Handler: class.Handler}
	if class.Overhead != nil {
		encoded, _ := json.Marshal(class.Overhead) // API types always encode.
		described.Overhead = &runtime.RawExtension{Raw: encoded}
	}
	return described
}
