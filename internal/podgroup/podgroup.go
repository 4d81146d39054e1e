// Package podgroup reads the two kinds of PodGroup. Either may be missing from a
// cluster, and one has no Go module that we could import, so both stay unstructured.
package podgroup

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Label joins a pod to a PodGroup of scheduler-plugins.
const Label = "scheduling.x-k8s.io/pod-group"

// API is the API group of a PodGroup.
type API string

// Plugins is the API of scheduler-plugins, and Native that of Kubernetes itself.
const (
	Plugins API = "scheduling.x-k8s.io"
	Native  API = "scheduling.k8s.io"
)

// Resource returns the version of the API that we use.
func (a API) Resource() schema.GroupVersionResource {
	version := "v1alpha1"
	if a == Native {
		version = "v1beta1"
	}
	return schema.GroupVersionResource{Group: string(a), Version: version, Resource: "podgroups"}
}

// MinMemberField returns the path to the least size of a group.
func (a API) MinMemberField() []string {
	if a == Native {
		return []string{"spec", "schedulingPolicy", "gang", "minCount"}
	}
	return []string{"spec", "minMember"}
}

// Ref names a PodGroup.
type Ref struct {
	API             API
	Namespace, Name string
}

// Of returns the group that a pod belongs to, if any.
func Of(pod *corev1.Pod) (Ref, bool) {
	if group := pod.Spec.SchedulingGroup; group != nil && group.PodGroupName != nil {
		return Ref{Native, pod.Namespace, *group.PodGroupName}, true
	}
	name := pod.Labels[Label]
	return Ref{Plugins, pod.Namespace, name}, name != ""
}

// Has reports whether a pod belongs to the group.
func (r Ref) Has(pod *corev1.Pod) bool {
	own, ok := Of(pod)
	return ok && own == r
}

// New returns an object that has the group's kind and name, and nothing else.
func (r Ref) New() Group {
	group := Group{&unstructured.Unstructured{}}
	group.SetGroupVersionKind(r.API.Resource().GroupVersion().WithKind("PodGroup"))
	group.SetNamespace(r.Namespace)
	group.SetName(r.Name)
	return group
}

// Group is a PodGroup of either API.
type Group struct {
	*unstructured.Unstructured
}

// Exists reports false for the zero Group.
func (g Group) Exists() bool {
	return g.Unstructured != nil
}

// Ref returns the group's name.
func (g Group) Ref() Ref {
	return Ref{API(g.GroupVersionKind().Group), g.GetNamespace(), g.GetName()}
}

// MinMember returns how many pods must be able to start before any does.
func (g Group) MinMember() int {
	return max(g.number(g.Ref().API.MinMemberField()...), 1)
}

// ScheduleTimeout returns how long its pods may wait for each other, or 0 if it does not say.
func (g Group) ScheduleTimeout() time.Duration {
	return time.Duration(g.number("spec", "scheduleTimeoutSeconds")) * time.Second
}

// number returns 0 for a field that is absent. The API server has checked its type.
func (g Group) number(path ...string) int {
	value, _, _ := unstructured.NestedInt64(g.Object, path...)
	return int(value)
}
