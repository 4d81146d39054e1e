package fidelity

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestAHalfDeletedPodGoes(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("pod", fixture.OnlyIn(one))
	f.AwaitRunningIn(pod, one)
	// The API server stores a grace period of 0, and then removes the pod. This cuts between the two.
	f.Apply(f.Source, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}]
  validations:
  - {expression: "oldObject.metadata.?deletionGracePeriodSeconds.orValue(1) > 0 && !request.dryRun", message: cut}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, f.Namespace))
	f.Eventually("the policy is in force", func() error {
		return fixture.Contains(fmt.Sprint(f.Source.Client.Delete(f.Ctx, pod, client.DryRunAll)), "cut")
	})
	f.Delete(f.Source, pod)
	f.Await(f.Source, pod, "is half deleted", func() error {
		return fixture.Want(ptr.Deref(pod.DeletionGracePeriodSeconds, 1) == 0, "it is %s", pod.Status.Phase)
	})
	f.Run("kubectl", "delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", f.Namespace)
	f.AwaitGone(f.Source, pod)
}

func TestAPodIsTerminatingWhileItsEvictedDelegateStops(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("pod", fixture.OnlyIn(one), fixture.Annotated(lab.StopAfterAnnotation, "1h"))
	delegate := f.AwaitRunningIn(pod, one)
	// Longer than the pod's own, which must not cut it short.
	eviction := &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{GracePeriodSeconds: new(int64(3000))}}
	f.Must(one.Client.SubResource("eviction").Create(f.Ctx, delegate, eviction))
	f.Await(f.Source, pod, "is Terminating", func() error {
		return fixture.Want(ptr.Deref(pod.DeletionGracePeriodSeconds, 0) >= 3000 && podstatus.IsTrue(&pod.Status, corev1.DisruptionTarget), "it has %+v", pod)
	})
	f.Delete(one, delegate, client.GracePeriodSeconds(0))
	f.AwaitGone(f.Source, pod)
}

func TestAnEvictedPodThatExitsWithZeroCountsAsALocalOneDoes(t *testing.T) {
	for policy, outcome := range map[batchv1.PodReplacementPolicy]batchv1.JobConditionType{batchv1.Failed: batchv1.JobComplete, batchv1.TerminatingOrFailed: batchv1.JobFailed} {
		t.Run(string(policy), func(t *testing.T) {
			f := fixture.Parallel(t)
			template, _ := f.Template("train", fixture.RunsOnce, fixture.OnlyIn(one), fixture.Annotated(lab.RunForAnnotation, "1h"), fixture.Annotated(lab.StopCodeAnnotation, "0"))
			job := &batchv1.Job{ObjectMeta: f.Meta("train"), Spec: batchv1.JobSpec{Template: template, BackoffLimit: new(int32(0)), PodReplacementPolicy: &policy}}
			f.Create(f.Source, job)
			f.Await(f.Source, job, "runs", func() error { return fixture.Want(ptr.Deref(job.Status.Ready, 0) == 1, "it has %+v", job.Status) })
			f.Must(one.Client.SubResource("eviction").Create(f.Ctx, &f.Pods(one)[0], &policyv1.Eviction{}))
			f.AwaitJob(job, outcome)
		})
	}
}

func TestAClosedReadinessGateHoldsInTheTargetToo(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("pod", fixture.OnlyIn(one), f.Spec("readinessGates: [{conditionType: example.com/warm}]"))
	delegate := f.AwaitRunningIn(pod, one)
	if fixture.Ready(pod) || fixture.Ready(delegate) {
		t.Error("a pod is Ready before its gate has opened")
	}
	for _, status := range []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse} {
		f.SetCondition(f.Source, pod, "example.com/warm", status)
		awaitReady(f, one, delegate, status == corev1.ConditionTrue)
		awaitReady(f, f.Source, pod, status == corev1.ConditionTrue)
	}
}

func TestTheKubeletsNormalEventsShow(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("pod", fixture.OnlyIn(one))
	delegate := f.AwaitRunningIn(pod, one)
	for _, container := range []string{"main", "helper"} {
		f.Create(one, &corev1.Event{
			ObjectMeta: f.Meta(container), Type: corev1.EventTypeNormal, Reason: "Pulling", Message: "Pulling for " + container,
			Source: corev1.EventSource{Component: "kubelet"}, LastTimestamp: metav1.Now(),
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: f.Namespace, Name: delegate.Name, UID: delegate.UID, FieldPath: "spec.containers{" + container + "}"},
		})
	}
	f.AwaitEvent(pod, "Pulling", "target-1: Pulling for main", "target-1: Pulling for helper")
	f.Must(fixture.Contains(f.Kubectl("get", "events", "--field-selector", "source=kubelet"), "Pulling for main"))
}

func TestPodLevelResourcesAreResizedWhereNodesCan(t *testing.T) {
	f := fixture.Parallel(t)
	const feature = "InPlacePodLevelResourcesVerticalScaling"
	node := f.AddDevices(two, 1)
	f.Must(two.Client.Status().Patch(f.Ctx, node, client.RawPatch(types.MergePatchType, []byte(`{"status": {"declaredFeatures": ["`+feature+`"]}}`))))
	pod := f.Submit("pod", f.NeedsDevice(), f.Spec("resources: {requests: {cpu: 100m}}"))
	delegate := f.AwaitRunningIn(pod, two)
	f.Eventually("the resize is admitted", func() error {
		return f.Source.Client.SubResource("resize").Patch(f.Ctx, pod, client.RawPatch(types.StrategicMergePatchType, []byte(`{"spec": {"resources": {"requests": {"cpu": "200m"}}}}`)))
	})
	f.Await(two, delegate, "is resized", func() error { return fixture.Contains(delegate.Spec.Resources.Requests.Cpu().String(), "200m") })
}

func TestANamespaceIsDeletedWhileItsPodIsBeingBound(t *testing.T) {
	f := fixture.Alone(t)
	// Its controller would delete the pod in the end, and hide whether the proxy does.
	f.Freeze(f.Source, lab.ControllerManager)
	release := f.Source.Gateways.Proxy.HoldWrites(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/binding") })
	defer release()
	pod := f.Submit("pod", fixture.OnlyIn(one))
	f.Eventually("the binding is on its way", func() error { return fixture.Want(f.Source.Gateways.Proxy.Writes().Outstanding > 0, "it is not") })
	f.Delete(f.Source, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}})
	f.Eventually("admission knows", func() error {
		return fixture.Contains(fmt.Sprint(f.Source.Client.Create(f.Ctx, f.Pod("trial"), client.DryRunAll)), "being terminated")
	})
	release()
	f.AwaitGone(f.Source, pod)
	f.Eventually("the target is empty", f.NothingInTargets)
}
