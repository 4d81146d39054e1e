package state

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
)

const (
	// A refusal is not tested again for firstPause, doubled for each repeat.
	firstPause = time.Second
	// maxRefusedPause bounds how long a pod waits once the cause is mended.
	maxRefusedPause = 30 * time.Second
	// maxUnschedulablePause is long because each retry costs a waiting pod its candidate.
	maxUnschedulablePause = 5 * time.Minute
	// silencePause is how long a scheduler that did not answer is avoided.
	silencePause = time.Minute
	// A target whose kubelet rejects a pod is tried last for firstRejectionPause, doubled for each repeat.
	firstRejectionPause, maxRejectionPause = 2 * time.Minute, 30 * time.Minute
	// retention outlasts the interval at which the first pod of each line is looked at.
	retention = 15 * time.Minute
)

// answers is what targets have said. It only saves attempts, so losing it is harmless.
type answers struct {
	// refusals are by spec. The next three are by kind.
	refusals  map[shapeAt]*refusal
	longShots map[shapeAt]*refusal
	stockOuts map[shapeAt]placement.StockOut
	// ceilings are by size.
	ceilings map[shapeAt]placement.Ceiling
	// boundAt holds when candidates were lately bound, in order.
	boundAt map[shapeAt][]time.Time
	silent  map[schedulerAt]time.Time
	// rejections are by virtual node.
	rejections map[string]rejection
	prunedAt   time.Time
}

type shapeAt struct {
	nodes placement.Nodes
	shape placement.Shape
}

type schedulerAt struct {
	node, scheduler string
}

type refusal struct {
	placement.Refusal
	usedAt time.Time
}

type rejection struct {
	placement.Rejection
	repeats int
}

func newAnswers() answers {
	return answers{
		refusals: map[shapeAt]*refusal{}, longShots: map[shapeAt]*refusal{}, stockOuts: map[shapeAt]placement.StockOut{},
		ceilings: map[shapeAt]placement.Ceiling{}, boundAt: map[shapeAt][]time.Time{}, silent: map[schedulerAt]time.Time{}, rejections: map[string]rejection{},
	}
}

// nodesAt returns the nodes that an answer is about. A member with a tier of its own answers for its group's
// nodes, unless the group has gone on to another target since the offer.
func (w *waiting) nodesAt(place placement.Place) placement.Nodes {
	if w.groupAt.Behind == place.Node {
		return w.groupAt
	}
	return place.Nodes()
}

// declined notes that a target would not take a pod's offer.
func (a *answers) declined(w *waiting, place placement.Place, chaperon string, why reason.Reason, now time.Time) {
	if w.demand == nil {
		return
	}
	// Without the name of the attempt, the words are the same for each retry, each target and each pod that they hold for.
	why.Words = text.Truncate(strings.NewReplacer(`pods "`+chaperon+`"`, "the pod", ` "`+chaperon+`"`, "").Replace(why.Words), text.MaxMessage)
	nodes := w.nodesAt(place)
	if chaperon == w.longShot && why.Code == reason.Unschedulable {
		refuse(a.longShots, shapeAt{nodes, w.demand.Kind}, w, why, now)
	} else {
		a.refuseSpec(w, nodes, why, now)
	}
}

func (a *answers) refuseSpec(w *waiting, nodes placement.Nodes, why reason.Reason, now time.Time) {
	refuse(a.refusals, shapeAt{nodes, w.demand.Spec}, w, why, now)
	if why.Code == reason.Unschedulable && !slices.Contains(w.turnedAway, nodes) {
		w.turnedAway = append(slices.Clip(w.turnedAway), nodes)
	}
}

func refuse(refusals map[shapeAt]*refusal, key shapeAt, w *waiting, why reason.Reason, now time.Time) {
	r := refusals[key]
	if r == nil || now.Sub(r.RetryAt) > retention {
		r = &refusal{}
		refusals[key] = r
	}
	r.Reason, r.At, r.usedAt, r.Slots, r.PreemptsBelow = why, now, now, math.MaxInt64, w.demand.PreemptsBelow()
	// Pods that were refused together are one refusal, not a run of them.
	if !now.Before(r.RetryAt) {
		limit := maxRefusedPause
		if why.Code == reason.Unschedulable {
			limit = maxUnschedulablePause
		}
		r.RetryAt = now.Add(placement.Doubled(firstPause, r.Repeats, limit))
		r.Repeats++
	}
}

// bound notes that a target took a pod, which outdates what it said before.
func (a *answers) bound(w *waiting, place placement.Place, chaperon string, now time.Time) {
	if w.demand == nil {
		return
	}
	kind := shapeAt{w.nodesAt(place), w.demand.Kind}
	delete(a.refusals, shapeAt{kind.nodes, w.demand.Spec})
	delete(a.silent, schedulerAt{place.Node, w.demand.SchedulerName()})
	if w.position != nil && w.position.TakesRoom {
		a.boundAt[kind] = append(slices.DeleteFunc(a.boundAt[kind], func(at time.Time) bool { return now.Sub(at) > placement.BindingLag }), now)
	}
	if chaperon == w.longShot {
		delete(a.longShots, kind)
	}
	if out, known := a.stockOuts[kind]; known && w.history.ScalingSince.After(out.At) {
		delete(a.stockOuts, kind) // The node that was promised has come.
	} else if known && w.history.WaitedAt == kind.nodes {
		out.ServedAt = now
		a.stockOuts[kind] = out
	}
}

