package state

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
)

// What the watches and the dispatcher report.

// PodSeen notes that a pod has come, changed or gone. It also serves to have a pod looked at again.
func (s *State) PodSeen(name cache.ObjectName) {
	s.edit(name, func(*record, *Change) {})
}

// ChaperonSeen files a chaperon that a target has, or no longer has. Before or after may be nil.
func (s *State) ChaperonSeen(node string, before, after *v1alpha1.PodChaperon, now time.Time) {
	chaperon := cmp.Or(after, before)
	s.edit(PodOf(chaperon), func(r *record, c *Change) {
		if HasVerdict(before, after) {
			s.noteVerdict(r, c, protocol.Chaperon{Node: node, PodChaperon: after}, now)
		}
		if before != nil && after != nil && !before.Status.Phase.Final() && after.Status.Phase.Final() && s.experience.noteReclaim(c.Pod, after, now) {
			c.Taught = node
		}
		if before != nil && after != nil && s.answers.noteStart(node, before, after, now) {
			c.Rejects = node
		}
		r.chaperons = slices.DeleteFunc(slices.Clone(r.chaperons), func(old protocol.Chaperon) bool { return old.Node == node && old.Name == chaperon.Name })
		if after != nil {
			r.chaperons = append(r.chaperons, protocol.Chaperon{Node: node, PodChaperon: after})
		}
		if r.offer != nil && r.offer.Chaperon == chaperon.Name && (after == nil || after.Status.Phase.Final()) {
			r.offer = nil
		}
		c.undecide()
	})
}

// PodOf returns the name of a chaperon's proxy pod.
func PodOf(chaperon *v1alpha1.PodChaperon) cache.ObjectName {
	return cache.NewObjectName(chaperon.Namespace, chaperon.Spec.Source.PodName)
}

// HasVerdict reports whether a chaperon has just been declined or bound. Before or after may be nil.
func HasVerdict(before, after *v1alpha1.PodChaperon) bool {
	return after != nil && (after.Status.Phase == v1alpha1.ChaperonDeclined || after.Status.NodeName != "") &&
		(before == nil || before.Status.Phase != after.Status.Phase && before.Status.NodeName == "")
}

func (s *State) noteVerdict(r *record, c *Change, chaperon protocol.Chaperon, now time.Time) {
	v := protocol.View{Pod: c.Pod, Offer: r.offer}
	place, wanted := v.PlaceOf(chaperon)
	switch status := &chaperon.Status; {
	case !wanted, r.waiting == nil, status.Reason == v1alpha1.ReasonWithdrawn:
	case status.Phase != v1alpha1.ChaperonDeclined:
		s.answers.bound(r.waiting, place, chaperon.Name, now)
		if status.OnNewNode && s.experience.noteDelivery(r.waiting, protocol.ClaimOf(c.Pod), now) {
			c.Taught = chaperon.Node
		}
	case status.Reason == v1alpha1.ReasonUnschedulable:
		s.answers.declined(r.waiting, place, chaperon.Name, reason.Reason{Code: reason.Unschedulable, Words: status.Message}, now)
	default:
		s.answers.declined(r.waiting, place, chaperon.Name, reason.Reason{Code: reason.Refused, Words: status.Message}, now)
	}
}

// SessionEnded drops what was seen in a target, so that nothing is decided on it while it ages.
func (s *State) SessionEnded(node string) {
	there := func(c protocol.Chaperon) bool { return c.Node == node }
	for _, name := range s.namesWhere(func(r *record) bool { return slices.ContainsFunc(r.chaperons, there) || r.offeredTo(node) }) {
		s.edit(name, func(r *record, c *Change) {
			if r.chaperons = slices.DeleteFunc(slices.Clone(r.chaperons), there); r.offeredTo(node) {
				r.offer = nil
			}
			c.undecide()
		})
	}
}

func (r *record) offeredTo(node string) bool {
	return r.offer != nil && r.offer.Node == node
}

// OfferUses notes the target's own objects that stand in for the source's.
func (s *State) OfferUses(name cache.ObjectName, chaperon string, standIns []string) {
	s.editOffer(name, chaperon, func(offer *protocol.Offer) { offer.StandIns = standIns })
}

// OfferSent notes that the target has accepted the offer's chaperon.
func (s *State) OfferSent(name cache.ObjectName, chaperon string) {
	s.editOffer(name, chaperon, func(offer *protocol.Offer) { offer.Sent = true })
}

func (s *State) editOffer(name cache.ObjectName, chaperon string, change func(*protocol.Offer)) {
	s.edit(name, func(r *record, _ *Change) {
		if r.offer != nil && r.offer.Chaperon == chaperon {
			r.offer = new(*r.offer)
			change(r.offer)
		}
	})
}

// OfferRefused ends an offer that never became a chaperon.
func (s *State) OfferRefused(name cache.ObjectName, offer *protocol.Offer, cause error, now time.Time) {
	s.edit(name, func(r *record, c *Change) {
		if r.waiting != nil {
			s.answers.declined(r.waiting, offer.Place, offer.Chaperon, reason.Reason{Code: reason.Refused, Words: cause.Error()}, now)
		}
		if r.offer != nil && r.offer.Chaperon == offer.Chaperon {
			r.offer = nil
		}
		c.undecide()
	})
}

// Vanished notes that a live read did not find the chaperon of a claimed pod.
func (s *State) Vanished(pod *corev1.Pod, claimed types.UID) {
	s.editPod(pod, func(r *record) { r.vanished = claimed })
}

// ResizeDeferred notes why a pod's delegate keeps the resources of asRunning, or "" once it may have the new.
func (s *State) ResizeDeferred(asRunning *corev1.Pod, why string) {
	granted := Takes(asRunning)
	s.editPod(asRunning, func(r *record) { r.resizeDeferred, r.granted = why, granted })
}

// Recall has the pod's claim withdrawn, if it is still for that chaperon.
func (s *State) Recall(pod *corev1.Pod, chaperon string) {
	s.editPod(pod, func(r *record) { r.recalled = chaperon })
}

// Explain has the reason why a pod waits written to it.
func (s *State) Explain(pod *corev1.Pod, explanation *reason.Explanation) {
	s.editPod(pod, func(r *record) { r.explanation = explanation })
}

// editPod does nothing if another pod has the name by now.
func (s *State) editPod(pod *corev1.Pod, change func(*record)) {
	s.edit(cache.MetaObjectToName(pod), func(r *record, _ *Change) {
		if r.uid == pod.UID {
			change(r)
		}
	})
}

func (c *Change) undecide() {
	if protocol.Pending(c.Pod) {
		c.Undecided = append(c.Undecided, c.Name)
	}
}
