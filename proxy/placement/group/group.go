// Package group works out which pods must run in one cluster, from what their controllers put on them,
// and how many of them there will be, from their owners. It does no I/O.
package group

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"outrigger.dev/outrigger/internal/exclusive"
	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// Key names a group. The zero value is none.
type Key struct {
	Namespace string
	// Kind and Name are what a user would call it, such as JobSet and train.
	Kind, Name string
	// Run tells a restart or a revision from the last.
	Run string
	// Part is set for one Job of a JobSet whose Jobs go to different clusters.
	Part string
}

// Whole returns the key without its part.
func (k Key) Whole() Key {
	k.Part = ""
	return k
}

// Has reports whether a pod is a member.
func (k Key) Has(pod *corev1.Pod) bool {
	own, member := Of(pod)
	return member && own == k.Whole() && (k.Part == "" || k.Part == exclusive.PartOf(pod))
}

func (k Key) String() string {
	return strings.Join([]string{k.Namespace, k.Kind, k.Name, k.Run, k.Part}, "/")
}

// controller is one way in which pods come to be a group.
type controller struct {
	// identify returns the group's kind, name and run. The name is "" for a pod that is not this controller's.
	identify func(*corev1.Pod) (kind, name, run string)
	// owner returns the object that says what the pods do not. It may be nil.
	owner func(*corev1.Pod) Owner
	// roleOf names a pod's role. If it is nil, all have one, with no name.
	roleOf func(*corev1.Pod) string
	// roles takes any member, and its owner as JSON. That is nil if there is none.
	roles func(pod *corev1.Pod, owner []byte) []Role
}

// controllers are in order of precedence. Those that know the pods' roles come before the queues, which label such pods too.
var controllers = []*controller{&labelled, &leaderWorkerSet, &jobSet, &rayCluster, &kubeflowJob, &kueue, &volcano, &indexedJob}

// KindPodGroup is the kind of a gang.
const KindPodGroup = "PodGroup"

// Of returns a pod's group, if it has one.
func Of(pod *corev1.Pod) (Key, bool) {
	key, _ := find(pod)
	return key, key.Name != ""
}

// find returns no controller for a gang, whose PodGroup says all.
func find(pod *corev1.Pod) (Key, *controller) {
	if gang, member := podgroup.Of(pod); member {
		return OfGang(gang), nil
	}
	if pod.Labels[v1alpha1.GroupLabel] == v1alpha1.NoGroup {
		return Key{}, nil
	}
	for _, c := range controllers {
		if kind, name, run := c.identify(pod); name != "" {
			return Key{Namespace: pod.Namespace, Kind: kind, Name: name, Run: run}, c
		}
	}
	return Key{}, nil
}

// OfGang returns the key of a PodGroup's pods.
func OfGang(gang podgroup.Ref) Key {
	return Key{Namespace: gang.Namespace, Kind: KindPodGroup, Name: gang.Name, Run: string(gang.API)}
}

// Owner names an object in a group's namespace. The zero value is none.
type Owner struct {
	Resource schema.GroupVersionResource
	Name     string
}

// OwnerOf returns the object that ShapeOf wants for a member.
func OwnerOf(pod *corev1.Pod) Owner {
	if _, c := find(pod); c != nil && c.owner != nil {
		return c.owner(pod)
	}
	return Owner{}
}

// Owners are all that OwnerOf and JobOf can name. The chart's rules are generated from them.
var Owners = slices.Concat([]schema.GroupVersionResource{jobs, statefulSets, jobSets, leaderWorkerSets, rayClusters, volcanoPodGroups}, kubeflowResources())

// controllerOf returns a pod's controller, if that is of a kind.
func controllerOf(pod *corev1.Pod, kind string, resource schema.GroupVersionResource) Owner {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == kind && owner.APIVersion == resource.GroupVersion().String() {
		return Owner{resource, owner.Name}
	}
	return Owner{}
}

// decode reports false for an owner that is missing, or not as its controller is known to write it.
func decode[T any](owner []byte) (parsed T, ok bool) {
	err := json.Unmarshal(owner, &parsed)
	return parsed, err == nil
}