// learn enters a decision's lesson, and reports whether a stock-out has begun or ended.
func (a *answers) learn(w *waiting, lesson placement.Lesson, now time.Time) (stockChanged bool) {
	kind := shapeAt{lesson.Nodes, w.demand.Kind}
	out, known := a.stockOuts[kind]
	switch lesson.Kind {
	case placement.Declined:
		a.refuseSpec(w, lesson.Nodes, lesson.Reason, now)
	case placement.RefusalStands:
		for _, r := range []*refusal{a.refusals[shapeAt{lesson.Nodes, w.demand.Spec}], a.longShots[kind]} {
			if r != nil {
				r.usedAt, r.Slots = now, min(r.Slots, lesson.Slots)
			}
		}
	case placement.OutOfStock:
		stockChanged = !known
		if !known || lesson.Count > out.Nodes || lesson.AskedAt.After(out.At) {
			out.PreemptsBelow = w.demand.PreemptsBelow()
		}
		if known && lesson.AskedAt.After(out.At) {
			out.Repeats++
		}
		out.Reason, out.At, out.Nodes, out.PreemptsBelow = lesson.Reason, now, lesson.Count, max(out.PreemptsBelow, w.demand.PreemptsBelow())
		a.stockOuts[kind] = out
	case placement.InStock:
		delete(a.stockOuts, kind)
		stockChanged = known
	case placement.AtLimit:
		a.ceilings[shapeAt{lesson.Nodes, lesson.Size}] = lesson.Ceiling
	case placement.SchedulerSilent:
		a.silent[schedulerAt{lesson.Nodes.Behind, lesson.Reason.Name}] = now.Add(silencePause)
	}
	return stockChanged
}

// noteStart follows whether a target's kubelets start the pods that are bound to them, and reports a change.
func (a *answers) noteStart(node string, before, after *v1alpha1.PodChaperon, now time.Time) bool {
	was, is := ptr.Deref(before.Status.PodStatus, corev1.PodStatus{}).Phase, after.Status.PodStatus
	last, known := a.rejections[node]
	switch {
	case is == nil, is.Phase == was, was == corev1.PodRunning:
		return false
	case is.Phase == corev1.PodRunning, is.Phase == corev1.PodSucceeded:
		delete(a.rejections, node)
		return known
	case after.Spec.NodeName != "", !rejectedByKubelet(is):
		return false // A pod that names its node was judged by no scheduler.
	}
	// Pods that were rejected together are one rejection.
	if !now.Before(last.Until) {
		last.Until, last.repeats = now.Add(placement.Doubled(firstRejectionPause, last.repeats, maxRejectionPause)), last.repeats+1
	}
	last.Words = text.Truncate(strings.TrimSuffix(is.Reason+": "+is.Message, ": "), text.MaxMessage)
	a.rejections[node] = last
	return true
}

// rejectedByKubelet reports whether a pod failed its node's admission, and so before any of its own code ran.
func rejectedByKubelet(status *corev1.PodStatus) bool {
	return status.Phase == corev1.PodFailed &&
		(status.Reason == "UnexpectedAdmissionError" || strings.HasPrefix(status.Reason, "OutOf") || strings.HasPrefix(status.Message, "Pod was rejected: "))
}

// prune forgets what is old. A stock-out is kept for as long as pods of its kind wait.
func (a *answers) prune(now time.Time, awaited func(kind placement.Shape) bool) {
	if now.Sub(a.prunedAt) < time.Minute {
		return
	}
	a.prunedAt = now
	unused := func(_ shapeAt, r *refusal) bool { return now.Sub(r.usedAt) > retention }
	maps.DeleteFunc(a.refusals, unused)
	maps.DeleteFunc(a.longShots, unused)
	maps.DeleteFunc(a.stockOuts, func(at shapeAt, out placement.StockOut) bool {
		return now.Sub(out.At) > placement.StockOutTTL && !awaited(at.shape)
	})
	maps.DeleteFunc(a.ceilings, func(_ shapeAt, c placement.Ceiling) bool { return now.Sub(c.At) > placement.CeilingTTL })
	maps.DeleteFunc(a.boundAt, func(_ shapeAt, times []time.Time) bool { return now.Sub(times[len(times)-1]) > placement.BindingLag })
	maps.DeleteFunc(a.silent, func(_ schedulerAt, until time.Time) bool { return now.After(until) })
	maps.DeleteFunc(a.rejections, func(_ string, r rejection) bool { return now.Sub(r.Until) > maxRejectionPause })
}
