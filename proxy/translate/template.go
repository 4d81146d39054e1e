// Package translate carries a pod's spec to a target, and its status back.
package translate

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/internal/exclusive"
	"outrigger.dev/outrigger/internal/podupdate"
	"outrigger.dev/outrigger/internal/sizes"
	"outrigger.dev/outrigger/internal/toggle"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
)

// Template returns the pod that a target should run for a proxy pod.
func Template(proxy *corev1.Pod) (*corev1.PodTemplateSpec, error) {
	template, err := current(proxy)
	if err == nil {
		template.Spec.EphemeralContainers = nil // A pod cannot be created with any.
	}
	return template, err
}

// Encode returns a template as a chaperon holds it, unless that would leave too little room
// for the pod's status and edits.
func Encode(template *corev1.PodTemplateSpec) ([]byte, error) {
	encoded, err := json.Marshal(template)
	if len(encoded) > sizes.Template {
		return nil, fmt.Errorf("the pod is too large to run in a target: it takes %d bytes as JSON, in which each &, < and > takes six, and the limit is %d: "+
			"move large values to a ConfigMap or a Secret", len(encoded), sizes.Template)
	}
	return encoded, err
}

// Update returns the changeable parts of that pod, as they are now.
func Update(proxy *corev1.Pod, patch *v1alpha1.PodPatch) (podupdate.State, error) {
	template, err := current(proxy)
	if err != nil {
		return podupdate.State{}, err
	}
	applyPatch(template, patch)
	state := podupdate.Of(&template.ObjectMeta, &template.Spec)
	state.Generation, state.GatesOpen = laterGeneration(proxy), gatesOpen(proxy)
	return state, nil
}

// Revision changes when Update does. It is far cheaper.
func Revision(proxy *corev1.Pod) string {
	state := podupdate.Of(&proxy.ObjectMeta, &proxy.Spec)
	state.Annotations = maps.Clone(state.Annotations)
	dropSourceAnnotations(state.Annotations)
	state.Generation, state.GatesOpen = laterGeneration(proxy), gatesOpen(proxy)
	if proxy.Generation > 0 {
		state.Tolerations = nil // The generation covers them, where the API server counts it.
	}
	return state.Revision()
}

// NeedsUpdate reports whether there is more to tell a target than a template can hold.
func NeedsUpdate(proxy *corev1.Pod) bool {
	return len(proxy.Spec.EphemeralContainers) > 0 || laterGeneration(proxy) > 0 || gatesOpen(proxy)
}

// laterGeneration returns 0 for a pod whose spec has not changed. A deletion counts as a
// generation too, but needs no update.
func laterGeneration(proxy *corev1.Pod) int64 {
	generation := proxy.Generation
	if proxy.DeletionTimestamp != nil {
		generation--
	}
	if generation <= 1 {
		return 0
	}
	return generation
}

func gatesOpen(proxy *corev1.Pod) bool {
	return len(proxy.Spec.ReadinessGates) > 0 && closedGate(proxy) == ""
}

func current(proxy *corev1.Pod) (*corev1.PodTemplateSpec, error) {
	pod := proxy.DeepCopy()
	if err := election.Restore(pod); err != nil {
		return nil, err
	}
	dropSourceAnnotations(pod.Annotations)
	dropSourceDecisions(&pod.Spec)
	dropTokenVolume(&pod.Spec)
	keepIdentity(pod)
	if toggle.On(proxy, v1alpha1.SourceAPIAnnotation) {
		keepUID(pod)
	}
	keepEvictability(pod)
	if topology := exclusive.Of(proxy); topology.Follows {
		pod.Spec.Affinity = affinity.And(pod.Spec.Affinity, topology.BesideLeader())
	}
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations},
		Spec:       pod.Spec,
	}, nil
}

// dropSourceAnnotations removes those that mean something only to the source.
func dropSourceAnnotations(annotations map[string]string) {
	for _, key := range append([]string{corev1.LastAppliedConfigAnnotation, corev1.PodDeletionCost, v1alpha1.DeletionCostAnnotation}, exclusive.Annotations...) {
		delete(annotations, key)
	}
}

// dropSourceDecisions removes what the target's admission works out for itself
// and refuses to be told, and the gates, which controllers in the source open.
func dropSourceDecisions(spec *corev1.PodSpec) {
	spec.Priority, spec.PreemptionPolicy, spec.Overhead = nil, nil, nil
	spec.SchedulingGates, spec.ReadinessGates = nil, nil
}

// dropTokenVolume removes the volume that the source's admission added. The
// target adds its own, unless the pod would have had none.
func dropTokenVolume(spec *corev1.PodSpec) {
	i := slices.IndexFunc(spec.Volumes, func(volume corev1.Volume) bool {
		return volume.Projected != nil && strings.HasPrefix(volume.Name, "kube-api-access-")
	})
	if i < 0 {
		spec.AutomountServiceAccountToken = new(false)
		return
	}
	name := spec.Volumes[i].Name
	spec.Volumes = slices.Delete(spec.Volumes, i, i+1)
	for container := range containers(spec) {
		container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == name })
	}
}

// keepIdentity shows containers the proxy pod's name, although the delegate
// needs a name of its own.
func keepIdentity(pod *corev1.Pod) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.SourcePodAnnotation, pod.Name)
	for _, field := range fieldRefs(&pod.Spec) {
		if field != nil && field.FieldPath == metav1.ObjectNameField {
			field.FieldPath = "metadata.annotations['" + v1alpha1.SourcePodAnnotation + "']"
		}
	}

	spec := &pod.Spec
	if spec.Hostname != "" || spec.HostnameOverride != nil || spec.HostNetwork {
		return
	}
	// A kubelet shortens a pod's name in this way.
	hostname := strings.TrimRight(pod.Name[:min(len(pod.Name), validation.DNS1123LabelMaxLength)], "-.")
	spec.Hostname = strings.ReplaceAll(hostname, ".", "-")
	// Only the override can hold a dot, and it cannot be combined with an FQDN.
	if spec.Hostname != hostname && (spec.SetHostnameAsFQDN == nil || !*spec.SetHostnameAsFQDN) {
		spec.HostnameOverride = &hostname
	}
}

// keepUID shows containers the UID that goes with that name in the source's API.
func keepUID(pod *corev1.Pod) {
	for _, field := range fieldRefs(&pod.Spec) {
		if field != nil && field.FieldPath == "metadata.uid" {
			field.FieldPath = "metadata.annotations['" + v1alpha1.SourcePodUIDAnnotation + "']"
			pod.Annotations[v1alpha1.SourcePodUIDAnnotation] = string(pod.UID)
		}
	}
}

// fieldRefs returns the pod's uses of the downward API. Some may be nil.
func fieldRefs(spec *corev1.PodSpec) []*corev1.ObjectFieldSelector {
	var refs []*corev1.ObjectFieldSelector
	for container := range containers(spec) {
		for _, variable := range container.Env {
			if variable.ValueFrom != nil {
				refs = append(refs, variable.ValueFrom.FieldRef)
			}
		}
	}
	var files []corev1.DownwardAPIVolumeFile
	for _, volume := range spec.Volumes {
		if volume.DownwardAPI != nil {
			files = append(files, volume.DownwardAPI.Items...)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.DownwardAPI != nil {
				files = append(files, source.DownwardAPI.Items...)
			}
		}
	}
	for _, file := range files {
		refs = append(refs, file.FieldRef)
	}
	return refs
}

func containers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
		for i := range spec.EphemeralContainers {
			if !yield((*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon)) {
				return
			}
		}
	}
}
