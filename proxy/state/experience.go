package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/proxy/translate"
)

// These keep a Target's status small, whatever selectors pods have.
const maxKinds, maxAttempts, maxSelector = 32, 16, 512

// experience is how each target has done when it was asked for nodes, by virtual node. Its Target's status keeps it for the next leader.
type experience map[string]map[v1alpha1.NodeKind]v1alpha1.ScaleUpRecord

// note enters an attempt that began at some time, and reports whether that is news. Pods that waited together are one attempt.
func (e experience) note(node string, kind v1alpha1.NodeKind, attempt v1alpha1.ScaleUpAttempt, began time.Time) bool {
	record := e[node][kind]
	alike := func(other v1alpha1.ScaleUpAttempt) bool {
		return (other.Outcome == attempt.Outcome || waitedInVain(other) && waitedInVain(attempt)) && !other.Time.Time.Before(began)
	}
	if len(kind.NodeSelector) > maxSelector || slices.ContainsFunc(record.Attempts, alike) {
		return false
	}
	record.NodeKind, record.Attempts = kind, slices.Concat(record.Attempts[max(0, len(record.Attempts)-maxAttempts+1):], []v1alpha1.ScaleUpAttempt{attempt})
	if attempt.Outcome == v1alpha1.ScaleUpTimedOut {
		record.TimedOutAt = &attempt.Time
	}
	e.put(node, record)
	return true
}

func waitedInVain(attempt v1alpha1.ScaleUpAttempt) bool {
	return attempt.Outcome == v1alpha1.ScaleUpFailed || attempt.Outcome == v1alpha1.ScaleUpTimedOut
}

func (e experience) put(node string, record v1alpha1.ScaleUpRecord) {
	if e[node] == nil {
		e[node] = map[v1alpha1.NodeKind]v1alpha1.ScaleUpRecord{}
	}
	if e[node][record.NodeKind] = record; len(e[node]) > maxKinds {
		delete(e[node], slices.MaxFunc(slices.Collect(maps.Values(e[node])), latestFirst).NodeKind)
	}
}

func latestOf(record v1alpha1.ScaleUpRecord) time.Time {
	if len(record.Attempts) == 0 {
		return time.Time{}
	}
	return record.Attempts[len(record.Attempts)-1].Time.Time
}

func latestFirst(a, b v1alpha1.ScaleUpRecord) int {
	return cmp.Or(latestOf(b).Compare(latestOf(a)), cmp.Compare(a.NodeSelector, b.NodeSelector), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Amount, b.Amount))
}

// noteDelivery takes a pod whose candidate has just been bound to a new node.
func (e experience) noteDelivery(w *waiting, claim *protocol.Claim, now time.Time) bool {
	if claim == nil || w.demand == nil || w.position == nil || !w.position.WaitsForNode || w.position.Failed {
		return false
	}
	began := claim.Since.Time
	if w.history.ToldCannot.Equal(claim.Deadline.Time) {
		began = w.history.ScalingSince // Its first order had failed.
	}
	if began.IsZero() {
		return false
	}
	attempt := v1alpha1.ScaleUpAttempt{Outcome: v1alpha1.ScaleUpDelivered, Time: metav1.NewTime(now).Rfc3339Copy(), Seconds: max(1, int32(now.Sub(began).Seconds()))}
	return e.note(claim.Node, w.demand.NodeKind(claim.Place), attempt, began)
}

// noteReclaim takes a delegate that has just ended. A cloud that takes a spot node back has none to give to its replacement.
func (e experience) noteReclaim(pod *corev1.Pod, chaperon *v1alpha1.PodChaperon, now time.Time) bool {
	claim, status := protocol.ClaimOf(pod), chaperon.Status.PodStatus
	if claim == nil || claim.Chaperon != chaperon.Name || status == nil || !lostItsNode(status) {
		return false
	}
	template, err := translate.Template(pod)
	if err != nil {
		return false
	}
	attempt := v1alpha1.ScaleUpAttempt{Outcome: v1alpha1.ScaleUpReclaimed, Time: metav1.NewTime(now).Rfc3339Copy()}
	return e.note(claim.Node, placement.DemandOf(pod, template, nil).NodeKind(claim.Place), attempt, now.Add(-placement.StockOutTTL))
}

// lostItsNode reports whether a pod ended because its node shut down, or was gone.
func lostItsNode(status *corev1.PodStatus) bool {
	disruption := podstatus.Condition(status, corev1.DisruptionTarget)
	return disruption != nil && (disruption.Reason == "DeletionByPodGC" || disruption.Reason == corev1.PodReasonTerminationByKubelet && status.Reason == "Terminated")
}

// ScaleUps implements placement.Facts.
func (s *State) ScaleUps(node string, kind v1alpha1.NodeKind) v1alpha1.ScaleUpRecord {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.experience[node][kind]
}

// MergeScaleUps takes in what a Target's status has of earlier leaders, and returns what it should have now.
func (s *State) MergeScaleUps(node string, stored []v1alpha1.ScaleUpRecord, now time.Time) []v1alpha1.ScaleUpRecord {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, record := range stored {
		if latestOf(record).After(latestOf(s.experience[node][record.NodeKind])) {
			s.experience.put(node, *record.DeepCopy())
		}
	}
	maps.DeleteFunc(s.experience[node], func(_ v1alpha1.NodeKind, record v1alpha1.ScaleUpRecord) bool {
		return now.Sub(latestOf(record)) >= placement.ExperienceTTL
	})
	var records []v1alpha1.ScaleUpRecord
	for _, record := range slices.SortedFunc(maps.Values(s.experience[node]), latestFirst) {
		records = append(records, *record.DeepCopy())
	}
	return records
}

// ForgetScaleUps is for a target that is gone.
func (s *State) ForgetScaleUps(node string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.experience, node)
}
