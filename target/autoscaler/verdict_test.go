package autoscaler

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// The sequences of Cluster Autoscaler are those that 1.36.1 was seen to write, but for GKE's FailedScaleUp, which was only read of.
func TestVerdict(t *testing.T) {
	const (
		triggered = "pod TriggeredScaleUp: pod triggered scale-up: [{zone-a 0->1 (max: 10)}]"
		orderedA  = "status ScaledUpGroup: Scale-up: setting group zone-a size to 1 instead of 0 (max: 10)"
		orderedB  = "status ScaledUpGroup: (combined from similar events): Scale-up: group zone-b size set to 1 instead of 0 (max: 10)"
		noStockA  = "status ScaleUpFailed: Failed adding 1 nodes to group zone-a due to OutOfResource.RESOURCE_POOL_EXHAUSTED"
		noStockB  = "status ScaleUpFailed: Failed adding 1 nodes to group zone-b due to OutOfResource.RESOURCE_POOL_EXHAUSTED"
		backoff   = "pod NotTriggerScaleUp: pod didn't trigger scale-up: 3 node(s) didn't match Pod's node affinity/selector, 1 in backoff after failed scale-up"
		atLimit   = "pod NotTriggerScaleUp: pod didn't trigger scale-up: 2 max node group size reached, 3 in backoff after failed scale-up"
		gke       = "pod FailedScaleUp: Node scale up in zones a associated with this pod failed: GCE out of resources."
	)
	// Each step is a time in seconds, what is said then, and the outlook after it.
	type step struct {
		second     int
		said, want string
	}
	for name, steps := range map[string][]step{
		"the scheduler is no autoscaler": {{0, "default-scheduler FailedScheduling: no", ""}},
		"the order is refused":           {{0, orderedA, ""}, {0, "status FailedToScaleUpGroup: Scale-up failed for group zone-a: no capacity", ""}, {0, backoff, "Cannot"}},
		"the instance has no stock":      {{0, orderedA, ""}, {0, triggered, "Scaling"}, {11, noStockA, "Scaling"}, {11, atLimit, "Cannot"}},
		"no status is to be seen":        {{0, triggered, "Scaling"}, {11, backoff, "Cannot"}},
		"the node never registers": {
			{0, triggered, "Scaling"}, {2, orderedA, "Scaling"}, {97, "status DeleteUnregistered: Removed unregistered node sim://zone-a/n10", "Scaling"},
			{117, "", "Cannot"}, {188, orderedA, "Scaling"},
		},
		"one zone fails, and the next delivers": {{0, triggered, "Scaling"}, {17, noStockA, "Scaling"}, {18, orderedB, "Scaling"}, {19, gke, "Scaling"}, {400, "", "Scaling"}},
		"both zones fail":                       {{0, triggered, "Scaling"}, {17, noStockA, "Scaling"}, {18, orderedB, "Scaling"}, {30, noStockB, "Scaling"}, {50, "", "Cannot"}},
		"the next order is another pod's": {
			{0, triggered, "Scaling"}, {17, noStockA, "Scaling"}, {18, orderedB, "Scaling"}, {30, atLimit, "Cannot"}, {90, orderedB, "Cannot"},
		},
		"another pod's group fails":    {{0, triggered, "Scaling"}, {17, noStockB, "Scaling"}, {400, "", "Scaling"}},
		"only the pod hears of a zone": {{0, triggered, "Scaling"}, {17, gke, "Scaling"}, {200, "", "Scaling"}, {210, atLimit, "Cannot"}},
		"a later failure is not said on the pod": {
			{0, backoff, "Cannot"}, {52, triggered, "Scaling"}, {62, noStockA, "Scaling"}, {82, "", "Cannot"}, {100, orderedB, "Cannot"},
		},
		"the driver is late, or the pool at its limit": {{0, triggered, "Scaling"}, {36, atLimit, "Scaling"}, {336, atLimit, "Scaling"}, {636, atLimit, "Cannot"}},
		"a surplus pod":                             {{0, orderedA, ""}, {0, atLimit, "Cannot"}},
		"Karpenter":                                 {{0, "karpenter FailedScheduling: no", "Cannot"}, {1, "karpenter Nominated: yes", "Scaling"}},
		"EKS Auto Mode":                             {{0, "eks-auto-mode/compute Nominated: yes", "Scaling"}, {1, "eks-auto-mode/compute FailedScheduling: no", "Cannot"}},
		"Karpenter cannot, and the other can":       {{0, orderedB, ""}, {1, "karpenter FailedScheduling: no", ""}, {35, triggered, "Scaling"}, {70, "karpenter FailedScheduling: no", "Scaling"}},
		"Karpenter cannot, and the other is silent": {{0, orderedB, ""}, {1, "karpenter FailedScheduling: no", ""}, {60, "", "Cannot"}},
		"Karpenter can, and the other cannot":       {{1, "karpenter Nominated: yes", "Scaling"}, {35, backoff, "Scaling"}},
	} {
		t.Run(name, func(t *testing.T) {
			var log Log
			var last string
			var due time.Time
			evidence := Evidence{Created: time.Unix(1000, 0)}
			for i, step := range steps {
				now := evidence.Created.Add(time.Duration(step.second) * time.Second)
				if event := eventOf(step.said, now, i); event != nil && !log.Add(event) {
					evidence.Pod = append(evidence.Pod, event)
				}
				evidence.Status = log.Since(evidence.Created)
				evidence.ClusterAutoscalerRuns = len(evidence.Status) > 0
				verdict, changesAt := Verdict(evidence, now)
				got := string(ptr.Deref(verdict, v1alpha1.ScaleUpVerdict{}).Outlook)
				if got != step.want {
					t.Fatalf("after %d s: got %q, want %q", step.second, got, step.want)
				}
				if step.said == "" && got != last && !due.Equal(now) {
					t.Fatalf("the change after %d s was announced for %s", step.second, due)
				}
				last, due = got, changesAt
			}
		})
	}
}

