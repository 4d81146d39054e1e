package backlog

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/target/autoscaler"
	"outrigger.dev/outrigger/target/chaperon"
)

// target is a cluster: its API server, the loop of its agent, its scheduler and its kubelets.
type target struct {
	*world
	name string
	// fixed says that its Target has scaleUp.enabled: false, and rejects that its kubelets fail every pod.
	fixed, rejects bool
	cloud          cloud

	// free holds the free GPUs of each node.
	free []int64
	// pods are by the name of their chaperon, and byProxy by that of the proxy pod.
	pods    map[string]*remotePod
	byProxy map[string][]*remotePod
	// unbound are those that its scheduler may bind, in the order of their release.
	unbound, running []*remotePod

	summary       *v1alpha1.ClusterSummaryStatus
	summaryAt     time.Time
	reportedInUse int64
}

// remotePod is a chaperon and its pod. Either may be nil.
type remotePod struct {
	name     string
	chaperon *v1alpha1.PodChaperon
	pod      *corev1.Pod
	node     int
	endsAt   time.Time
	events   []*corev1.Event
	// recheckAt is when the agent looks again, or zero.
	recheckAt time.Time
}

func (p *remotePod) schedulable() bool {
	return p.pod != nil && p.pod.Spec.NodeName == "" && p.pod.DeletionTimestamp == nil && len(p.pod.Spec.SchedulingGates) == 0
}

const gpusOnNode = 8

func newTarget(w *world, name string) *target {
	t := &target{world: w, name: name, pods: map[string]*remotePod{}, byProxy: map[string][]*remotePod{}, cloud: cloud{max: 10}}
	t.summary = t.summarize()
	return t
}

func (t *target) addNodes(count int) {
	t.free = append(t.free, slices.Repeat([]int64{gpusOnNode}, count)...)
	t.soon("scheduler", t.name, t.schedule)
}

func (t *target) tick() {
	for _, p := range slices.Clone(t.running) {
		if !p.endsAt.IsZero() && !t.now.Before(p.endsAt) {
			t.end(p, corev1.PodStatus{Phase: corev1.PodSucceeded})
		}
	}
	for _, p := range t.unbound {
		if !p.recheckAt.IsZero() && !t.now.Before(p.recheckAt) {
			t.wakeAgent(p)
		}
	}
	t.autoscale()
	if !slices.EqualFunc(t.summary.Pools[0].Room, t.free, func(room v1alpha1.NodeRoom, free int64) bool { return placement.Amount(gpu, room.Free[gpu]) == free }) {
		t.summary, t.summaryAt, t.source.room = t.summarize(), t.now, true
		t.writes += 2 // The summary, and the virtual node.
	}
}

func (t *target) summarize() *v1alpha1.ClusterSummaryStatus {
	pool := v1alpha1.NodePool{NodeShape: v1alpha1.NodeShape{Allocatable: gpus(gpusOnNode)}, Nodes: int32(len(t.free))}
	t.reportedInUse = 0
	for _, free := range t.free {
		pool.Room, t.reportedInUse = append(pool.Room, v1alpha1.NodeRoom{Nodes: 1, Free: gpus(free)}), t.reportedInUse+gpusOnNode-free
	}
	return &v1alpha1.ClusterSummaryStatus{Nodes: pool.Nodes, Pools: []v1alpha1.NodePool{pool}}
}

// storeChaperon deletes it for nil.
func (t *target) storeChaperon(name string, after *v1alpha1.PodChaperon) {
	p := t.pods[name]
	if p == nil {
		p = &remotePod{name: name}
		t.pods[name], t.byProxy[after.Spec.Source.PodName] = p, append(t.byProxy[after.Spec.Source.PodName], p)
	}
	before := p.chaperon
	p.chaperon = after
	t.source.state.ChaperonSeen(t.name, before, after, t.now)
	t.wakeAgent(p)
}

func (t *target) wakeAgent(p *remotePod) {
	t.soon("agent", p.name, func() { t.reconcile(p) })
}

