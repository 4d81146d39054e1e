package capacity

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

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
	triedAt   time.Time
}

func (q *Quotas) describeWaiting(unit preemption.Unit) *waitingPod {
	pod := unit.Pods[0]
	w := &waitingPod{pod: pod, shares: sharesOf(unit), triedAt: time.Now(), claim: claim{
		uid: pod.UID, namespace: pod.Namespace, priority: unit.Priority(), arrival: math.MaxUint64, requests: resources.RequestsOf(pod),
		gang: unit.Gang, needed: unit.Needed + len(unit.Reserved),
	}}
	w.preempts = unit.MayPreempt() && q.preemptors[pod.Spec.SchedulerName].Enabled()
	_, stuck := q.cannotReclaim.Get(pod.UID)
	w.reclaims = w.preempts && !stuck
	return w
}

func isNotHeld(w *waitingPod) bool { return w.held == "" }

// enter notes that a pod waits, and returns why a quota holds it back, or "".
func (q *Quotas) enter(pod *corev1.Pod, barred bool) string {
	w := q.describeWaiting(q.gangs.UnitOf(pod))
	w.barred = barred
	defer q.reviewSoon()
	q.mu.Lock()
	defer q.mu.Unlock()
	// Its deletion may have been handled already, and nothing else would remove it.
	if q.stillPending(pod) == nil {
		return ""
	}
	q.arrivals++
	w.arrival = q.arrivals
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
		w.held = q.holdsAmong(isNotHeld)[pod.UID]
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
