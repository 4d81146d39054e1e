package fleet

import (
	"strings"
	"testing"
	"time"

	eventsv1 "k8s.io/api/events/v1"

	"outrigger.dev/outrigger/proxy/dispatch"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

func TestEachSilenceIsToldOnceAndAtAPace(t *testing.T) {
	each(t, 2, func(w *world) {
		silent, other := w.targets[0], w.targets[1]
		silent.addNodes(40)
		other.addNodes(1)
		pods := w.source.submit(job{pods: 40 * gpusOnNode, only: silent.Name})
		bystander := w.source.submit(job{pods: 1, only: other.Name})[0]
		w.until(time.Minute, "all start", w.haveStarted(append(pods, bystander)...))
		silent.cloud.neverDelivers = true
		pods = append(pods, w.source.submit(job{pods: 1, only: silent.Name})...)
		w.pass(5 * time.Second)

		type about struct{ name, reason string }
		notes, perSecond := map[about][]string{}, map[int64]int{}
		w.observe = func(change apiserver.Change) {
			if event, ok := change.After.(*eventsv1.Event); ok && strings.HasPrefix(event.Reason, "Target") {
				key := about{event.Regarding.Name, event.Reason}
				notes[key] = append(notes[key], event.Note)
				perSecond[time.Now().Unix()]++
			}
		}
		told := func(name, reason string, times int) {
			w.Helper()
			if got := notes[about{name, reason}]; len(got) != times {
				w.Fatalf("%s has these events %s, and should have %d: %q", name, reason, times, got)
			}
		}

		node := silent.virtualNode().Name
		for silence := 1; silence <= 2; silence++ {
			silent.silent.Store(true)
			w.until(time.Minute, "it is silent", func() bool { return len(notes[about{node, dispatch.ReasonTargetSilent}]) == silence })
			w.source.lead() // Only some pods have been told by now.
			w.pass(30 * time.Second)
			for _, name := range append(pods, node, silent.Name) {
				told(name, dispatch.ReasonTargetSilent, silence)
			}
			taints := silent.virtualNode().Spec.Taints
			due := taints[len(taints)-1].TimeAdded.Add(toleration).UTC().Format(time.RFC3339)
			if note := notes[about{pods[0], dispatch.ReasonTargetSilent}][silence-1]; !strings.Contains(note, "given up at "+due) {
				w.Errorf("the pod is given up at %s, and was told: %s", due, note)
			}

			silent.silent.Store(false)
			w.pass(time.Minute)
			told(node, "TargetBack", silence)
			told(silent.Name, "TargetBack", silence)
		}
		told(bystander, dispatch.ReasonTargetSilent, 0)
		for _, count := range perSecond {
			if count > 105 {
				w.Errorf("%d events in one second", count)
			}
		}
	})
}
