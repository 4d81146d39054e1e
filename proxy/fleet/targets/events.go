package targets

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"outrigger.dev/outrigger/internal/declared"
	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/proxy/dispatch"
	"outrigger.dev/outrigger/proxy/virtualnode"
)

const reasonTargetBack = "TargetBack"

// announce gives a target and its node an event when the node has gained or lost the taint of a silent
// target. Only one write can do that, so there is one event for each silence.
func (r *Controller) announce(target declared.Target, described *virtualnode.Target, node *corev1.Node) {
	if node == nil {
		return
	}
	kind, reason, note := corev1.EventTypeNormal, reasonTargetBack, "The target answers again"
	if described.Contact == virtualnode.Silent {
		kind, reason = corev1.EventTypeWarning, dispatch.ReasonTargetSilent
		note = "The target is silent, and each of its pods is given up when its toleration runs out: " + described.Problem
	}
	for _, regarding := range []runtime.Object{target.Object, node} {
		r.Recorder.Eventf(regarding, nil, kind, reason, "Probing", "%s", text.Truncate(note, text.MaxMessage))
	}
}
