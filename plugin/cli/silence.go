package cli

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"outrigger.dev/outrigger/proxy/protocol"
)

// Silence is what becomes of a pod whose target has gone silent.
type Silence struct {
	Since metav1.Time `json:"since"`
	// GivenUpAt is when the pod's toleration runs out. It is nil if that is never, or if the pod has been deleted.
	GivenUpAt *metav1.Time `json:"givenUpAt,omitempty"`
}

// tellSilence takes a pod that has a claim, and has not ended.
func (e *Explanation) tellSilence(pod *corev1.Pod, since metav1.Time, may rights, now time.Time) {
	e.Silence = &Silence{Since: since}
	e.Summary += fmt.Sprintf(" %s is out of reach, and has counted as silent since %s. This is the last that it said, and the pod may still run there.",
		e.Target, since.UTC().Format(time.RFC3339))
	fate := "evicted, and its owner may replace it"
	if pod.Spec.NodeName == "" {
		fate = "marked as failed, and its owner may replace it"
	}
	switch at, ever := protocol.GivenUpAt(pod, since.Time); {
	case e.Deleted:
		e.Summary += " It stays Terminating until the target is back."
	case !ever:
		e.Summary += " It will never be given up, as its toleration has no time limit."
	case at.After(now):
		e.Silence.GivenUpAt = new(metav1.NewTime(at))
		e.Summary += fmt.Sprintf(" Unless the target is back, the pod will be given up at %s, which is in %s: it is %s.", at.UTC().Format(time.RFC3339), duration.HumanDuration(at.Sub(now)), fate)
	default:
		e.Silence.GivenUpAt = new(metav1.NewTime(at))
		e.Summary += fmt.Sprintf(" Its toleration ran out at %s, so it is being given up: it is %s.", at.UTC().Format(time.RFC3339), fate)
	}
	e.Advice = []string{mendLink.to(may)}
	if may(deletePods) {
		e.Advice = append(e.Advice, "If you know that the pod has stopped, delete it with --force.")
	}
}
