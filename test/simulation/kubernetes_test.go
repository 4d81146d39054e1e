package simulation

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/protocol"
)

// What Kubernetes' own components do. Each acts on the stored object, so a
// delay in one of them is a later turn.

// target is a cluster. Its name is also that of its virtual node.
type target struct {
	*apiServer
	name   string
	agents []*agent
	// full makes its scheduler find no node, and refusing makes its admission fail.
	full, refusing bool
	// home is what the source believes of it.
	home protocol.Home
}

// must is for what cannot fail, such as a write that is based on the stored object.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func (w *world) schedule(t *target, pod *corev1.Pod) {
	switch {
	case !bindable(pod):
	case !t.full:
		w.logf("%s binds %s", t.name, pod.UID)
		must(t.bind(sameUID(pod), "node"))
	case podstatus.Condition(&pod.Status, corev1.PodScheduled) == nil:
		w.logf("%s has no node for %s", t.name, pod.UID)
		status := pod.Status.DeepCopy()
		podstatus.Set(status, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}, w.now())
		must(t.updatePodStatus(sameUID(pod), status))
	}
}

// runKubelet starts a bound pod, and stops and removes a deleted one.
func (w *world) runKubelet(t *target, pod *corev1.Pod) {
	const sigterm = 143
	switch {
	case pod.Spec.NodeName == "":
	case pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodPending:
		w.setPhase(t, pod, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	case pod.DeletionTimestamp == nil:
	case !podstatus.Terminal(&pod.Status):
		w.setPhase(t, pod, corev1.PodFailed, w.exited(sigterm))
	case *pod.DeletionGracePeriodSeconds > 0:
		w.logf("the kubelet removes %s", pod.UID)
		must(t.deletePod(sameUID(pod), new(int64(0))))
	}
}

// complete ends a running pod's work. No pod fails by itself, so every failure
// has to come with a reason.
func (w *world) complete(t *target, pod *corev1.Pod) {
	if pod.Status.Phase == corev1.PodRunning {
		w.setPhase(t, pod, corev1.PodSucceeded, w.exited(0))
	}
}

func (w *world) exited(code int32) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, FinishedAt: metav1.NewTime(w.now())}}
}

func (w *world) setPhase(t *target, pod *corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState) {
	w.logf("the kubelet reports %s %s", pod.UID, phase)
	status := pod.Status.DeepCopy()
	status.StartTime = cmp.Or(status.StartTime, new(metav1.NewTime(w.now())))
	status.Phase, status.ContainerStatuses = phase, []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: state}}
	must(t.updatePodStatus(sameUID(pod), status))
}

// collectPod is the garbage collector and the pod garbage collector.
func (w *world) collectPod(t *target, pod *corev1.Pod) {
	owner := t.chaperons.live().get(pod.Name)
	if pod.DeletionTimestamp == nil && (owner == nil || owner.DeletionTimestamp != nil || !metav1.IsControlledBy(pod, owner)) {
		w.logf("the garbage collector deletes %s", pod.UID)
		must(t.deletePod(sameUID(pod), nil))
		return
	}
	w.failUnscheduled(t.apiServer, pod)
}

// collectChaperon completes a deletion in the foreground.
func (w *world) collectChaperon(t *target, chaperon *v1alpha1.PodChaperon) {
	blocks := func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, chaperon) }
	if chaperon.DeletionTimestamp != nil && !slices.ContainsFunc(t.pods.live(), blocks) {
		w.logf("the garbage collector removes %s", chaperon.Name)
		must(t.chaperons.update(sameUID(chaperon), func(c *v1alpha1.PodChaperon) error {
			c.Finalizers = nil
			return nil
		}))
	}
}

// collectProxyPod is the pod garbage collector, and a Job controller that keeps
// its finalizer on a pod until that has ended.
func (w *world) collectProxyPod(pod *corev1.Pod) {
	if podstatus.Terminal(&pod.Status) && len(pod.Finalizers) > 0 {
		w.logf("its Job lets go of %s", pod.UID)
		must(w.source.removeFinalizers(sameUID(pod)))
		return
	}
	w.failUnscheduled(w.source, pod)
}

func (w *world) failUnscheduled(server *apiServer, pod *corev1.Pod) {
	if pod.DeletionTimestamp != nil && pod.Spec.NodeName == "" && !podstatus.Terminal(&pod.Status) {
		w.logf("the pod garbage collector fails %s", pod.UID)
		status := pod.Status.DeepCopy()
		status.Phase = corev1.PodFailed
		must(server.updatePodStatus(sameUID(pod), status))
	}
}
