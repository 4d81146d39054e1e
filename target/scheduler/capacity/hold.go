package capacity

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	"k8s.io/kubernetes/pkg/scheduler/util"

	"outrigger.dev/outrigger/internal/elasticquota"
	"outrigger.dev/outrigger/internal/resources"
	"outrigger.dev/outrigger/target/scheduler/preemption"
)

const (
	// reviewDelay lets one review serve a burst of changes.
	reviewDelay = 200 * time.Millisecond
	// A pod that is held only for those that wait before it may have room that they cannot use. They get
	// headStart to take it first, and no more than longestHeadStart while room keeps coming.
	headStart, longestHeadStart = 3 * time.Second, 30 * time.Second
)

// waitingPod is a pod with a quota whose last scheduling cycle failed.
type waitingPod struct {
	claim
	pod      *corev1.Pod
	shares   []share
	preempts bool
	// barred is set if PreFilter turned it away, and held is why a quota holds it back, or "".
	barred bool
	held   string
	// reserved is set once it has been given a node. It keeps its place in case its gang gives that back.
	reserved bool
	// roomSince is when room first came since it was held, or zero.
	roomSince time.Time
}

// Explaining returns the scheduler's failure handler, amended to give a pod that a quota holds back a reason of
// its own. A plugin cannot do that, and in a cluster with no nodes no plugin is even asked.
func (q *Quotas) Explaining(scheduler *upstream.Scheduler) upstream.FailureHandlerFn {
	usual := scheduler.FailureHandler
	q.queue = scheduler.SchedulingQueue
	return func(ctx context.Context, profile framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, nominating *fwk.NominatingInfo, start time.Time) {
		why := ""
		if status.IsRejected() && q.preemptors[profile.ProfileName()] != nil && q.Rules().Has(info.Pod.Namespace) {
			unfit, ok := errors.AsType[*framework.FitError](status.AsError())
			why = q.enter(info.Pod, ok && unfit.Diagnosis.PreFilterMsg != "" && unfit.Diagnosis.UnschedulablePlugins.Has(Name))
		}
		if why == "" {
			usual(ctx, profile, info, status, nominating, start)
			return
		}
		metrics.PodUnschedulable(profile.ProfileName(), metrics.SinceInSeconds(start))
		if err := q.hold(ctx, scheduler, profile, info.DeepCopy(), why); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot hold a pod back", "pod", klog.KObj(info.Pod))
		}
	}
}

// hold puts a pod back in the queue, and says why on it.
func (q *Quotas) hold(ctx context.Context, scheduler *upstream.Scheduler, profile framework.Framework, info *framework.QueuedPodInfo, why string) error {
	log, queue := klog.FromContext(ctx), scheduler.SchedulingQueue
	pod := q.stillPending(info.Pod)
	if pod == nil {
		queue.Done(info.Pod.UID)
		return nil
	}
	log.V(2).Info("A quota holds a pod back", "pod", klog.KObj(pod), "why", why)
	info.ClearRejectorPlugins()
	// The API server has validated the selectors, which is all that can fail.
	info.PodInfo, _ = framework.NewPodInfo(pod.DeepCopy())
	info.UnschedulablePlugins = sets.New(Name)
	err := queue.AddUnschedulablePodIfNotPresent(log, info, queue.SchedulingCycle())
	queue.DeleteNominatedPodIfExists(pod)
	profile.EventRecorder().Eventf(pod, nil, corev1.EventTypeWarning, "FailedScheduling", "Scheduling", "%s", why)

	status := pod.Status.DeepCopy()
	status.NominatedNodeName = ""
	podutil.UpdatePodCondition(status, &corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: elasticquota.PodReasonQuotaExceeded, Message: why,
		ObservedGeneration: podutil.CalculatePodConditionObservedGeneration(&pod.Status, pod.Generation, corev1.PodScheduled),
	})
	return errors.Join(err, util.PatchPodStatus(ctx, profile.ClientSet(), pod.Name, pod.Namespace, &pod.Status, status))
}

// stillPending returns the latest version of a pod, or nil if it is bound or gone.
func (q *Quotas) stillPending(pod *corev1.Pod) *corev1.Pod {
	latest, err := q.cluster.Core().V1().Pods().Lister().Pods(pod.Namespace).Get(pod.Name)
	if err != nil || latest.UID != pod.UID || latest.Spec.NodeName != "" || latest.DeletionTimestamp != nil {
		return nil
	}
	return latest
}

