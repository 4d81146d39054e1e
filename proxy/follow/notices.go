package follow

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"outrigger.dev/outrigger/internal/text"
)

// Reasons of the events on a pod, and on the objects that follow it.
const (
	reasonDiffers      = "DiffersInTarget"
	reasonNotCopied    = "NotCopied"
	reasonNotApplied   = "NotAppliedInTarget"
	reasonNotPublished = "NotPublished"
	reasonNotOffered   = "NotOffered"
	reasonOwnPolicy    = "OwnPolicyInTarget"
	reasonPeersShut    = "PeersShutOut"
)

// remark is something that the owner of an object, and of the pods that it is about, should know.
type remark struct {
	about        client.Object
	pods         []*corev1.Pod
	reason, note string
}

type notice struct {
	to           types.UID
	reason, note string
}

// tell gives the bound pods the events that they have not had, and recalls the
// waiting ones that would start with a wrong object, or unprotected.
func (o *Outpost) tell(s *site, w *wants) {
	var told sets.Set[notice]
	s.edit(func() { told = s.told })
	current := sets.New[notice]()
	say := func(to client.Object, related runtime.Object, reason, note string, news bool) {
		if pod, ok := to.(*corev1.Pod); ok && pod.Spec.NodeName == "" {
			return
		}
		if n := (notice{to.GetUID(), reason, note}); !current.Has(n) {
			if current.Insert(n); news && !told.Has(n) {
				// The recorder takes events for repeats unless they relate to different objects.
				o.warn(to, related, reason, note)
			}
		}
	}
	for ref, u := range w.uses {
		r, _ := s.record(ref)
		if r.reason == "" {
			continue
		}
		for _, pod := range u.pods {
			say(pod, &corev1.ObjectReference{Kind: ref.Kind.Name, Namespace: ref.Namespace, Name: ref.Name}, r.reason, r.note, true)
			if pod.Spec.NodeName == "" && r.reason == reasonDiffers && r.refusal != nil {
				o.recall(pod)
			}
		}
	}
	for _, r := range w.remarks {
		say(r.about, nil, r.reason, r.note, true)
		for _, pod := range r.pods {
			// An earlier session has told the pods that were running, and this remark is about most that have a policy.
			old := pod.Status.StartTime != nil && pod.Status.StartTime.Time.Before(o.since.Truncate(time.Second))
			say(pod, r.about, r.reason, r.note, !old || r.reason != reasonPeersShut)
		}
	}
	s.edit(func() { s.told = current })
}

func (o *Outpost) warn(regarding, related runtime.Object, reason, note string) {
	// The action names the node, or the recorder would take one target's event for a repeat of another's.
	o.Recorder.Eventf(regarding, related, corev1.EventTypeWarning, reason, "Following to "+o.session.Node, "%s", text.Truncate(o.session.Member().Name+": "+note, text.MaxMessage))
}

// describe names an object of a built-in kind.
func describe(object client.Object) string {
	kind, _ := apiutil.GVKForObject(object, scheme.Scheme)
	return kind.Kind + " " + object.GetName()
}
