package simulation

import (
	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/protocol"
)

// maxRounds is several times what the longest way to rest takes.
const maxRounds = 100

// settle ends the faults, and follows the pod to its end and its deletion.
func (w *world) settle() {
	w.logf("the faults end")
	w.leaders = w.leaders[:1]
	for _, t := range w.targets {
		t.full, t.refusing, t.home, t.agents = false, false, protocol.Home{}, t.agents[:1]
	}
	w.comeToRest()
	w.checkOutcome()

	w.logf("the pod may finish")
	w.eachTargetPod(w.complete)
	w.comeToRest()
	w.checkOutcome()

	if pod := w.proxyPod(); pod != nil {
		w.step(func() { w.deletePod(w.source, pod) })
	}
	w.comeToRest()
	w.checkNothingLeft()
}

// comeToRest gives everyone turns until a round passes in which nothing is written.
func (w *world) comeToRest() {
	for range maxRounds {
		before := w.writes()
		if w.round(); w.writes() == before {
			return
		}
	}
	w.broke(settles, "the writes never stop")
}

func (w *world) round() {
	n, l := &w.network, w.leaders[0]
	for len(n.late) > 0 && w.violation == nil {
		w.step(func() { withAny(w, n.late, n.deliverLate) })
	}

	l.wake()
	drain(l.watchPods)
	for _, lane := range l.lanes {
		drain(func() bool { return l.watchChaperons(lane) })
	}
	if l.offer == nil && protocol.ClaimOf(w.proxyPod()) == nil {
		withAny(w, w.targets, func(t *target) { l.makeOffer(t, v1alpha1.WhenFullDecline) })
	}
	// What a lane learns is in memory only, so the pod's turn has to come after it.
	w.deliverAll()
	for _, lane := range l.lanes {
		l.syncTarget(lane)
	}
	w.deliverAll()
	l.syncPod()

	for _, t := range w.targets {
		a := t.agents[0]
		drain(a.watchPods)
		drain(a.watchChaperons)
		for _, name := range a.names() {
			a.reconcile(name)
		}
		for _, chaperon := range t.chaperons.live() {
			w.step(func() { w.collectChaperon(t, chaperon) })
		}
	}
	w.deliverAll()
	w.eachTargetPod(w.schedule)
	w.eachTargetPod(w.runKubelet)
	w.eachTargetPod(w.collectPod)
	if pod := w.proxyPod(); pod != nil {
		w.step(func() { w.collectProxyPod(pod) })
	}
}

func drain(watch func() bool) {
	for more := true; more; {
		more = watch()
	}
}

func (w *world) deliverAll() {
	for len(w.network.awaited) > 0 && w.violation == nil {
		w.step(func() { withAny(w, w.network.awaited, w.network.deliver) })
	}
}

func (w *world) eachTargetPod(act func(*target, *corev1.Pod)) {
	for _, t := range w.targets {
		for _, pod := range t.pods.live() {
			w.step(func() { act(t, pod) })
		}
	}
}

// checkOutcome holds a world at rest to what the proxy pod says.
func (w *world) checkOutcome() {
	proxy := w.proxyPod()
	running := false
	for _, t := range w.targets {
		for _, pod := range t.pods.live() {
			switch own := proxyUIDOf(pod) == uidOf(proxy) && pod.Spec.NodeName != ""; {
			case own && pod.Status.Phase == corev1.PodRunning:
				running = true
			case !own || !podstatus.Terminal(&pod.Status):
				w.broke(leavesNothing, "%s is still there, %s", pod.UID, pod.Status.Phase)
			}
		}
	}
	switch {
	case proxy == nil:
	case proxy.DeletionTimestamp != nil:
		w.broke(leavesNothing, "%s stays Terminating", proxy.UID)
	case proxy.Status.Phase == corev1.PodPending:
		w.broke(settles, "%s stays Pending, with the claim %+v", proxy.UID, protocol.ClaimOf(proxy))
	case running != (proxy.Status.Phase == corev1.PodRunning):
		w.broke(settles, "%s is %s, and a delegate runs: %t", proxy.UID, proxy.Status.Phase, running)
	case proxy.Status.Phase == corev1.PodFailed && proxy.Status.Reason == "":
		w.broke(settles, "%s has failed, and does not say why", proxy.UID)
	}
}

func (w *world) checkNothingLeft() {
	if pod := w.proxyPod(); pod != nil {
		w.broke(leavesNothing, "%s stays Terminating", pod.UID)
	}
	for _, t := range w.targets {
		if pods, chaperons := len(t.pods.live()), len(t.chaperons.live()); pods+chaperons > 0 {
			w.broke(leavesNothing, "%s has %d pods and %d chaperons", t.name, pods, chaperons)
		}
	}
}
