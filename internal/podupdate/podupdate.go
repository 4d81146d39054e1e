// Package podupdate carries later changes of a proxy pod to its delegate. Only what
// the user has changed is written, so what the target's admission did stays.
package podupdate

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// State is the parts of a pod that Kubernetes lets change. Chaperons store it, so
// its fields must keep their meaning.
type State struct {
	Labels                map[string]string `json:"labels,omitempty"`
	Annotations           map[string]string `json:"annotations,omitempty"`
	ActiveDeadlineSeconds *int64            `json:"activeDeadlineSeconds,omitempty"`
	// Images and Resources are by the name of the container.
	Images              map[string]string                      `json:"images,omitempty"`
	Resources           map[string]corev1.ResourceRequirements `json:"resources,omitempty"`
	PodResources        *corev1.ResourceRequirements           `json:"podResources,omitempty"`
	EphemeralContainers []corev1.EphemeralContainer            `json:"ephemeralContainers,omitempty"`
	Tolerations         []corev1.Toleration                    `json:"tolerations,omitempty"`
	// Generation is the proxy pod's, unless that is still its first.
	Generation int64 `json:"generation,omitempty"`
	// GatesOpen says that the proxy pod has readiness gates, and all are open.
	GatesOpen bool `json:"gatesOpen,omitempty"`
}

// Of returns the state of a pod, with which it shares memory.
func Of(meta *metav1.ObjectMeta, spec *corev1.PodSpec) State {
	s := State{
		Labels: ownLabels(meta.Labels), Annotations: meta.Annotations, ActiveDeadlineSeconds: spec.ActiveDeadlineSeconds,
		Images: map[string]string{}, Resources: map[string]corev1.ResourceRequirements{},
		PodResources: spec.Resources, EphemeralContainers: spec.EphemeralContainers, Tolerations: spec.Tolerations,
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			container := &containers[i]
			s.Images[container.Name], s.Resources[container.Name] = container.Image, container.Resources
		}
	}
	return s
}

// ownLabels leaves out those that each cluster's API server copies from the node when it
// binds the pod. A stored state may have them.
func ownLabels(labels map[string]string) map[string]string {
	own := maps.Clone(labels)
	delete(own, corev1.LabelTopologyRegion)
	delete(own, corev1.LabelTopologyZone)
	return own
}

// Revision differs for states that do.
func (s State) Revision() string {
	// API types always encode.
	encoded, _ := json.Marshal(s)
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}

// Patch is one request to the API server.
type Patch struct {
	// Subresource is "" for the pod itself.
	Subresource string
	// Body is a strategic merge patch.
	Body []byte
	// Record notes in a state that the patch was applied.
	Record func(*State)
}

