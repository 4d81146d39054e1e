package translate

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"outrigger.dev/outrigger/internal/podupdate"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// WithResourcesOf returns a proxy pod with the resources that its chaperon was last given. It returns the
// pod itself if those are the same, or cannot be read.
func WithResourcesOf(proxy *corev1.Pod, chaperon *v1alpha1.PodChaperon) *corev1.Pod {
	var sent podupdate.State
	if update := chaperon.Spec.Update; update != nil {
		if json.Unmarshal(update.Raw, &sent) != nil {
			return proxy
		}
	} else {
		var template corev1.PodTemplateSpec
		if json.Unmarshal(chaperon.Spec.Template.Raw, &template) != nil {
			return proxy
		}
		sent = podupdate.Of(&template.ObjectMeta, &template.Spec)
	}
	pod := proxy.DeepCopy()
	pod.Spec.Resources = sent.PodResources
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			if resources, known := sent.Resources[containers[i].Name]; known {
				containers[i].Resources = resources
				toSource(chaperon.Spec.PodPatch).apply(resources.Requests, resources.Limits)
			}
		}
	}
	if equality.Semantic.DeepEqual(&pod.Spec, &proxy.Spec) {
		return proxy
	}
	return pod
}
