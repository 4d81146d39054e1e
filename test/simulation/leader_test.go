package simulation

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
)

// leader stands for proxy/dispatch: the same memory, reads and preconditions
// around the real decisions.
type leader struct {
	*world
	name   string
	pods   *cache[*corev1.Pod]
	worker worker
	lanes  []*lane
	memory
}

// memory is what a leader knows of one proxy pod, and a crash forgets.
type memory struct {
	uid         types.UID
	offer       *protocol.Offer
	explanation *reason.Explanation
	vanished    types.UID
}

// lane is a leader's dealings with one target.
type lane struct {
	target    *target
	chaperons *cache[*v1alpha1.PodChaperon]
	worker    worker
}

func newLeader(w *world, name string) *leader {
	l := &leader{world: w, name: name, worker: worker{name: name}}
	for _, t := range w.targets {
		l.lanes = append(l.lanes, &lane{target: t, worker: worker{name: name + "/" + t.name}})
	}
	l.restart()
	return l
}

// restart is a crash, and a successor whose caches may be behind the old ones.
func (l *leader) restart() {
	l.logf("%s starts", l.name)
	l.memory, l.pods = memory{}, cacheOf(l.source.pods, l.lag())
	l.network.orphan(&l.worker)
	for _, lane := range l.lanes {
		l.reconnect(lane)
	}
	l.followPod()
}

// reconnect ends the session with a target, and with it any offer there.
func (l *leader) reconnect(lane *lane) {
	lane.chaperons = cacheOf(lane.target.chaperons, l.lag())
	l.logf("%s connects, and lists version %d of the chaperons", lane.worker.name, lane.chaperons.version)
	l.network.orphan(&lane.worker)
	l.wake()
	if l.offer != nil && l.offer.Node == lane.target.name {
		l.offer = nil
	}
}

func (l *leader) wake() {
	l.worker.idle = false
	for _, lane := range l.lanes {
		lane.worker.idle = false
	}
}

func (l *leader) watchPods() bool {
	if !l.pods.advance() {
		return false
	}
	l.logf("%s sees version %d of the source's pods", l.name, l.pods.version)
	l.followPod()
	return true
}

func (l *leader) followPod() {
	l.wake()
	pod := l.pods.list().get(podName)
	if uid := uidOf(pod); uid != l.uid {
		l.memory = memory{uid: uid}
	}
	if !protocol.Pending(pod) {
		l.offer, l.explanation = nil, nil
	}
}

func (l *leader) watchChaperons(lane *lane) bool {
	before := lane.chaperons.list()
	if !lane.chaperons.advance() {
		return false
	}
	l.logf("%s sees version %d of the chaperons", lane.worker.name, lane.chaperons.version)
	l.wake()
	if l.offer != nil {
		was, is := before.get(l.offer.Chaperon), lane.chaperons.list().get(l.offer.Chaperon)
		if was != is && (is == nil || is.Status.Phase.Final()) {
			l.offer = nil
		}
	}
	return true
}

// The scheduler's three calls. It may make any of them at any time.

func (l *leader) makeOffer(t *target, whenFull v1alpha1.WhenFull) {
	if protocol.Pending(l.pods.list().get(podName)) {
		l.wake()
		l.attempts++
		l.offer = &protocol.Offer{Place: placement.Place{Node: t.name}, Chaperon: fmt.Sprint("offer-", l.attempts), WhenFull: whenFull, Since: l.now()}
		l.logf("%s makes %s to %s, whenFull: %s", l.name, l.offer.Chaperon, t.name, whenFull)
	}
}

func (l *leader) retract() {
	l.logf("%s retracts any offer", l.name)
	l.wake()
	l.offer = nil
}

func (l *leader) explain() {
	if protocol.Pending(l.pods.list().get(podName)) {
		l.wake()
		l.explanation = &reason.Explanation{Awaits: reason.Unplaceable, Words: fmt.Sprint("no room at step ", l.steps)}
	}
}

func (l *leader) view() protocol.View {
	v := protocol.View{Pod: l.pods.list().get(podName), Offer: l.offer, Explanation: l.explanation, Vanished: l.vanished, Now: l.now()}
	for _, lane := range l.lanes {
		for _, chaperon := range lane.chaperons.list() {
			v.Chaperons = append(v.Chaperons, protocol.Chaperon{Node: lane.target.name, PodChaperon: chaperon})
		}
	}
	v.Home = l.homeOf(v.Pod)
	return v
}

func (l *leader) syncPod() {
	if l.uid == "" || !l.worker.takeTurn() {
		return
	}
	v := l.view()
	if l.flaw == vanishedIsDeclined {
		v = declineVanished(v)
	}
	if step := protocol.NextForPod(v); step.Action != "" {
		what := fmt.Sprintf("%s of %s@%s", step.Action, v.Pod.UID, v.Pod.ResourceVersion)
		l.network.send(&l.worker, what, func() error { return l.write(v, step) }, nil)
	}
}

