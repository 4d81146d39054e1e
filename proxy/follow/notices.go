package follow

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/internal/text"
)

// Reasons of the events on a pod, a Service or an Ingress.
const (
	reasonDiffers      = "DiffersInTarget"
	reasonNotCopied    = "NotCopied"
	reasonNotApplied   = "NotAppliedInTarget"
	reasonNotPublished = "NotPublished"
)

type notice struct {
	pod          types.UID
	reason, note string
}

// tell gives the bound pods the events that they have not had, and recalls the
// waiting ones that would start with a wrong object.
func (o *Outpost) tell(s *site, pods []*corev1.Pod, users map[copies.Ref][]*corev1.Pod, around *surroundings) {
	var told sets.Set[notice]
	s.edit(func() { told = s.told })
	current := sets.New[notice]()
	say := func(pod *corev1.Pod, kind, name, reason, note string, news bool) {
		if pod.Spec.NodeName == "" {
			return
		}
		n := notice{pod.UID, reason, note}
		if current.Insert(n); news && !told.Has(n) {
			// The recorder takes events for repeats unless they relate to different objects.
			o.warn(pod, &corev1.ObjectReference{Kind: kind, Namespace: pod.Namespace, Name: name}, reason, note)
		}
	}
	for ref, pods := range users {
		r, _ := s.record(ref)
		if r.reason == "" {
			continue
		}
		for _, pod := range pods {
			say(pod, ref.Kind.Name, ref.Name, r.reason, r.note, true)
			if pod.Spec.NodeName == "" && r.reason == reasonDiffers && r.refusal != nil {
				o.recall(pod)
			}
		}
	}
	for _, pod := range pods {
		for _, policy := range around.leftBehind(pod) {
			// An earlier session has told the pods that were running, of the policies that it knew.
			since := o.since.Truncate(time.Second)
			old := pod.Status.StartTime != nil && pod.Status.StartTime.Time.Before(since) && policy.GetCreationTimestamp().Time.Before(since)
			say(pod, policy.kind, policy.GetName(), reasonNotApplied, policy.kind+" "+policy.GetName()+" does not apply there: only that cluster's own do", !old)
		}
	}
	s.edit(func() { s.told = current })
}

func (o *Outpost) warn(regarding, related runtime.Object, reason, note string) {
	// The action names the node, or the recorder would take one target's event for a repeat of another's.
	o.Recorder.Eventf(regarding, related, corev1.EventTypeWarning, reason, "Following to "+o.session.Node, "%s", text.Truncate(o.session.Member().Name+": "+note, text.MaxMessage))
}
