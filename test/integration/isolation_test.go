package integration

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// Each fault lasts until the test ends, so a pod that waited for the faulty
// target would never run. `make bench` says how long the first one takes.
func TestFaultyTargetHoldsUpNoPod(t *testing.T) {
	faults := map[string]func(f *fixture.Fixture){
		"frozen":       func(f *fixture.Fixture) { f.Freeze(one, lab.APIServer) },
		"agent frozen": func(f *fixture.Fixture) { f.Freeze(one, lab.Agent) },
		"cut off":      func(f *fixture.Fixture) { f.Cut(one) },
		"revoked":      func(f *fixture.Fixture) { f.Revoke(one); f.AwaitReady(f.ClusterTarget(one), "Forbidden") },
		"slow":         func(f *fixture.Fixture) { f.Slow(one, 6*time.Second) },
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			f := fixture.Alone(t)
			fault(f)
			runElsewhere := func(prefix string) {
				var pods []*corev1.Pod
				// More than a target has workers.
				for i := range 10 {
					pods = append(pods, f.Submit(fmt.Sprint(prefix, i), preferring(one)))
				}
				for _, pod := range pods {
					if f.AwaitPhase(pod, corev1.PodRunning); pod.Spec.NodeName == fixture.NodeOf(one) {
						t.Errorf("%s waited for the faulty target", pod.Name)
					}
				}
			}
			runElsewhere("first-")

			// Later pods are not even offered to it.
			cause := ""
			if name == "agent frozen" {
				// The offers showed it. No probe can, until the agent's lease has run out.
				cause = "it is not answering offers"
			}
			f.AwaitMessage(f.Submit("pinned", fixture.OnlyIn(one)), "No target can take the pod", "["+one.Name+": "+cause)

			f.Kill(f.Source, lab.Proxy)()
			runElsewhere("restarted-")
		})
	}
}

func TestSlowTargetIsUsedWhenThereIsNoOther(t *testing.T) {
	f := fixture.Alone(t)
	f.Slow(one, 1500*time.Millisecond)
	f.AwaitRunningIn(f.Submit("pod", fixture.OnlyIn(one)), one)
}
