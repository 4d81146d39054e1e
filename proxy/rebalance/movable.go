package rebalance

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/proxy/follow/volume"
	"outrigger.dev/outrigger/proxy/placement/group"
	"outrigger.dev/outrigger/proxy/placement/policy"
	"outrigger.dev/outrigger/proxy/preview"
)

// movable reports whether a policy may move a pod. The lookup returns nil for a claim that the source lacks.
func movable(pod *corev1.Pod, p *policy.Policy, claim func(name string) *corev1.PersistentVolumeClaim, now time.Time) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	replaced := owner != nil && (slices.Contains([]string{"ReplicaSet", "ReplicationController", "StatefulSet"}, owner.Kind) || owner.Kind == "Job" && p.Spec.Rebalance.Jobs)
	if !replaced || !isUp(pod) || pod.Status.StartTime == nil || now.Sub(pod.Status.StartTime.Time) < p.RebalanceAfter() || asksToStay(pod) {
		return false
	}
	_, grouped := group.Of(pod)
	tied := slices.ContainsFunc(volume.ClaimNames(pod), func(name string) bool {
		found := claim(name)
		return found == nil || !tie.Shared(found) && !tie.PerCluster(found)
	})
	sharesDevices := slices.ContainsFunc(pod.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool { return c.ResourceClaimName != nil })
	// A queue admits its replacement, and would not count a placeholder.
	queued := metav1.HasLabel(pod.ObjectMeta, "kueue.x-k8s.io/queue-name")
	return !grouped && !queued && !tied && !sharesDevices && !preview.DependsOnPeers(pod) && election.OriginsOf(pod).NodeName == ""
}

func isUp(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && podstatus.IsTrue(&pod.Status, corev1.PodReady)
}

// asksToStay heeds what a pod tells autoscalers. Karpenter also takes a duration there, which counts as for ever.
func asksToStay(pod *corev1.Pod) bool {
	undisturbed, said := pod.Annotations["karpenter.sh/do-not-disrupt"]
	return said && !strings.EqualFold(undisturbed, "false") || strings.EqualFold(pod.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"], "false")
}
