package simulation

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/target/chaperon"
)

// agent stands for the controller in target/chaperon: the same reads and
// preconditions around the real decisions.
type agent struct {
	*world
	name      string
	target    *target
	pods      *cache[*corev1.Pod]
	chaperons *cache[*v1alpha1.PodChaperon]
	// workers has one for each name met, in that order.
	workers []*worker
	byName  map[string]*worker
}

func newAgent(w *world, t *target, name string) *agent {
	a := &agent{world: w, name: t.name + "/" + name, target: t, byName: map[string]*worker{}}
	a.restart()
	return a
}

func (a *agent) restart() {
	a.logf("%s starts", a.name)
	a.pods, a.chaperons = cacheOf(a.target.pods, a.lag()), cacheOf(a.target.chaperons, a.lag())
	for _, w := range a.workers {
		a.network.orphan(w)
	}
	a.wake()
}

func (a *agent) wake() {
	for _, w := range a.workers {
		w.idle = false
	}
}

func (a *agent) watchPods() bool {
	if !a.pods.advance() {
		return false
	}
	a.logf("%s sees version %d of the pods", a.name, a.pods.version)
	a.wake()
	return true
}

func (a *agent) watchChaperons() bool {
	if !a.chaperons.advance() {
		return false
	}
	a.logf("%s sees version %d of the chaperons", a.name, a.chaperons.version)
	a.wake()
	return true
}

// names returns the keys that the agent may find in its queue.
func (a *agent) names() []string {
	var names []string
	for _, c := range a.chaperons.list() {
		names = append(names, c.Name)
	}
	for _, pod := range a.pods.list() {
		if !slices.Contains(names, pod.Name) {
			names = append(names, pod.Name)
		}
	}
	return names
}

func (a *agent) workerFor(name string) *worker {
	w := a.byName[name]
	if w == nil {
		w = &worker{name: a.name + "/" + name}
		a.workers, a.byName[name] = append(a.workers, w), w
	}
	return w
}

func (a *agent) reconcile(name string) {
	w := a.workerFor(name)
	if !w.takeTurn() {
		return
	}
	v := chaperon.View{Chaperon: a.chaperons.list().get(name), Pod: a.pods.list().get(name), Now: a.now()}
	if step := chaperon.Next(v); !step.Confirm || a.flaw == agentTrustsCache {
		a.take(w, v, step)
		return
	}
	// A live view is two reads, and anything can happen between them.
	a.read(w, "a read of the chaperon", func() { v.Chaperon = a.target.chaperons.live().get(name) }, func() {
		a.read(w, "a read of the pod", func() { v.Pod = a.target.pods.live().get(name) }, func() {
			a.take(w, v, chaperon.Next(v))
		})
	})
}

func (a *agent) read(w *worker, what string, read, then func()) {
	a.network.send(w, what, func() error { read(); return nil }, func(err error) {
		if err == nil {
			then()
		}
	})
}

func (a *agent) take(w *worker, v chaperon.View, step chaperon.Step) {
	if step.Action == chaperon.Rest {
		return
	}
	if a.flaw == lostIsDeclined && step.Status.Phase == v1alpha1.ChaperonLost {
		step.Status.Phase = v1alpha1.ChaperonDeclined
	}
	what := string(step.Action)
	if step.Action == chaperon.Report {
		what += " " + string(step.Status.Phase)
	}
	a.network.send(w, what, func() error { return a.write(v, step) }, func(err error) {
		switch {
		case !errors.Is(err, errForbidden):
		case step.Action == chaperon.Ungate:
			a.reached[refusedRelease] = true
			a.take(w, v, chaperon.RefusedRelease(v, err))
		default:
			a.reached[refusedPod] = true
			a.take(w, v, chaperon.Refused(v, err))
		}
	})
}

func (a *agent) write(v chaperon.View, step chaperon.Step) error {
	switch t := a.target; step.Action {
	case chaperon.Hold:
		if t.refusing {
			return errForbidden
		}
		pod, err := chaperon.HeldPod(v.Chaperon)
		must(err)
		if a.flaw == noGate {
			pod.Spec.SchedulingGates = nil
		}
		return t.createPod(pod)
	case chaperon.Report:
		return t.updateChaperonStatus(sameVersion(v.Chaperon), step.Status)
	case chaperon.Ungate:
		if t.refusing {
			return errForbidden
		}
		if a.flaw == ungateAnyUID {
			return t.removeGates(sameName(v.Pod))
		}
		return t.removeGates(sameUID(v.Pod))
	case chaperon.LetGo:
		return t.removeFinalizers(sameUID(v.Pod))
	case chaperon.Withdraw:
		if a.flaw == withdrawAnyVersion {
			return t.deletePod(sameUID(v.Pod), nil)
		}
		return t.deletePod(sameVersion(v.Pod), nil)
	case chaperon.Delete:
		return t.deletePod(sameUID(v.Pod), step.GracePeriodSeconds)
	default:
		panic("the simulation lacks the agent's action " + step.Action)
	}
}