type podPatch struct {
	Metadata struct {
		UID         types.UID          `json:"uid"`
		Labels      map[string]*string `json:"labels,omitempty"`
		Annotations map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		ActiveDeadlineSeconds *int64                       `json:"activeDeadlineSeconds,omitempty"`
		InitContainers        []containerPatch             `json:"initContainers,omitempty"`
		Containers            []containerPatch             `json:"containers,omitempty"`
		EphemeralContainers   []corev1.EphemeralContainer  `json:"ephemeralContainers,omitempty"`
		Resources             *corev1.ResourceRequirements `json:"resources,omitempty"`
		Tolerations           []corev1.Toleration          `json:"tolerations,omitempty"`
	} `json:"spec,omitzero"`
	Status struct {
		Conditions []conditionPatch `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type conditionPatch struct {
	Type   corev1.PodConditionType `json:"type"`
	Status corev1.ConditionStatus  `json:"status"`
}

type containerPatch struct {
	Name      string                       `json:"name"`
	Image     string                       `json:"image,omitempty"`
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`
}

// Patches returns what takes a pod from one state to the next.
func Patches(pod *corev1.Pod, before, after State) []Patch {
	var main, resize, debug, gate podPatch
	main.Metadata.Labels, main.Metadata.Annotations = changes(ownLabels(before.Labels), ownLabels(after.Labels)), changes(before.Annotations, after.Annotations)
	if !same(before.ActiveDeadlineSeconds, after.ActiveDeadlineSeconds) {
		main.Spec.ActiveDeadlineSeconds = after.ActiveDeadlineSeconds
	}
	main.Spec.InitContainers, resize.Spec.InitContainers = containerChanges(pod.Spec.InitContainers, before, after)
	main.Spec.Containers, resize.Spec.Containers = containerChanges(pod.Spec.Containers, before, after)
	if !same(before.PodResources, after.PodResources) {
		resize.Spec.Resources = after.PodResources
	}
	for _, container := range after.EphemeralContainers {
		if !slices.ContainsFunc(pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool { return c.Name == container.Name }) {
			debug.Spec.EphemeralContainers = append(debug.Spec.EphemeralContainers, container)
		}
	}
	main.Spec.Tolerations = tolerationChanges(pod.Spec.Tolerations, before.Tolerations, after.Tolerations)
	if after.GatesOpen {
		gate.Status.Conditions = []conditionPatch{{v1alpha1.SourceReadyGate, corev1.ConditionTrue}}
	} else {
		gate.Status.Conditions = []conditionPatch{{v1alpha1.SourceReadyGate, corev1.ConditionFalse}}
	}

	var patches []Patch
	add := func(subresource string, patch podPatch, record func(*State)) {
		if !same(patch, podPatch{}) {
			patch.Metadata.UID = pod.UID
			body, _ := json.Marshal(patch)
			patches = append(patches, Patch{subresource, body, record})
		}
	}
	add("", main, func(s *State) {
		s.Labels, s.Annotations, s.ActiveDeadlineSeconds, s.Images = after.Labels, after.Annotations, after.ActiveDeadlineSeconds, after.Images
		s.Tolerations = after.Tolerations
	})
	add("resize", resize, func(s *State) { s.Resources, s.PodResources = after.Resources, after.PodResources })
	// The pod itself shows which of these it has.
	add("ephemeralcontainers", debug, func(*State) {})
	if before.GatesOpen != after.GatesOpen {
		add("status", gate, func(s *State) { s.GatesOpen = after.GatesOpen })
	}
	return patches
}

// tolerationChanges returns the pod's whole list, as a patch replaces it, or nil if it stays.
func tolerationChanges(have, before, after []corev1.Toleration) []corev1.Toleration {
	has := func(list []corev1.Toleration, t corev1.Toleration) bool {
		return slices.ContainsFunc(list, func(other corev1.Toleration) bool { return same(t, other) })
	}
	next := slices.Clone(have)
	for _, wanted := range after {
		if has(before, wanted) || has(next, wanted) {
			continue
		}
		// Only its seconds have changed, if it replaces one.
		if i := slices.IndexFunc(next, func(t corev1.Toleration) bool { return t.MatchToleration(&wanted) && !has(after, t) }); i >= 0 {
			next[i] = wanted
		} else {
			next = append(next, wanted)
		}
	}
	if same(have, next) {
		return nil
	}
	return next
}

func containerChanges(containers []corev1.Container, before, after State) (images, resources []containerPatch) {
	for _, container := range containers {
		name := container.Name
		if image := after.Images[name]; image != before.Images[name] && image != "" {
			images = append(images, containerPatch{Name: name, Image: image})
		}
		if wanted, known := after.Resources[name]; known && !same(wanted, before.Resources[name]) {
			resources = append(resources, containerPatch{Name: name, Resources: &wanted})
		}
	}
	return images, resources
}

// changes returns a merge patch, in which nil removes a key.
func changes(before, after map[string]string) map[string]*string {
	patch := map[string]*string{}
	for key := range before {
		if _, kept := after[key]; !kept {
			patch[key] = nil
		}
	}
	for key, value := range after {
		if old, had := before[key]; !had || old != value {
			patch[key] = &value
		}
	}
	return patch
}

func same[T any](a, b T) bool {
	return equality.Semantic.DeepEqual(a, b)
}
