package translate

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestStatus(t *testing.T) {
	const gatedPod = "spec: {readinessGates: [{conditionType: lb}]}\n"
	for _, tc := range []struct{ name, proxy, delegate, want string }{
		{"what a kubelet reports is copied, and the rest is the source's",
			`status: {qosClass: BestEffort, nominatedNodeName: a, conditions: [{type: PodScheduled, status: "True"}]}`,
			`{phase: Running, podIP: 10.0.0.1, qosClass: Burstable, observedGeneration: 2, resourceClaimStatuses: [{name: gpu}],
  conditions: [{type: PodScheduled, reason: Theirs}, {type: mesh}, {type: Ready, status: "True", observedGeneration: 2}]}`,
			`{phase: Running, podIP: 10.0.0.1, qosClass: BestEffort, conditions: [{type: PodScheduled, status: "True"}, {type: Ready, status: "True"}]}`},
		{"what the target's admission added is left out", "spec: {containers: [{name: main}]}",
			"{initContainerStatuses: [{name: setup}], containerStatuses: [{name: mesh}, {name: main, restartCount: 2, volumeMounts: [{name: token, mountPath: /t}]}]}",
			"containerStatuses: [{name: main, restartCount: 2}]"},
		{"a closed readiness gate holds the pod back", gatedPod, `conditions: [{type: Ready, status: "True"}]`,
			`conditions: [{type: Ready, status: "False", reason: ReadinessGatesNotReady, message: the readiness gate "lb" is not True}]`},
		{"an open one does not", gatedPod + `status: {conditions: [{type: lb, status: "True"}]}`, `conditions: [{type: Ready, status: "True"}]`,
			`conditions: [{type: lb, status: "True"}, {type: Ready, status: "True"}]`},
		{"a disruption waits for the end", "", `{phase: Running, conditions: [{type: DisruptionTarget, status: "True"}]}`, "phase: Running"},
		{"and comes with it", "", `{phase: Failed, reason: Evicted, conditions: [{type: DisruptionTarget, status: "True", reason: Preempted}]}`,
			`{phase: Failed, reason: Evicted, conditions: [{type: DisruptionTarget, status: "True", reason: Preempted}]}`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			proxy, delegate := parse[corev1.Pod](t, tc.proxy), parse[corev1.PodStatus](t, tc.delegate)
			proxy.Status = *Status(proxy, delegate, 0, time.Unix(1, 0))
			expect(t, "a second copy", &proxy.Status, Status(proxy, delegate, 0, time.Unix(2, 0)))
			for i := range proxy.Status.Conditions {
				proxy.Status.Conditions[i].LastTransitionTime = metav1.Time{}
			}
			expect(t, "status", parse[corev1.PodStatus](t, tc.want), &proxy.Status)
		})
	}
}
