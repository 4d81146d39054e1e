package group

import (
	"cmp"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

// Spared returns why the running pods of a group that is not whole must not be ended, or "". Read returns
// an owner as JSON, or nil if there is none, and false if that is not known yet.
func Spared(survivors []*corev1.Pod, read func(Owner) (owner []byte, known bool)) reason.Sparing {
	var spared reason.Sparing
	byJob := map[Owner][]*corev1.Pod{}
	for _, pod := range survivors {
		switch job := JobOf(pod); {
		case !isRecreated(pod):
			return reason.NotRecreated
		case failsItsJob(pod):
			return reason.WouldFail
		case job.Name != "":
			byJob[job] = append(byJob[job], pod)
		case pod.Labels[rayNodeType] == "head":
			owner, known := read(OwnerOf(pod))
			switch cluster, _ := decode[rayClusterObject](owner); {
			case !known:
				spared = reason.OwnerUnread
			case cluster.Metadata.Annotations[rayHeadStays] == "true":
				return reason.NotRecreated
			case cluster.Metadata.Labels["ray.io/originated-from-crd"] == "RayJob":
				return reason.WouldFail // The job lives in the head.
			}
		}
	}
	for name, pods := range byJob {
		owner, known := read(name)
		switch job, exists := decode[batchv1.Job](owner); {
		case !known:
			spared = cmp.Or(spared, reason.OwnerUnread)
		case !exists:
			return reason.NotRecreated
		case wouldFail(&job, pods):
			return reason.WouldFail
		}
	}
	return spared
}

// isRecreated reports whether a pod's controller is known to replace it. That of a workflow's step, for one, does not.
func isRecreated(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && slices.Contains([]string{"Job", "StatefulSet", "ReplicaSet", "ReplicationController", "RayCluster", kubeflowKindOf(pod).Kind}, owner.Kind)
}
