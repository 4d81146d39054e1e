package simulation

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/protocol"
)

// rule is a promise that a run can break.
type rule string

const (
	boundOnce       rule = "at most one pod is ever bound"
	oneCandidate    rule = "at most one pod is a candidate"
	followsDelegate rule = "a bound proxy pod is where its delegate is"
	endsOnce        rule = "a terminal phase never changes"
	neverFailed     rule = "faults alone never fail a pod"
	settles         rule = "the pod runs, or ends with a reason"
	leavesNothing   rule = "nothing is left behind"
)

type violation struct {
	rule   rule
	detail string
}

func (v *violation) String() string { return fmt.Sprintf("broke %q: %s", v.rule, v.detail) }

// path is something that enough runs must reach for their passing to mean much.
type path string

const (
	boundAfterMove path = "a pod is bound after its claim moved"
	lateClaim      path = "a claim lands after its offer was given up"
	lostPod        path = "an agent reports a pod lost"
	lostDelegate   path = "the source fails a pod as lost"
	refusedPod     path = "admission refuses a pod"
	refusedRelease path = "admission refuses to remove a gate"
	podMadeAgain   path = "a chaperon's pod is made a second time"
	successor      path = "a pod is bound for a second proxy pod of the name"
)

// record is what the checks remember. They read only the API servers.
type record struct {
	// delegates and firstClaims are by the proxy pod's UID.
	delegates   map[types.UID]delegate
	firstClaims map[types.UID]types.UID
	// ended holds the terminal phases of proxy pods and chaperons.
	ended     map[types.UID]string
	reached   map[path]bool
	violation *violation
}

type delegate struct {
	uid    types.UID
	target *target
}

func newRecord() record {
	return record{
		delegates:   map[types.UID]delegate{},
		firstClaims: map[types.UID]types.UID{},
		ended:       map[types.UID]string{},
		reached:     map[path]bool{},
	}
}

func (r *record) broke(rule rule, format string, args ...any) {
	if r.violation == nil {
		r.violation = &violation{rule, fmt.Sprintf(format, args...)}
	}
}

func proxyUIDOf(pod *corev1.Pod) types.UID { return types.UID(pod.Labels[proxyUIDLabel]) }

func (w *world) checkInvariants() {
	candidates := map[types.UID]types.UID{}
	for _, t := range w.targets {
		for _, pod := range t.pods.live() {
			switch proxy := proxyUIDOf(pod); {
			case pod.Spec.NodeName != "":
				w.checkDelegate(proxy, delegate{pod.UID, t})
			case bindable(pod) && candidates[proxy] != "":
				w.broke(oneCandidate, "%s and %s both are", candidates[proxy], pod.UID)
			case bindable(pod):
				candidates[proxy] = pod.UID
			}
		}
		for _, chaperon := range t.chaperons.live() {
			w.checkChaperon(t, chaperon)
		}
	}
	if pod := w.proxyPod(); pod != nil {
		w.checkProxyPod(pod)
	}
}

func (w *world) checkDelegate(proxy types.UID, d delegate) {
	if first, ok := w.delegates[proxy]; ok && first != d {
		w.broke(boundOnce, "%s was, and now %s is", first.uid, d.uid)
	}
	w.delegates[proxy] = d
	if w.firstClaims[proxy] != d.uid {
		w.reached[boundAfterMove] = true
	}
	if len(w.delegates) > 1 {
		w.reached[successor] = true
	}
}

func (w *world) checkChaperon(t *target, chaperon *v1alpha1.PodChaperon) {
	status := &chaperon.Status
	w.checkPhase(chaperon.UID, string(status.Phase), status.Phase.Final())
	if status.Phase == v1alpha1.ChaperonLost {
		w.reached[lostPod] = true
	}
	if pod := t.pods.live().get(chaperon.Name); pod != nil && status.PodUID != "" && status.PodUID != pod.UID {
		w.reached[podMadeAgain] = true
	}
}

func (w *world) checkProxyPod(pod *corev1.Pod) {
	w.checkPhase(pod.UID, string(pod.Status.Phase), podstatus.Terminal(&pod.Status))
	if d, ok := w.delegates[pod.UID]; pod.Spec.NodeName != "" && (!ok || d.target.name != pod.Spec.NodeName) {
		w.broke(followsDelegate, "%s is on %s, and its delegate is %q", pod.UID, pod.Spec.NodeName, d.uid)
	}
	if harmed := pod.Status.Phase == corev1.PodFailed || podstatus.IsTrue(&pod.Status, corev1.DisruptionTarget); harmed && pod.DeletionTimestamp == nil && !w.meddling {
		w.broke(neverFailed, "%s has failed, or is about to: %s %v", pod.UID, pod.Status.Message, podstatus.Condition(&pod.Status, corev1.DisruptionTarget))
	}
	if pod.Status.Reason == protocol.ReasonLost {
		w.reached[lostDelegate] = true
	}
	if w.firstClaims[pod.UID] == "" {
		if claim := protocol.ClaimOf(pod); claim != nil {
			w.firstClaims[pod.UID] = claim.PodUID
		}
	}
}

func (w *world) checkPhase(uid types.UID, phase string, terminal bool) {
	if was, ok := w.ended[uid]; ok && was != phase {
		w.broke(endsOnce, "%s was %s, and is %s", uid, was, phase)
	} else if terminal {
		w.ended[uid] = phase
	}
}