// enter notes that a pod waits, and returns why a quota holds it back, or "".
func (q *Quotas) enter(pod *corev1.Pod, barred bool) string {
	unit := q.gangs.UnitOf(pod)
	w := &waitingPod{pod: pod, shares: sharesOf(unit), barred: barred, claim: claim{
		uid: pod.UID, namespace: pod.Namespace, priority: unit.Priority(), requests: resources.RequestsOf(pod),
		gang: unit.Gang, needed: unit.Needed + len(unit.Reserved),
	}}
	w.preempts = unit.MayPreempt() && q.preemptors[pod.Spec.SchedulerName].Enabled()
	defer q.reviewSoon()
	q.mu.Lock()
	defer q.mu.Unlock()
	// Its deletion may have been handled already, and nothing else would remove it.
	if q.stillPending(pod) == nil {
		return ""
	}
	q.arrivals++
	w.arrival = q.arrivals
	_, stuck := q.cannotReclaim.Get(pod.UID)
	w.reclaims = w.preempts && !stuck
	before := q.waiting[pod.UID]
	if q.waiting[pod.UID] = w; before != nil {
		w.arrival, w.held = before.arrival, before.held
	}
	switch {
	case q.reservations.NodeOf(pod.UID) != "":
		w.held = ""
	case before == nil, before.reserved, before.reclaims != w.reclaims:
		// The pods that are held, of which there can be thousands, are left to review, which has the last word.
		w.held = ""
		w.held = q.holdsAmong(func(other *waitingPod) bool { return other.held == "" })[pod.UID]
	}
	return w.held
}

// CannotReclaim implements preemption.Quotas. It is remembered for as long as it takes all of a gang to be told.
func (q *Quotas) CannotReclaim(unit preemption.Unit) {
	for _, pod := range unit.Pods {
		q.cannotReclaim.Set(pod.UID, nil, headStart)
	}
}

// holdsAmong judges some of the waiting pods. One that has preempted counts as running.
func (q *Quotas) holdsAmong(chosen func(*waitingPod) bool) map[types.UID]string {
	var claims []claim
	wholes := map[types.NamespacedName]resources.Amounts{}
	for uid, w := range q.waiting {
		if !chosen(w) || w.reserved || q.reservations.NodeOf(uid) != "" {
			continue
		}
		c, gang := w.claim, types.NamespacedName{Namespace: w.namespace, Name: w.gang}
		// The gang's minimum is counted already if it has preempted.
		if _, known := wholes[gang]; c.gang != "" && !known {
			wholes[gang] = nil
			if !slices.ContainsFunc(w.shares, func(s share) bool { return q.reservations.NodeOf(s.uid) != "" }) {
				wholes[gang] = q.ledger.uncounted(w.shares)
			}
		}
		if c.whole = wholes[gang]; c.whole == nil {
			c.gang = ""
		}
		claims = append(claims, c)
	}
	return holds(q.currentRules(), q.usageWith(q.reservations.All()), claims)
}

// reviewSoon has the waiting pods looked at again soon.
func (q *Quotas) reviewSoon() { q.toReview.AddAfter(struct{}{}, reviewDelay) }

// review wakes the pods that would now be told something else.
func (q *Quotas) review(ctx context.Context, _ struct{}) error {
	q.mu.Lock()
	var woken []*corev1.Pod
	if q.roomChanged {
		woken = slices.Collect(maps.Values(q.keptOut))
		q.roomChanged = false
		clear(q.keptOut)
	}
	held := q.holdsAmong(func(*waitingPod) bool { return true })
	for uid, w := range q.waiting {
		wasHeld, isHeld := w.held != "", held[uid] != ""
		w.held = held[uid]
		admitted := w.barred && len(q.excesses(w.pod, w.priority, w.shares)) == 0
		hasRoom := !w.roomSince.IsZero()
		switch {
		case w.reserved:
		case isHeld != wasHeld, admitted && !isHeld, hasRoom && (time.Since(q.roomSeen) > headStart || time.Since(w.roomSince) > longestHeadStart):
			w.barred, w.roomSince = false, time.Time{}
			woken = append(woken, w.pod)
		case admitted:
			w.barred, w.roomSince, q.roomSeen = false, time.Now(), time.Now()
			fallthrough
		case hasRoom:
			q.toReview.AddAfter(struct{}{}, headStart)
		}
	}
	q.mu.Unlock()
	for _, pod := range woken {
		q.queue.Activate(klog.FromContext(ctx), map[string]*corev1.Pod{string(pod.UID): pod})
	}
	return nil
}
