// Package election turns an opted-in pod into a proxy pod, and recovers what
// the user wrote from one.
package election

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/internal/toggle"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/topology"
)

// RecordAnnotation marks a proxy pod, and holds its record as JSON.
const RecordAnnotation = "outrigger.dev/elected"

// record is what an election took out of a pod, and what it put in. Running
// pods carry it, so its fields must keep their meaning.
type record struct {
	// SchedulerName is the user's, and Profile the one that replaced it.
	SchedulerName string `json:"schedulerName,omitempty"`
	Profile       string `json:"profile"`
	// NodeName is the user's: a virtual node, or a node in the target.
	NodeName string `json:"nodeName,omitempty"`
	// Node chooses a node in the target, and Cluster a virtual node.
	Node    constraints `json:"node,omitzero"`
	Cluster constraints `json:"cluster,omitzero"`
	// Hosts is the part of Node that names virtual nodes, and so chooses one of them instead.
	Hosts constraints `json:"hosts,omitzero"`
	// Topology is applied afresh in each scheduling cycle.
	Topology topology.Rules `json:"topology,omitzero"`
	// Injections are what the source's admission added for its own cluster's sake.
	Injections []v1alpha1.Injection `json:"injections,omitempty"`
	// OwnPriorityClass says that the user named the PriorityClass, and admission did not.
	OwnPriorityClass bool `json:"ownPriorityClass,omitempty"`
}

// gkeSchedulers begins the names that GKE gives to pods that name no scheduler.
const gkeSchedulers = "gke.io/"

// NamespaceEnabled reports whether pods may opt in under these namespace labels.
func NamespaceEnabled(labels map[string]string) bool {
	return labels[v1alpha1.EnabledLabel] == "true" || labels[admiraltyNamespaceLabel] == "enabled"
}

// Elected reports whether a pod is a proxy pod.
func Elected(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, RecordAnnotation)
}

// Wanted reports whether a pod asks to be elected, and can be.
func Wanted(pod *corev1.Pod) bool {
	return (toggle.On(pod, v1alpha1.ElectAnnotation) || toggle.On(pod, admiraltyElect)) && Eligible(pod)
}

// Eligible reports whether a pod is elected in a namespace that elects all. Pods that belong
// to one node cannot be, nor can a delegate, which would be offered on for ever.
func Eligible(pod *corev1.Pod) bool {
	declines := toggle.Off(pod, v1alpha1.ElectAnnotation) || toggle.Off(pod, admiraltyElect) && !toggle.On(pod, v1alpha1.ElectAnnotation)
	if declines || toggle.On(pod, v1alpha1.LocalAnnotation) || metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner == nil || owner.Kind != "PodChaperon" && owner.Kind != "DaemonSet"
}

// Elect edits pod so that one of the scheduler's profiles, by default the first,
// places it on a virtual node. Run again, it takes in what others added since.
func Elect(pod *corev1.Pod, profiles []string, injected ...v1alpha1.Injection) error {
	if err := checkAnnotationKeys(pod.Annotations); err != nil {
		return err
	}
	previous, err := recordOf(pod)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkParts(pod), previous.checkAbsorbable(&pod.Spec)); err != nil {
		return err
	}
	next := previous.absorb(&pod.Spec)
	if next.Profile, err = profileOf(pod, profiles); err != nil {
		return err
	}
	if slices.Contains(profiles, next.SchedulerName) {
		next.SchedulerName = ""
	}
	if err := next.chooseCluster(pod); err != nil {
		return err
	}
	if err := next.check(); err != nil {
		return err
	}

	// A copy of a proxy pod seems to have written all its fields itself, so the first word stands.
	if previous.Profile == "" {
		next.OwnPriorityClass = slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:priorityClassName"`))
		})
	}
	next.Injections = append(next.Injections, except(injected, next.Injections, func(a, b v1alpha1.Injection) bool { return a.Name == b.Name })...)

	next.saveIn(pod)
	pod.Spec.SchedulerName, pod.Spec.NodeName = next.Profile, ""
	next.onProxy().applyTo(&pod.Spec)
	for _, template := range claimTemplates(pod) {
		metav1.SetMetaDataLabel(&template.ObjectMeta, tie.EphemeralLabel, "true")
	}
	return nil
}

// Restore undoes the election in a proxy pod that the caller owns, and keeps
// what was added to the pod afterwards.
func Restore(pod *corev1.Pod) error {
	if !Elected(pod) {
		return fmt.Errorf("the pod was not elected, or its annotation %s was removed: create it again with the annotation %s", RecordAnnotation, v1alpha1.ElectAnnotation)
	}
	saved, err := recordOf(pod)
	if err != nil {
		return err
	}
	current := saved.absorb(&pod.Spec)
	current.Node.without(current.Hosts).applyTo(&pod.Spec)
	if current.nodeInTarget() != "" {
		// A held pod cannot have a nodeName. An agent that does not bind it leaves that to the scheduler.
		affinity.Require(&pod.Spec, corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{current.NodeName}},
		}})
	}
	pod.Spec.SchedulerName, pod.Spec.NodeName = current.SchedulerName, ""
	if strings.HasPrefix(current.SchedulerName, gkeSchedulers) {
		pod.Spec.SchedulerName = "" // No other cluster serves it, and a target on GKE sets it again.
	}
	for _, template := range claimTemplates(pod) {
		delete(template.Labels, tie.EphemeralLabel)
	}
	maps.DeleteFunc(pod.Annotations, func(key, _ string) bool { return steersElection(key) })
	return nil
}

