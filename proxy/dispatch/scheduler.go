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

// Offer has the pod offered to a target, in place of any earlier offer. A claim
// elsewhere is withdrawn once that target holds the pod.
func (d *Dispatcher) Offer(pod *corev1.Pod, offer protocol.Offer) {
	d.edit(cache.MetaObjectToName(pod), func(f *file, _ *corev1.Pod) {
		if f.uid == pod.UID {
			d.attempt++
			offer.Chaperon, offer.Since = names.Chaperon(pod.Name, pod.UID, d.attempt), time.Now()
			f.offer = &offer
		}
	})
}

// Clear lets the pod's claim be released, if it is still for that chaperon.
func (d *Dispatcher) Clear(pod *corev1.Pod, chaperon string) {
	d.edit(cache.MetaObjectToName(pod), func(f *file, _ *corev1.Pod) {
		if f.uid == pod.UID {
			f.cleared = chaperon
		}
	})
}

// Recall has the pod's claim withdrawn, if it is still for that chaperon.
func (d *Dispatcher) Recall(pod *corev1.Pod, chaperon string) {
	d.edit(cache.MetaObjectToName(pod), func(f *file, _ *corev1.Pod) {
		if f.uid == pod.UID {
			f.recalled = chaperon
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
		progress.Claim = holdOf(claim.Place, claim.Chaperon, claim.Since.Time, v.Claimed(claim))
		progress.Claim.Withdrawn = progress.Claim.Withdrawn || v.Recalled == claim.Chaperon
		progress.Claim.Deadline = claim.Deadline.Time
	}
	if offer := v.Unclaimed(claim); offer != nil {
		progress.Offer = holdOf(offer.Place, offer.Chaperon, offer.Since, v.Find(offer.Node, offer.Chaperon))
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

func holdOf(place placement.Place, name string, since time.Time, chaperon *v1alpha1.PodChaperon) *placement.Hold {
	hold := &placement.Hold{Place: place, Chaperon: name, Since: since}
	if chaperon != nil {
		hold.Released, hold.Withdrawn, hold.Answer = chaperon.Spec.Release != "", chaperon.Spec.Withdraw, chaperon.Status
	}
	return hold
}

// Awaiting returns the pending pods that are offered or claimed, by virtual node. One
// that is moving is under two.
func (d *Dispatcher) Awaiting() map[string][]*corev1.Pod {
	awaiting := map[string][]*corev1.Pod{}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, pod := range d.indexed(byPending, "") {
		claim := protocol.ClaimOf(pod)
		if claim != nil {
			awaiting[claim.Node] = append(awaiting[claim.Node], pod)
		}
		if f := d.files[cache.MetaObjectToName(pod)]; f != nil && f.uid == pod.UID && f.offer != nil && (claim == nil || claim.Node != f.offer.Node) {
			awaiting[f.offer.Node] = append(awaiting[f.offer.Node], pod)
		}
	}
	return awaiting
}
