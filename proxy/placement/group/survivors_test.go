package group

import (
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/proxy/placement/reason"
)

func TestSpared(t *testing.T) {
	const (
		ended, unread = "", "unread"
		disrupted     = `onPodConditions: [{type: DisruptionTarget, status: "True"}]}`
		ignore        = `{action: Ignore, ` + disrupted
	)
	three := podsWith(3, ofIndexedJob)
	policy := func(limit, rules string) string {
		return `{spec: {backoffLimit: ` + limit + `, podFailurePolicy: {rules: [` + rules + `]}}}`
	}
	onCodes := func(action, operator, codes string) string {
		return `{action: ` + action + `, onExitCodes: {operator: ` + operator + `, values: [` + codes + `]}}, `
	}
	ray := []*corev1.Pod{podWith(rayHead), podWith(rayWorker)}
	never := restarts(corev1.RestartPolicyNever)

	for _, tc := range []struct {
		name      string
		survivors []*corev1.Pod
		// owner is the answer to every read.
		owner string
		want  reason.Sparing
	}{
		{"bare pods", podsWith(2, inKueueGroup), "", reason.NotRecreated},
		{"one among others", slices.Concat(podsWith(2, inOwnGroup, ofStatefulSet("db")), podsWith(1, inOwnGroup)), "", reason.NotRecreated},
		{"a workflow's steps", podsWith(2, inOwnGroup, ownedBy("argoproj.io/v1alpha1", "Workflow", "flow")), "", reason.NotRecreated},
		{"a Deployment's", podsWith(2, inOwnGroup, ownedBy("apps/v1", "ReplicaSet", "web")), "", ended},
		{"a LeaderWorkerSet's", podsWith(3, ofLeaderWorkerSet(0, 1)), "", ended},

		{"a Job that is gone", three, "", reason.NotRecreated},
		{"or not read yet", three, unread, reason.OwnerUnread},
		{"its failures reach the limit", three, `{spec: {backoffLimit: 4}, status: {failed: 1}}`, ended},
		{"or pass it", three, `{spec: {backoffLimit: 3}, status: {failed: 1}}`, reason.WouldFail},
		{"with one that is not counted yet", three, `{spec: {backoffLimit: 3}, status: {uncountedTerminatedPods: {failed: [a]}}}`, reason.WouldFail},
		{"each Job of a JobSet has its own", slices.Concat(podsWith(2, ofJobSet("w", 0, 0)), podsWith(2, ofJobSet("w", 1, 0))), `{spec: {backoffLimit: 2}}`, ended},
		{"an index has a try left", three, `{spec: {backoffLimitPerIndex: 1}}`, ended},
		{"or none", podsWith(1, ofIndexedJob, annotation(batchv1.JobIndexFailureCountAnnotation, "1")), `{spec: {backoffLimitPerIndex: 1}}`, reason.WouldFail},

		{"a policy ignores disruptions", three, policy("0", ignore), ended},
		{"or counts them", three, policy("0", `{action: Count, `+disrupted), reason.WouldFail},
		{"or fails the Job", three, policy("9", `{action: FailJob, `+disrupted), reason.WouldFail},
		{"or the index", three, policy("9", `{action: FailIndex, `+disrupted), reason.WouldFail},
		{"an earlier rule is for a bug", three, policy("0", onCodes("FailJob", "In", "42")+ignore), ended},
		{"or for a signal", three, policy("9", onCodes("FailJob", "In", "143")+ignore), reason.WouldFail},
		{"or for all but one code", three, policy("9", onCodes("FailJob", "NotIn", "42")+ignore), reason.WouldFail},
		{"or for all but the signals", three, policy("0", onCodes("FailJob", "NotIn", "137, 143")+ignore), ended},
		{"one signal is ignored, and the other counts", three, policy("0", onCodes("Ignore", "In", "137")), reason.WouldFail},
		{"one counts, and the other is ignored", three, policy("0", onCodes("Count", "In", "137")+ignore), reason.WouldFail},
		{"one counts, and the other fails the Job", three, policy("9", onCodes("Count", "In", "137")+`{action: FailJob, `+disrupted), reason.WouldFail},

		{"a RayCluster", ray, `{metadata: {}}`, ended},
		{"that is not read yet", ray, unread, reason.OwnerUnread},
		{"whose head is not made again", ray, `{metadata: {annotations: {ray.io/disable-provisioned-head-restart: "true"}}}`, reason.NotRecreated},
		{"a PyTorchJob that restarts its pods", podsWith(2, ofKubeflow("PyTorchJob", "worker"), restarts(corev1.RestartPolicyOnFailure)), "", ended},
		{"or does not", podsWith(2, ofKubeflow("PyTorchJob", "worker"), never), "", reason.WouldFail},
		{"an MPIJob's workers", podsWith(2, ofMPIOperator("worker"), never), "", ended},
		{"a launcher that has no Job", podsWith(1, ofKubeflow("MPIJob", "launcher"), never), "", reason.WouldFail},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := Spared(tc.survivors, func(Owner) ([]byte, bool) {
				if tc.owner == unread {
					return nil, false
				}
				return asJSON(tc.owner), true
			})
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

// The state of a RayJob is in its head, and a new head knows nothing of it.
func TestARayJobsHeadIsSpared(t *testing.T) {
	cluster := asJSON(`{metadata: {labels: {ray.io/originated-from-crd: RayJob}}}`)
	if Spared(podsWith(1, rayHead), func(Owner) ([]byte, bool) { return cluster, true }) == "" {
		t.Error("it would be ended")
	}
}
