package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/operator"
	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	agent "outrigger.dev/outrigger/target"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

const gpusOnNode = 8

// sweepPause is set only by the benchmark, which has no copies to sweep.
var sweepPause time.Duration

// target is a cluster with its agent, its scheduler and its kubelets.
type target struct {
	*apiserver.Cluster
	w *world
	// declared is its Target in the source.
	declared  *v1alpha1.ClusterTarget
	stopAgent func()
	// rejects says that its kubelets fail every pod.
	rejects bool
	cloud   cloud
	// silent cuts it off from the source, and silentAt is when that was last so.
	silent   atomic.Bool
	silentAt time.Time
	// losesOffers says that no new chaperon reaches it.
	losesOffers atomic.Bool
	// maxPods is the most candidates and delegates that it may ever have, or 0.
	maxPods int

	// free holds the free GPUs of each node, and lost counts those that are gone.
	free []int64
	lost int
	// gpusEach is the size of a node, and idleSince has an entry for each that exists: when it was last seen in use.
	gpusEach  int64
	idleSince map[int]time.Time
	// unbound are the candidates, in the order of their release.
	unbound []*corev1.Pod
	running []*delegate
	// changed says that the scheduler has news.
	changed bool
}

type delegate struct {
	*corev1.Pod
	node   int
	endsAt time.Time
}

func newTarget(w *world, name string) *target {
	t := &target{Cluster: w.addCluster(name), w: w, declared: w.source.join(name), gpusEach: gpusOnNode, idleSince: map[int]time.Time{}}
	t.cloud = cloud{max: 10, arrival: arrivalTime, told: map[telling]time.Time{}}
	for _, role := range []string{"outrigger-source", "outrigger-source-reader"} {
		apiserver.Create(t.Cluster, &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: role}})
	}
	if !w.bare {
		t.startAgent()
	}
	return t
}

func (t *target) startAgent() {
	t.stopAgent = t.w.start(t.Cluster, t.w.connect, func(ctx context.Context, cluster *operator.Cluster) error {
		return agent.RunAgentIn(ctx, cluster, agent.AgentOptions{Flags: flags, WebhookAddr: "0", SweepPause: sweepPause})
	})
}

func (t *target) cannotGrow() {
	t.cloud.max = 0
	apiserver.Edit(t.w.source.Cluster, t.declared, func(target *v1alpha1.ClusterTarget) { target.Spec.ScaleUp.Enabled = new(false) })
}