func claimTemplates(pod *corev1.Pod) (templates []*corev1.PersistentVolumeClaimTemplate) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
			templates = append(templates, volume.Ephemeral.VolumeClaimTemplate)
		}
	}
	return templates
}

// TopologyOf returns the topology rules that a proxy pod was created with.
func TopologyOf(pod *corev1.Pod) (topology.Rules, error) {
	saved, err := recordOf(pod)
	return saved.Topology, err
}

// Origins is what a target needs to know of a pod, and cannot tell from its template.
type Origins struct {
	// NodeName is the node there that the user named, or "".
	NodeName string
	// OwnPriorityClass says that the user named the PriorityClass.
	OwnPriorityClass bool
	// Injections are what the source's admission added.
	Injections []v1alpha1.Injection
}

// OriginsOf reads a proxy pod's record. Restore reports a damaged one.
func OriginsOf(pod *corev1.Pod) Origins {
	saved, _ := recordOf(pod)
	return Origins{saved.nodeInTarget(), saved.OwnPriorityClass, saved.Injections}
}

// Wishes returns the annotations that say where a proxy pod may go. A copy of its constraints needs them to be elected alike.
func Wishes(pod *corev1.Pod) map[string]string {
	wishes := maps.Clone(pod.Annotations)
	maps.DeleteFunc(wishes, func(key, _ string) bool {
		return !slices.Contains([]string{
			RecordAnnotation, v1alpha1.ProfileAnnotation, v1alpha1.TargetConstraintsAnnotation, v1alpha1.AcceleratorsAnnotation, admiraltyConstraints, admiraltyUseSpec,
		}, key)
	})
	return wishes
}

func steersElection(annotation string) bool {
	switch annotation {
	case RecordAnnotation, v1alpha1.ElectAnnotation, v1alpha1.LocalAnnotation, v1alpha1.ProfileAnnotation, v1alpha1.TargetConstraintsAnnotation,
		v1alpha1.SourceAPIAnnotation, v1alpha1.DeletionCostAnnotation, v1alpha1.AcceleratorsAnnotation, v1alpha1.PlaceholderForAnnotation:
		return true
	default:
		return strings.HasPrefix(annotation, admiraltyPrefix)
	}
}

func recordOf(pod *corev1.Pod) (record, error) {
	var saved record
	if encoded, ok := pod.Annotations[RecordAnnotation]; ok {
		if err := json.Unmarshal([]byte(encoded), &saved); err != nil {
			return record{}, fmt.Errorf("annotation %s is damaged (%w): only Outrigger writes it, so create the pod without it", RecordAnnotation, err)
		}
	}
	return saved, nil
}

func (r record) saveIn(pod *corev1.Pod) {
	encoded, _ := json.Marshal(r) // API types always encode.
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, RecordAnnotation, string(encoded))
}

// absorb returns the record with all that is in spec and not of its own making.
func (r record) absorb(spec *corev1.PodSpec) record {
	added := constraintsOf(spec)
	if r.Profile != "" {
		added = added.without(r.onProxy())
	}
	r.Node = r.Node.and(added)
	// The API server fills in the default name before any webhook sees the pod.
	if name := spec.SchedulerName; name != r.Profile && name != corev1.DefaultSchedulerName {
		r.SchedulerName = name
	}
	return r
}

func profileOf(pod *corev1.Pod, profiles []string) (string, error) {
	name, chosen := pod.Annotations[v1alpha1.ProfileAnnotation]
	switch {
	case chosen && !slices.Contains(profiles, name):
		return "", fmt.Errorf("annotation %s: there is no profile %q: use one of %q", v1alpha1.ProfileAnnotation, name, profiles)
	case chosen:
		return name, nil
	case slices.Contains(profiles, pod.Spec.SchedulerName):
		return pod.Spec.SchedulerName, nil
	default:
		return profiles[0], nil
	}
}

// chooseCluster sorts the pod's wishes into those for a cluster and for a node.
func (r *record) chooseCluster(pod *corev1.Pod) error {
	stated, err := statedClusterConstraints(pod.Annotations)
	switch {
	case err != nil:
		return err
	case stated != nil:
		r.Cluster, r.Topology = stated.constraints, stated.Topology
	case toggle.On(pod, admiraltyUseSpec):
		r.Cluster, r.Node = r.Cluster.and(r.Node), constraints{}
	}

	r.NodeName = cmp.Or(pod.Spec.NodeName, r.NodeName)
	if r.namesVirtualNode() {
		r.Cluster = r.Cluster.and(constraints{NodeSelector: map[string]string{corev1.LabelHostname: r.NodeName}})
	}
	return nil
}

func (r *record) namesVirtualNode() bool {
	return strings.HasPrefix(r.NodeName, names.VirtualNodePrefix)
}

func (r *record) nodeInTarget() string {
	if r.namesVirtualNode() {
		return ""
	}
	return r.NodeName
}
