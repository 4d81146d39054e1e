// Package exclusive reads the exclusive topology of JobSet and LeaderWorkerSet. Both give a leader affinity and
// anti-affinity for a label, wait until it is bound, and then give its followers a nodeSelector with the value
// that the leader's Node has. In a source, that Node is a virtual one.
package exclusive

import (
	"cmp"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/names"
)

const (
	jobSetKey       = "alpha.jobset.sigs.k8s.io/exclusive-topology"
	jobSetByLabels  = "alpha.jobset.sigs.k8s.io/node-selector"
	jobSetPart      = "jobset.sigs.k8s.io/job-key"
	leaderWorkerKey = "leaderworkerset.sigs.k8s.io/exclusive-topology"
	leaderWorkerSet = "leaderworkerset.sigs.k8s.io/group-key"
)

// Annotations ask for an exclusive topology. A target's own JobSet or LeaderWorkerSet would act on them again, and refuse the pod.
var Annotations = []string{jobSetKey, leaderWorkerKey}

// Topology is a pod's. The zero value is none.
type Topology struct {
	// Key is the label of which one value is taken by the pods whose PartLabel is Part.
	Key             string
	PartLabel, Part string
	// Follows is set for a pod that is created once its leader is bound.
	Follows bool
}

// Of returns a pod's exclusive topology.
func Of(pod *corev1.Pod) Topology {
	if key, part := JobSetKey(pod.Annotations), pod.Labels[jobSetPart]; key != "" && part != "" {
		return Topology{key, jobSetPart, part, pod.Annotations[batchv1.JobCompletionIndexAnnotation] != "0"}
	}
	if key, part := pod.Annotations[leaderWorkerKey], pod.Labels[leaderWorkerSet]; key != "" && part != "" {
		return Topology{key, leaderWorkerSet, part, pod.Labels[names.WorkerIndexLabel] != "0"}
	}
	return Topology{}
}

// PartOf names a pod's Job or replica, also if that has no exclusive topology itself.
func PartOf(pod *corev1.Pod) string {
	return cmp.Or(pod.Labels[jobSetPart], pod.Labels[leaderWorkerSet])
}

// JobSetKey returns the key that a JobSet's annotations ask for, or "". JobSet's other strategy needs nothing of a leader's Node.
func JobSetKey(annotations map[string]string) string {
	if _, other := annotations[jobSetByLabels]; other {
		return ""
	}
	return annotations[jobSetKey]
}

// BesideLeader returns the affinity that takes the place of a follower's nodeSelector in a target.
func (t Topology) BesideLeader() *corev1.Affinity {
	return &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
		{TopologyKey: t.Key, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{t.PartLabel: t.Part}}},
	}}}
}

// Take removes the required pod affinity and anti-affinity for a key from a spec that the caller owns, and returns the latter.
func Take(spec *corev1.PodSpec, key string) *corev1.Affinity {
	rules := ptr.Deref(spec.Affinity, corev1.Affinity{})
	take := func(pods *corev1.PodAffinity) (kept *corev1.PodAffinity, taken []corev1.PodAffinityTerm) {
		if pods == nil {
			return nil, nil
		}
		kept = &corev1.PodAffinity{PreferredDuringSchedulingIgnoredDuringExecution: pods.PreferredDuringSchedulingIgnoredDuringExecution}
		for _, term := range pods.RequiredDuringSchedulingIgnoredDuringExecution {
			if term.TopologyKey == key {
				taken = append(taken, term)
			} else {
				kept.RequiredDuringSchedulingIgnoredDuringExecution = append(kept.RequiredDuringSchedulingIgnoredDuringExecution, term)
			}
		}
		return kept, taken
	}
	rules.PodAffinity, _ = take(rules.PodAffinity)
	kept, apart := take((*corev1.PodAffinity)(rules.PodAntiAffinity))
	rules.PodAntiAffinity = (*corev1.PodAntiAffinity)(kept)
	spec.Affinity = &rules
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: apart}}
}
