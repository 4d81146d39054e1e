package fleet

import (
	"slices"
	"strings"
	"testing"
	"time"

	"outrigger.dev/outrigger/proxy/placement"
)

func TestASchedulerThatNeverAnswersIsLeft(t *testing.T) {
	each(t, 2, func(w *world) {
		w.withNodes(1)
		pod := w.source.submit(job{pods: 1, scheduler: "missing"})[0]
		if w.pass(placement.AnswerTimeout - 2*time.Second); w.candidacies[pod] != 1 {
			w.Fatalf("it has had %d candidates", w.candidacies[pod])
		}
		w.until(10*time.Second, "the other target is tried", func() bool { return w.candidacies[pod] == 2 })
		w.until(time.Minute, "it says why", func() bool {
			return strings.Contains(w.source.message(pod), `no scheduler named "missing" answered there`)
		})
	})
}

func TestAnOrderIsWaitedForUntilADeadlineThatSurvivesARestart(t *testing.T) {
	each(t, 2, func(w *world) {
		w.targets[0].cloud.neverDelivers = true
		pod := w.source.submit(job{pods: 1})[0]
		w.pass(10 * time.Minute)
		w.source.lead()
		if w.pass(5*time.Minute - 5*time.Second); w.candidacies[pod] != 1 || len(w.targets[0].cloud.orders) != 1 {
			w.Fatalf("it has had %d candidates: %s", w.candidacies[pod], w.source.message(pod))
		}
		w.until(10*time.Second, "it moves on", func() bool { return len(w.targets[1].unbound) == 1 })
		w.until(5*time.Minute, "it starts", w.haveStarted(pod))
	})
}

func TestAPodGoesRoundAgainWhenAllHaveFailed(t *testing.T) {
	each(t, 2, func(w *world) {
		w.allOutOfStock()
		pod := w.source.submit(job{pods: 1})[0]
		w.until(5*time.Minute, "it names both failures", w.says(pod, "Still waiting for target-2", "target-1: ", "its autoscaler says"))
		w.targets[0].cloud.outOfStock = false
		w.until(30*time.Minute, "it starts", w.haveStarted(pod))
	})
}

func TestTheOnlyTargetKeepsItsCandidate(t *testing.T) {
	each(t, 1, func(w *world) {
		w.targets[0].cloud.neverDelivers = true
		pod := w.source.submit(job{pods: 1})[0]
		w.until(16*time.Minute, "it says that time is up", w.says(pod, "Still waiting for target-1", "scaleUp.timeout ran out"))
		w.pass(time.Hour)
		w.targets[0].cloud.neverDelivers = false
		if w.until(time.Minute, "it starts", w.haveStarted(pod)); w.candidacies[pod] != 1 {
			w.Errorf("it has had %d candidates", w.candidacies[pod])
		}
	})
}

func (w *world) says(pod string, parts ...string) func() bool {
	return func() bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(w.source.message(pod), part) })
	}
}