// eventOf reads "WHO REASON: MESSAGE", where WHO is a source, or the object of one of Cluster Autoscaler's events.
func eventOf(said string, at time.Time, version int) *corev1.Event {
	who, rest, ok := strings.Cut(said, " ")
	if !ok {
		return nil
	}
	event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{ResourceVersion: fmt.Sprint(version + 1)}, LastTimestamp: metav1.NewTime(at)}
	event.Reason, event.Message, _ = strings.Cut(rest, ": ")
	switch who {
	case "status":
		event.Source.Component, event.InvolvedObject.Kind = names.ClusterAutoscaler, "ConfigMap"
	case "pod":
		event.Source.Component = names.ClusterAutoscaler
	default:
		event.ReportingController = who
	}
	return event
}

func TestOnlyALimitCountsAsOne(t *testing.T) {
	for said, want := range map[string]bool{
		"pod NotTriggerScaleUp: pod didn't trigger scale-up: 1 max node group size reached":                                     true,
		"pod NotTriggerScaleUp: pod didn't trigger scale-up: 1 max node group size reached, 1 in backoff after failed scale-up": false,
		"pod NotTriggerScaleUp: pod didn't trigger scale-up: 1 node(s) didn't match Pod's node affinity/selector":               false,
		`karpenter FailedScheduling: all available instance types exceed limits for nodepool "gpu"`:                             true,
		"karpenter FailedScheduling: no instance type has enough resources":                                                     false,
	} {
		now := time.Unix(1000, 0)
		verdict, _ := Verdict(Evidence{Created: now, Pod: []*corev1.Event{eventOf(said, now, 0)}}, now)
		if verdict == nil || verdict.AtLimit != want {
			t.Errorf("%s: got %+v", said, verdict)
		}
	}
}