func (t *target) addNodes(count int) {
	size := gpus(t.gpusEach)
	size[corev1.ResourcePods] = resource.MustParse("110")
	for range count {
		apiserver.Create(t.Cluster, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", len(t.free)), Labels: map[string]string{"cloud.google.com/gke-nodepool": "gpu"}},
			Status:     corev1.NodeStatus{Capacity: size, Allocatable: size, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
		t.idleSince[len(t.free)] = time.Now()
		t.free, t.changed = append(t.free, t.gpusEach), true
	}
}

func (t *target) tick() {
	if t.silent.Load() {
		t.silentAt = time.Now()
	}
	for _, d := range slices.Clone(t.running) {
		if !d.endsAt.IsZero() && !time.Now().Before(d.endsAt) {
			t.end(d, corev1.PodStatus{Phase: corev1.PodSucceeded})
		}
	}
	t.followStock()
	t.autoscale()
}

// follow takes note of a write.
func (t *target) follow(change apiserver.Change) {
	before, _ := change.Before.(*corev1.Pod)
	after, _ := change.After.(*corev1.Pod)
	switch was, is := isCandidate(before), isCandidate(after); {
	case is && !was:
		if t.unbound, t.changed = append(t.unbound, after), true; t.maxPods > 0 && len(t.unbound)+len(t.running) > t.maxPods {
			t.w.Fatalf("%s has %d delegates and %d candidates, and a cap of %d", t.Name, len(t.running), len(t.unbound), t.maxPods)
		}
	case was && !is:
		t.unbound = without(t.unbound, before)
	case after != nil && after.DeletionTimestamp != nil:
		if i := slices.IndexFunc(t.running, func(d *delegate) bool { return d.UID == after.UID }); i >= 0 {
			t.end(t.running[i], corev1.PodStatus{Phase: corev1.PodFailed})
			apiserver.Delete(t.Cluster, after, new(int64(0)))
		}
	}
}

func without(pods []*corev1.Pod, pod *corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(pods, func(other *corev1.Pod) bool { return other.UID == pod.UID })
}

// schedule goes by priority and then by the time of release. It binds a gang whole, and preempts nothing.
func (t *target) schedule() {
	if !t.changed {
		return
	}
	t.changed = false
	for _, pod := range slices.SortedStableFunc(slices.Values(t.unbound), func(a, b *corev1.Pod) int { return cmp.Compare(*b.Spec.Priority, *a.Spec.Priority) }) {
		if name := pod.Spec.SchedulerName; name != corev1.DefaultSchedulerName && name != gangScheduler {
			continue
		}
		unit := []*corev1.Pod{pod}
		if g := t.w.groupOf(pod); g != nil && g.gang && !g.started {
			unit = slices.DeleteFunc(slices.Clone(t.unbound), func(other *corev1.Pod) bool { return t.w.groupOf(other) != g })
			if len(unit) < g.size {
				continue
			}
		}
		free := slices.Clone(t.free)
		if slices.ContainsFunc(unit, func(member *corev1.Pod) bool { return take(free, gpusOf(member)) < 0 }) {
			t.turnAway(pod)
			continue
		}
		for _, member := range unit {
			t.bind(member)
		}
	}
}

// take returns the first node with so many free GPUs, which it takes, or -1.
func take(free []int64, gpus int64) int {
	node := slices.IndexFunc(free, func(left int64) bool { return left >= gpus })
	if node >= 0 {
		free[node] -= gpus
	}
	return node
}

func (t *target) turnAway(pod *corev1.Pod) {
	if latest, exists := apiserver.Get(t.Cluster, pod); exists && podstatus.Condition(&latest.Status, corev1.PodScheduled) == nil {
		apiserver.Edit(t.Cluster, pod, func(pod *corev1.Pod) {
			podstatus.Set(&pod.Status, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "Insufficient GPUs."}, time.Now())
		})
		t.record(referTo(pod), corev1.DefaultSchedulerName, "FailedScheduling", "Insufficient GPUs.")
	}
}

// bind leaves alone a pod that has been withdrawn meanwhile.
func (t *target) bind(pod *corev1.Pod) {
	d := &delegate{Pod: pod, node: -1}
	apiserver.Edit(t.Cluster, pod, func(pod *corev1.Pod) {
		if isCandidate(pod) {
			d.node = take(t.free, gpusOf(pod))
			pod.Spec.NodeName = fmt.Sprint("node-", d.node)
			podstatus.Set(&pod.Status, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}, time.Now())
		}
	})
	if t.unbound = without(t.unbound, pod); d.node < 0 {
		return
	}
	if duration := must(time.ParseDuration(cmp.Or(pod.Annotations[durationAnnotation], "0s"))); duration > 0 {
		d.endsAt = time.Now().Add(duration)
	}
	if t.w.bound != nil {
		t.w.bound(pod.Annotations[v1alpha1.SourcePodAnnotation], t)
	}
	if t.running = append(t.running, d); t.rejects {
		t.end(d, corev1.PodStatus{Phase: corev1.PodFailed, Reason: "UnexpectedAdmissionError", Message: "Pod was rejected: Allocate failed"})
		return
	}
	apiserver.Edit(t.Cluster, pod, func(pod *corev1.Pod) {
		pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, new(metav1.Now().Rfc3339Copy())
		podstatus.Set(&pod.Status, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}, time.Now())
	})
}

func (t *target) end(d *delegate, status corev1.PodStatus) {
	if g := t.w.groupOf(d.Pod); g != nil && status.Phase == corev1.PodSucceeded {
		g.size--
	}
	t.free[d.node] += gpusOf(d.Pod)
	t.running, t.changed = slices.DeleteFunc(t.running, func(other *delegate) bool { return other == d }), true
	apiserver.Edit(t.Cluster, d.Pod, func(pod *corev1.Pod) {
		pod.Status.Phase, pod.Status.Reason, pod.Status.Message = status.Phase, status.Reason, status.Message
		pod.Status.Conditions = append(pod.Status.Conditions, status.Conditions...)
	})
	if t.w.ended != nil {
		t.w.ended(d.Annotations[v1alpha1.SourcePodAnnotation], status.Phase)
	}
}

func referTo(pod *corev1.Pod) corev1.ObjectReference {
	return corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

func (t *target) record(about corev1.ObjectReference, component, reason, message string) {
	apiserver.Create(t.Cluster, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: about.Namespace, GenerateName: about.Name + "."}, InvolvedObject: about, Type: corev1.EventTypeNormal,
		Source: corev1.EventSource{Component: component}, Reason: reason, Message: message, LastTimestamp: metav1.Now(),
	})
}
