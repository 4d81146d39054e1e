package simulation

import (
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/protocol"
)

// How often a move is drawn, before a run skews it.
const (
	rarely    = 1
	sometimes = 10
	often     = 150
)

// moves is all that can happen while the faults last.
type moves struct {
	acts []func()
	// bounds are the running totals of the weights.
	bounds []int
	total  int
}

func (m *moves) draw(r *rand.Rand) func() {
	i, _ := slices.BinarySearch(m.bounds, 1+r.IntN(m.total))
	return m.acts[i]
}

// adder makes a move possible.
type adder func(weight int, act func())

// moves gives each move a pace of its own in each run. Evenly drawn moves would
// hardly ever leave one cache far behind, or one request in flight for long.
func (w *world) moves() *moves {
	m := &moves{}
	add := func(weight int, act func()) {
		m.total += weight * []int{1, 4, 8, 16}[w.rand.IntN(4)]
		m.acts, m.bounds = append(m.acts, act), append(m.bounds, m.total)
	}
	w.networkMoves(add)
	for _, l := range w.leaders {
		w.leaderMoves(add, l)
	}
	add(often/2, w.runOwner)
	for _, t := range w.targets {
		w.targetMoves(add, t)
		for _, a := range t.agents {
			w.agentMoves(add, a)
		}
	}
	if w.meddling {
		w.userMoves(add)
		for _, t := range w.targets {
			w.operatorMoves(add, t)
		}
	}
	return m
}

// withAny acts on a random one of the items, if there is one.
func withAny[T any](w *world, items []T, act func(T)) {
	if len(items) > 0 {
		act(items[w.rand.IntN(len(items))])
	}
}

func (w *world) networkMoves(add adder) {
	n := &w.network
	add(4*often, func() { withAny(w, n.awaited, n.deliver) })
	add(often, func() { withAny(w, n.awaited, n.timeOut) })
	add(sometimes, func() { withAny(w, n.awaited, n.loseReply) })
	add(sometimes, func() { withAny(w, n.awaited, n.drop) })
	add(4*sometimes, func() { withAny(w, n.late, n.deliverLate) })
}

func (w *world) leaderMoves(add adder, l *leader) {
	offer := func() {
		whenFull := v1alpha1.WhenFullDecline
		if w.oneIn(2) {
			whenFull = v1alpha1.WhenFullWait
		}
		withAny(w, w.targets, func(t *target) { l.makeOffer(t, whenFull) })
	}
	add(often, func() { l.watchPods() })
	add(often, l.syncPod)
	for _, lane := range l.lanes {
		add(often, func() { l.watchChaperons(lane) })
		add(often, func() { l.syncTarget(lane) })
		add(rarely, func() { l.reconnect(lane) })
	}
	add(often/4, func() {
		if l.offer == nil {
			offer()
		}
	})
	add(sometimes/2, offer)
	add(sometimes, l.wake)
	add(rarely, l.retract)
	add(rarely, l.explain)
	add(rarely, l.restart)
}

func (w *world) agentMoves(add adder, a *agent) {
	add(often/2, func() { a.watchPods() })
	add(often/2, func() { a.watchChaperons() })
	add(often, func() { withAny(w, a.names(), a.reconcile) })
	add(rarely, a.restart)
}

func (w *world) targetMoves(add adder, t *target) {
	onPod := func(act func(*target, *corev1.Pod)) func() {
		return func() { withAny(w, t.pods.live(), func(pod *corev1.Pod) { act(t, pod) }) }
	}
	add(often/2, onPod(w.schedule))
	add(often/2, onPod(w.runKubelet))
	add(often/4, onPod(w.complete))
	add(sometimes, onPod(w.collectPod))
	add(sometimes, func() {
		withAny(w, t.chaperons.live(), func(c *v1alpha1.PodChaperon) { w.collectChaperon(t, c) })
	})
	add(2*sometimes, func() {
		t.full, t.refusing = w.oneIn(2), w.oneIn(10)
		w.logf("%s is full: %t, and refuses pods: %t", t.name, t.full, t.refusing)
	})
}

func (w *world) userMoves(add adder) {
	add(rarely, func() {
		if pod := w.proxyPod(); pod != nil && w.oneIn(2) {
			w.deletePod(w.source, pod)
		}
	})
}

// runOwner replaces a pod that has ended with another of the same name.
func (w *world) runOwner() {
	switch pod := w.proxyPod(); {
	case pod == nil:
		w.createProxyPod()
	case podstatus.Terminal(&pod.Status) && pod.DeletionTimestamp == nil:
		w.deletePod(w.source, pod)
	default:
		w.collectProxyPod(pod)
	}
}

func (w *world) operatorMoves(add adder, t *target) {
	add(sometimes/3, func() { withAny(w, t.pods.live(), func(pod *corev1.Pod) { w.deletePod(t.apiServer, pod) }) })
	add(sometimes/3, func() {
		withAny(w, t.pods.live(), func(pod *corev1.Pod) {
			w.logf("someone strips the finalizers of %s", pod.UID)
			must(t.removeFinalizers(sameUID(pod)))
		})
	})
	add(sometimes/2, func() {
		withAny(w, t.pods.live(), func(pod *corev1.Pod) {
			w.logf("someone erases %s, finalizers and all", pod.UID)
			must(t.pods.update(sameUID(pod), func(pod *corev1.Pod) error {
				pod.Finalizers, pod.DeletionGracePeriodSeconds = nil, new(int64(0))
				return nil
			}))
		})
	})
	add(sometimes/3, func() {
		withAny(w, t.chaperons.live(), func(c *v1alpha1.PodChaperon) {
			propagation := metav1.DeletePropagationBackground
			if w.oneIn(3) {
				propagation = metav1.DeletePropagationForeground
			}
			w.logf("someone deletes %s, in the %s", c.Name, propagation)
			must(t.deleteChaperon(sameUID(c), propagation))
		})
	})
	add(rarely, func() {
		if t.home = (protocol.Home{}); w.oneIn(4) {
			t.home = w.trouble()
			w.logf("%s is in trouble: %+v", t.name, t.home)
		}
	})
}

func (w *world) deletePod(server *apiServer, pod *corev1.Pod) {
	var grace *int64
	if w.oneIn(3) {
		grace = new(int64(0))
	}
	w.logf("someone deletes %s, by force: %t", pod.UID, grace != nil)
	must(server.deletePod(sameUID(pod), grace))
}

// trouble is a target that is being drained, or that the source has given up
// although it is still at work.
func (w *world) trouble() protocol.Home {
	homes := []protocol.Home{
		{Draining: true},
		{Draining: true, Hurry: true},
		{SilentSince: w.now(), Mute: true},
		{Mute: true},
		{WrittenOff: &protocol.Cause{Reason: protocol.ReasonTargetUnreachable}},
	}
	return homes[w.rand.IntN(len(homes))]
}
