package dispatch

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
)

// What the scheduler calls. None of it does I/O.

const defaultScaleUpTimeout = 15 * time.Minute

// Offer has the pod offered to a target, in place of any earlier offer. A claim
// elsewhere is withdrawn once that target holds the pod.
func (d *Dispatcher) Offer(pod *corev1.Pod, node string, whenFull v1alpha1.WhenFull) {
	offer := &protocol.Offer{Node: node, WhenFull: whenFull, Timeout: defaultScaleUpTimeout, Since: time.Now()}
	if target := d.Fleet.Get(node); target != nil && target.ScaleUp.Timeout != nil {
		offer.Timeout = target.ScaleUp.Timeout.Duration
	}
	d.edit(cache.MetaObjectToName(pod), func(f *file, _ *corev1.Pod) {
		if f.uid == pod.UID {
			d.attempt++
			offer.Chaperon = names.Chaperon(pod.Name, pod.UID, d.attempt)
			f.offer = offer
		}
	})
}

// Retract abandons the pod's offer. A claim stays.
func (d *Dispatcher) Retract(pod *corev1.Pod) {
	d.edit(cache.MetaObjectToName(pod), func(f *file, _ *corev1.Pod) {
		if f.uid == pod.UID {
			f.offer = nil
		}
	})
}

// Explain has the reason why a pod waits written to its PodScheduled condition.
func (d *Dispatcher) Explain(pod *corev1.Pod, message string) {
	d.edit(cache.MetaObjectToName(pod), func(f *file, _ *corev1.Pod) {
		if f.uid == pod.UID {
			f.explanation = message
		}
	})
}

// Progress is how things stand with a pod.
type Progress struct {
	placement.Standing
	// Pod is the latest version, or nil if it is gone.
	Pod *corev1.Pod
	// Changed is closed when there may be news. It is nil when the pod has neither
	// an offer nor a chaperon, and so can expect none.
	Changed <-chan struct{}
}

// Progress returns how things stand with a pod.
func (d *Dispatcher) Progress(pod *corev1.Pod) Progress {
	name := cache.MetaObjectToName(pod)
	var progress Progress
	d.mu.Lock()
	v := d.viewLocked(name)
	if f := d.files[name]; f != nil {
		if f.changed == nil {
			f.changed = make(chan struct{})
		}
		progress.Changed = f.changed
	}
	d.mu.Unlock()
	if v.Pod == nil || v.Pod.UID != pod.UID {
		return Progress{}
	}

	progress.Pod = v.Pod
	claim := protocol.ClaimOf(v.Pod)
	if claim != nil {
		progress.Claim = holdOf(claim.Node, claim.Since.Time, v.Claimed(claim))
		progress.Claim.Deadline = claim.Deadline.Time
	}
	if offer := v.Unclaimed(claim); offer != nil {
		progress.Offer = holdOf(offer.Node, offer.Since, v.Find(offer.Node, offer.Chaperon))
	}
	for _, chaperon := range v.Chaperons {
		if claim == nil && d.standsInTheWay(chaperon, pod) {
			progress.Predecessor = chaperon.Node
		}
	}
	return progress
}

// standsInTheWay reports whether something may still run under an unclaimed pod's name.
func (d *Dispatcher) standsInTheWay(chaperon protocol.Chaperon, pod *corev1.Pod) bool {
	if chaperon.Spec.Release == "" || chaperon.Status.Phase.Final() {
		return false
	}
	// The source was restored, and forgot this very pod's claim.
	if chaperon.Spec.Source.PodUID == pod.UID {
		return true
	}
	// With no agent its end will never be reported, and its pod was given up by force.
	target := d.Fleet.Get(chaperon.Node)
	return target != nil && !target.Agentless()
}

func holdOf(node string, since time.Time, chaperon *v1alpha1.PodChaperon) *placement.Hold {
	hold := &placement.Hold{Node: node, Since: since}
	if chaperon != nil {
		hold.Withdrawn, hold.Answer = chaperon.Spec.Withdraw, chaperon.Status
	}
	return hold
}

// Awaiting returns the pending pods that are offered or claimed, by virtual node.
func (d *Dispatcher) Awaiting() map[string][]*corev1.Pod {
	awaiting := map[string][]*corev1.Pod{}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, pod := range d.indexed(byPending, "") {
		if claim := protocol.ClaimOf(pod); claim != nil {
			awaiting[claim.Node] = append(awaiting[claim.Node], pod)
		} else if f := d.files[cache.MetaObjectToName(pod)]; f != nil && f.uid == pod.UID && f.offer != nil {
			awaiting[f.offer.Node] = append(awaiting[f.offer.Node], pod)
		}
	}
	return awaiting
}
