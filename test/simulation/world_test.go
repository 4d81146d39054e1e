package simulation

import (
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/proxy/protocol"
)

const (
	// podName is the name of every proxy pod: one may follow another, as in a StatefulSet.
	podName = "job"
	// proxyUIDLabel tells the checks which proxy pod a target's pod was made for.
	proxyUIDLabel = "proxy-uid"
	// stormSteps is how long the faults last.
	stormSteps = 5000
)

// world is one run. Its seed decides everything in it.
type world struct {
	rand *rand.Rand
	flaw flaw
	// trace is nil unless the run is being replayed.
	trace io.Writer

	// splitBrain runs two leaders at once. meddling lets people delete things.
	splitBrain, meddling bool

	source  *apiServer
	targets []*target
	leaders []*leader
	network network

	steps, attempts int
	record
}

func newWorld(seed uint64, flaw flaw, trace io.Writer) *world {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), flaw: flaw, trace: trace, record: newRecord()}
	w.splitBrain, w.meddling = w.oneIn(2), w.oneIn(2)
	w.logf("two leaders: %t, meddling: %t", w.splitBrain, w.meddling)
	w.network.logf = w.logf
	w.source = newAPIServer("source", w.now)
	w.createProxyPod()
	for i := range 2 + w.rand.IntN(2) {
		name := fmt.Sprint("target-", i+1)
		t := &target{apiServer: newAPIServer(name, w.now), name: name, full: !w.oneIn(4)}
		t.agents = []*agent{newAgent(w, t, "agent-a"), newAgent(w, t, "agent-b")}
		w.targets = append(w.targets, t)
	}
	w.leaders = []*leader{newLeader(w, "leader-a")}
	if w.splitBrain {
		w.leaders = append(w.leaders, newLeader(w, "leader-b"))
	}
	return w
}

// run returns the first violation, or nil.
func (w *world) run() *violation {
	moves := w.moves()
	for range stormSteps {
		if w.step(moves.draw(w.rand)); w.violation != nil {
			return w.violation
		}
	}
	w.settle()
	return w.violation
}

// step lets one thing happen, which is at most one write, and checks the result.
func (w *world) step(act func()) {
	if w.violation == nil {
		w.steps++
		before := w.writes()
		if act(); w.writes() != before {
			w.checkInvariants()
		}
	}
}

// writes counts the changes in all API servers.
func (w *world) writes() int {
	n := w.source.pods.version()
	for _, t := range w.targets {
		n += t.pods.version() + t.chaperons.version()
	}
	return n
}

// now has whole seconds, as stored times do. The source assumes that no claim is
// minutes late, or else the pod may fail, so only runs with meddling last that long.
func (w *world) now() time.Time {
	seconds := w.steps / 50
	if w.meddling {
		seconds = w.steps / 2
	}
	return time.Unix(1e9+int64(seconds), 0)
}

func (w *world) oneIn(n int) bool { return w.rand.IntN(n) == 0 }

// lag is how far behind a new process's cache starts.
func (w *world) lag() int { return w.rand.IntN(4) }

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%5d  %s\n", w.steps, fmt.Sprintf(format, args...))
	}
}

func (w *world) proxyPod() *corev1.Pod { return w.source.pods.live().get(podName) }

func (w *world) createProxyPod() {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: podName},
		Spec:       corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main"}}},
	}
	if w.oneIn(2) {
		pod.Finalizers = []string{"batch.kubernetes.io/job-tracking"}
	}
	must(w.source.createPod(pod))
	w.logf("a user creates %s, with finalizers %v", w.proxyPod().UID, pod.Finalizers)
}

func (w *world) homeOf(pod *corev1.Pod) protocol.Home {
	if claim := protocol.ClaimOf(pod); claim != nil {
		for _, t := range w.targets {
			if t.name == claim.Node {
				return t.home
			}
		}
	}
	return protocol.Home{}
}
