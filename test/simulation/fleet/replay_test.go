package fleet

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/names"
)

// The sequences of Cluster Autoscaler are those that 1.36.1 was seen to write, but for GKE's FailedScaleUp, which was
// only read of. Each is played in target-1, to the pod that waits there. Target-2 would buy a node for it.
func TestRecordedAutoscalers(t *testing.T) {
	const (
		triggered = "pod TriggeredScaleUp: pod triggered scale-up: [{zone-a 0->1 (max: 10)}]"
		orderedA  = "status ScaledUpGroup: Scale-up: setting group zone-a size to 1 instead of 0 (max: 10)"
		orderedB  = "status ScaledUpGroup: (combined from similar events): Scale-up: group zone-b size set to 1 instead of 0 (max: 10)"
		refusedA  = "status FailedToScaleUpGroup: Scale-up failed for group zone-a: InsufficientInstanceCapacity: no capacity for this type in this zone"
		noStockA  = "status ScaleUpFailed: Failed adding 1 nodes to group zone-a due to OutOfResource.RESOURCE_POOL_EXHAUSTED"
		neverCame = "status DeleteUnregistered: Removed unregistered node sim://zone-a/zone-a-n10"
		backoff   = "pod NotTriggerScaleUp: pod didn't trigger scale-up: 3 node(s) didn't match Pod's node affinity/selector, 1 in backoff after failed scale-up"
		atLimit   = "pod NotTriggerScaleUp: pod didn't trigger scale-up: 2 max node group size reached, 3 in backoff after failed scale-up"
		gke       = "pod FailedScaleUp: Node scale up in zones a associated with this pod failed: GCE out of resources."
		// delivered is no event: a node is there, with its GPUs.
		delivered = "delivered"
		stays     = -1
	)
	type step struct {
		second int
		said   string
	}
	for name, tc := range map[string]struct {
		steps []step
		// leavesAt is the second from which the pod should be in target-2.
		leavesAt int
	}{
		"the order is refused":                   {[]step{{0, orderedA}, {0, refusedA}, {0, backoff}}, 0},
		"the instance has no stock":              {[]step{{0, orderedA}, {0, triggered}, {11, noStockA}, {11, backoff}}, 11},
		"the node never registers":               {[]step{{0, triggered}, {2, orderedA}, {97, neverCame}}, 117},
		"one zone fails, and the next delivers":  {[]step{{0, triggered}, {1, orderedA}, {17, noStockA}, {18, orderedB}, {19, gke}, {400, delivered}}, stays},
		"a later failure is not said on the pod": {[]step{{0, orderedA}, {0, triggered}, {10, noStockA}}, 30},
		"the driver is late":                     {[]step{{0, triggered}, {1, orderedA}, {36, atLimit}, {336, atLimit}, {400, delivered}}, stays},
		"EKS Auto Mode has a node on its way":    {[]step{{0, "eks-auto-mode/compute Nominated: yes"}, {35, backoff}, {400, delivered}}, stays},
		"EKS Auto Mode cannot":                   {[]step{{0, "eks-auto-mode/compute Nominated: yes"}, {60, "eks-auto-mode/compute FailedScheduling: no"}}, 60},
		"one autoscaler cannot, and one can":     {[]step{{0, orderedB}, {1, "karpenter FailedScheduling: no"}, {35, triggered}, {70, "karpenter FailedScheduling: no"}, {400, delivered}}, stays},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, 2, func(w *world) {
				first := w.targets[0]
				first.cloud.max = 0
				pod := w.source.submit(job{pods: 1})[0]
				w.until(5*time.Second, "it waits in target-1", func() bool { return len(first.unbound) == 1 })
				w.pass(time.Second)
				candidate, began := first.unbound[0], time.Now()
				staysUntil := func(second int) {
					if w.pass(time.Until(began.Add(time.Duration(second) * time.Second))); w.candidacies[pod] != 1 {
						w.Fatalf("it has left within %d s: %s", second, w.source.message(pod))
					}
				}
				for _, step := range tc.steps {
					if staysUntil(step.second); step.said == delivered {
						first.addNodes(1)
						first.schedule()
					} else {
						first.say(candidate, step.said)
					}
				}
				want := first
				if tc.leavesAt != stays {
					staysUntil(tc.leavesAt - 1)
					want = w.targets[1]
					w.until(3*time.Second, "it moves on", func() bool { return len(want.unbound) == 1 })
				}
				if w.until(5*time.Minute, "it starts", w.haveStarted(pod)); w.where[pod] != want.Name {
					w.Errorf("it runs in %s", w.where[pod])
				}
			})
		})
	}
}

// say reads "WHO REASON: MESSAGE", where WHO is a source, or the object of one of Cluster Autoscaler's events.
func (t *target) say(pod *corev1.Pod, said string) {
	who, rest, _ := strings.Cut(said, " ")
	switch reason, message, _ := strings.Cut(rest, ": "); who {
	case "status":
		t.noteStatus(reason, message)
	case "pod":
		t.record(referTo(pod), names.ClusterAutoscaler, reason, message)
	default:
		t.record(referTo(pod), who, reason, message)
	}
}