func (l *leader) write(v protocol.View, step protocol.PodStep) error {
	switch step.Action {
	case protocol.Bind:
		return l.source.bind(sameUID(v.Pod), step.Node)
	case protocol.Evict, protocol.Delete:
		return l.source.deletePod(sameUID(v.Pod), step.GracePeriodSeconds)
	case protocol.Remove:
		return l.source.deletePod(sameUID(v.Pod), new(int64(0)))
	case protocol.TakeClaim:
		want := sameVersion(v.Pod)
		if l.flaw == claimAnyVersion {
			want = sameUID(v.Pod)
		}
		err := l.source.updatePodStatus(want, step.Status)
		if err == nil && v.Offer != nil && (l.offer == nil || l.offer.Chaperon != v.Offer.Chaperon) {
			l.reached[lateClaim] = true
		}
		return err
	default:
		return l.source.updatePodStatus(sameVersion(v.Pod), step.Status)
	}
}

func (l *leader) syncTarget(lane *lane) {
	if !lane.worker.takeTurn() {
		return
	}
	v := l.view()
	steps := protocol.NextInTarget(v, lane.target.name)
	if l.flaw == sourceTrustsCache || !slices.ContainsFunc(steps, func(step protocol.TargetStep) bool { return step.Confirm }) {
		l.request(lane, v, steps)
		return
	}
	l.network.send(&lane.worker, "a read of the proxy pod", func() error {
		pod := l.source.pods.live().get(podName)
		if pod == nil || pod.UID != uidOf(v.Pod) {
			v.Offer, v.Vanished = nil, ""
		}
		v.Pod, v.Home = pod, l.homeOf(pod)
		return nil
	}, func(err error) {
		if err == nil {
			l.request(lane, v, protocol.NextInTarget(v, lane.target.name))
		}
	})
}

// request takes the steps one after another, whatever becomes of each.
func (l *leader) request(lane *lane, v protocol.View, steps []protocol.TargetStep) {
	if len(steps) == 0 {
		return
	}
	step := steps[0]
	offered := func() bool { return l.offer != nil && l.offer.Chaperon == step.Name }
	if step.Action == protocol.Create && !offered() {
		l.request(lane, v, steps[1:])
		return
	}
	l.network.send(&lane.worker, string(step.Action)+" of "+step.Name, func() error { return serve(lane.target, v, step) }, func(err error) {
		switch {
		case step.Action == protocol.Create && offered() && (err == nil || errors.Is(err, errAlreadyExists)):
			sent := *l.offer
			sent.Sent = true
			l.offer = &sent
		case step.Action == protocol.Verify && errors.Is(err, errNotFound) && l.uid == v.Pod.UID:
			l.vanished = step.PodUID
			l.wake()
		}
		l.request(lane, v, steps[1:])
	})
}

func serve(t *target, v protocol.View, step protocol.TargetStep) error {
	switch step.Action {
	case protocol.Create:
		return t.createChaperon(chaperonFor(v.Pod, v.Offer))
	case protocol.Verify:
		if chaperon := t.chaperons.live().get(step.Name); chaperon == nil || chaperon.Status.PodUID != step.PodUID {
			return errNotFound
		}
		return nil
	case protocol.Release:
		return t.patchChaperon(sameName(step.Chaperon), v1alpha1.PodChaperonSpec{Release: step.PodUID})
	case protocol.Withdraw:
		return t.patchChaperon(sameName(step.Chaperon), v1alpha1.PodChaperonSpec{Withdraw: true})
	case protocol.Stop:
		return t.patchChaperon(sameVersion(step.Chaperon), v1alpha1.PodChaperonSpec{Stop: step.Stop})
	case protocol.Discard:
		return t.deleteChaperon(sameVersion(step.Chaperon), metav1.DeletePropagationBackground)
	default:
		panic("the simulation lacks the source's action " + step.Action)
	}
}

func chaperonFor(pod *corev1.Pod, offer *protocol.Offer) *v1alpha1.PodChaperon {
	template, err := json.Marshal(corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{proxyUIDLabel: string(pod.UID)}}, Spec: pod.Spec})
	must(err)
	return &v1alpha1.PodChaperon{
		ObjectMeta: metav1.ObjectMeta{Name: offer.Chaperon},
		Spec: v1alpha1.PodChaperonSpec{
			Source:   v1alpha1.SourcePod{PodName: pod.Name, PodUID: pod.UID},
			Template: runtime.RawExtension{Raw: template},
			WhenFull: offer.WhenFull,
		},
	}
}

func uidOf(pod *corev1.Pod) types.UID {
	if pod == nil {
		return ""
	}
	return pod.UID
}
