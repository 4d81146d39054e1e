package fleet

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/rebalance/placeholder"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

// history is what has happened in the targets, by the name of the proxy pod.
type history struct {
	// started are the pods that were bound, in order, and where says in which target.
	started []string
	where   map[string]string
	// candidate is the pod that a scheduler may bind, and candidacies counts all that there have been.
	candidate   map[string]types.UID
	candidacies map[string]int
	// volumes holds the copy that each claim's pods have been bound with.
	volumes map[string]types.UID
	groups  map[string]*group
}

func newHistory() history {
	return history{where: map[string]string{}, candidate: map[string]types.UID{}, candidacies: map[string]int{}, volumes: map[string]types.UID{}, groups: map[string]*group{}}
}

// check holds each write, in their order, to the invariants.
func (w *world) check(change apiserver.Change) {
	w.Helper()
	if claim, ok := change.Before.(*corev1.PersistentVolumeClaim); ok && change.After == nil && w.volumes[claim.Name] == claim.UID {
		w.Fatalf("the volume of claim %s was used in %s, and has been deleted", claim.Name, change.Cluster.Name)
	}
	before, _ := change.Before.(*corev1.Pod)
	after, _ := change.After.(*corev1.Pod)
	switch {
	case before == nil && after == nil:
	case change.Cluster != w.source.Cluster:
		w.checkInTarget(change.Cluster, before, after)
	case after == nil && placeholder.Is(before):
		delete(w.where, before.Name) // The next one for the same pod has the same name.
	case after != nil && after.Spec.NodeName != "" && after.Spec.NodeName != names.VirtualNode("", w.where[after.Name]):
		w.Fatalf("pod %s is bound to %s, and its delegate in %q", after.Name, after.Spec.NodeName, w.where[after.Name])
	}
}

func (w *world) checkInTarget(c *apiserver.Cluster, before, after *corev1.Pod) {
	w.Helper()
	pod := cmp.Or(after, before)
	name := pod.Annotations[v1alpha1.SourcePodAnnotation]
	switch was, is := isCandidate(before), isCandidate(after); {
	case is && !was && (w.candidate[name] != "" || w.where[name] != ""):
		w.Fatalf("pod %s can be scheduled in %s, and has another candidate or a delegate", name, c.Name)
	case is && !was:
		w.candidate[name], w.candidacies[name] = pod.UID, w.candidacies[name]+1
	case was && !is:
		delete(w.candidate, name)
	}
	if before == nil || before.Spec.NodeName == pod.Spec.NodeName {
		return
	}
	w.started, w.where[name] = append(w.started, name), c.Name
	w.checkBinding(pod, c.Name)
	for _, volume := range pod.Spec.Volumes {
		claim := volume.PersistentVolumeClaim.ClaimName
		copied, exists := apiserver.Get(c, &corev1.PersistentVolumeClaim{ObjectMeta: inTeam(claim)})
		if !exists || cmp.Or(w.volumes[claim], copied.UID) != copied.UID {
			w.Fatalf("pod %s runs in %s, without the volume of claim %s", name, c.Name, claim)
		}
		w.volumes[claim] = copied.UID
	}
}

// isCandidate takes nil for no pod.
func isCandidate(pod *corev1.Pod) bool {
	return pod != nil && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0
}