func (t *target) reconcile(p *remotePod) {
	v := chaperon.View{Chaperon: p.chaperon, Pod: p.pod, Now: t.now}
	if p.schedulable() {
		created := p.pod.CreationTimestamp.Time
		v.ScaleUp, p.recheckAt = autoscaler.Verdict(autoscaler.Evidence{Pod: p.events, Status: t.cloud.status.Since(created), Created: created}, t.now)
	}
	switch step := chaperon.Next(v); step.Action {
	case chaperon.Rest:
		if p.chaperon == nil && p.pod == nil {
			delete(t.pods, p.name)
		}
		return
	case chaperon.Report:
		reported := p.chaperon.DeepCopy()
		reported.Status = step.Status
		t.storeChaperon(p.name, reported)
	case chaperon.Hold:
		p.pod = must(chaperon.HeldPod(p.chaperon))
		p.pod.UID, p.pod.CreationTimestamp = types.UID(p.name), metav1.NewTime(t.now)
		p.pod.Spec.Priority = new(int32(must(strconv.Atoi(p.pod.Annotations[priorityAnnotation]))))
	case chaperon.Ungate:
		p.pod.Spec.SchedulingGates, t.unbound = nil, append(t.unbound, p)
		t.checkOneCandidate(p.chaperon.Spec.Source.PodName)
		t.soon("scheduler", t.name, t.schedule)
	case chaperon.Withdraw, chaperon.Delete:
		p.pod.DeletionTimestamp, p.pod.DeletionGracePeriodSeconds = new(metav1.NewTime(t.now)), new(int64(0))
		if t.unbound = without(t.unbound, p); slices.Contains(t.running, p) {
			t.end(p, corev1.PodStatus{Phase: corev1.PodFailed})
		}
	case chaperon.LetGo:
		p.pod.Finalizers = nil
	default:
		t.Fatalf("chaperon %s: nothing here calls for %s", p.name, step.Action)
	}
	if p.pod != nil && p.pod.DeletionTimestamp != nil && p.pod.Finalizers == nil {
		p.pod = nil
	}
	t.writes++
	t.wakeAgent(p)
}

func without(pods []*remotePod, p *remotePod) []*remotePod {
	return slices.DeleteFunc(pods, func(other *remotePod) bool { return other == p })
}

// schedule goes by priority and then by the time of release. It binds a gang whole, and preempts nothing.
func (t *target) schedule() {
	queue := slices.SortedStableFunc(slices.Values(t.unbound), func(a, b *remotePod) int { return cmp.Compare(*b.pod.Spec.Priority, *a.pod.Spec.Priority) })
	for _, p := range queue {
		if !p.schedulable() {
			continue
		}
		unit := []*remotePod{p}
		if gang := p.chaperon.Spec.Gang; gang != nil {
			unit = slices.DeleteFunc(slices.Clone(t.unbound), func(other *remotePod) bool {
				return other.chaperon.Spec.Gang == nil || other.chaperon.Spec.Gang.Name != gang.Name
			})
			if len(unit) < t.source.gangs[gang.Name].MinMember {
				continue
			}
		}
		free := slices.Clone(t.free)
		if !slices.ContainsFunc(unit, func(member *remotePod) bool { member.node = take(free, gpusOf(member.pod)); return member.node < 0 }) {
			t.free = free
			for _, member := range unit {
				t.bind(member)
			}
		} else if podstatus.Condition(&p.pod.Status, corev1.PodScheduled) == nil {
			podstatus.Set(&p.pod.Status, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "Insufficient GPUs."}, t.now)
			t.writes += 2 // And its event.
			t.wakeAgent(p)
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

func (t *target) bind(p *remotePod) {
	t.noteBinding(p.chaperon.Spec.Source.PodName, t.name)
	t.unbound, t.running = without(t.unbound, p), append(t.running, p)
	p.pod.Spec.NodeName, p.pod.Status = fmt.Sprint("node-", p.node), corev1.PodStatus{Phase: corev1.PodRunning}
	if duration := must(time.ParseDuration(p.pod.Annotations[durationAnnotation])); duration > 0 {
		p.endsAt = t.now.Add(duration)
	}
	if t.rejects {
		t.end(p, corev1.PodStatus{Phase: corev1.PodFailed, Reason: "UnexpectedAdmissionError", Message: "Pod was rejected: Allocate failed"})
	}
	t.writes += 3 // The binding, its event and the kubelet's status.
	t.wakeAgent(p)
}

func (t *target) end(p *remotePod, status corev1.PodStatus) {
	t.free[p.node] += gpusOf(p.pod)
	p.pod.Status, t.running = status, without(t.running, p)
	t.writes++
	t.wakeAgent(p)
	t.soon("scheduler", t.name, t.schedule)
}
