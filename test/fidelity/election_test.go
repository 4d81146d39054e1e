package fidelity

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/podstatus"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/admission/election"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestANamespaceElectsAll(t *testing.T) {
	f := fixture.Alone(t)
	f.Run("kubectl", "label", "namespace", f.Namespace, v1alpha1.ElectAllLabel+"=true")
	f.Eventually("the label counts", func() error {
		trial := f.Pod("trial", fixture.NotElected)
		return errors.Join(f.Source.Client.Create(f.Ctx, trial, client.DryRunAll), fixture.Want(election.Elected(trial), "not yet"))
	})
	f.AwaitRunningIn(f.Submit("plain", fixture.NotElected, fixture.OnlyIn(one)), one)

	// These need no proxy.
	f.Kill(f.Source, lab.Proxy)
	template, selector := f.Template("daemon", fixture.NotElected)
	daemons := &appsv1.DaemonSet{ObjectMeta: f.Meta("daemon"), Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}
	f.Create(f.Source, daemons)
	f.Await(f.Source, daemons, "runs", func() error { return fixture.Want(daemons.Status.NumberReady > 0, "it has %+v", daemons.Status) })
	for _, pod := range []*corev1.Pod{
		f.Submit("local", fixture.NotElected, fixture.Annotated(v1alpha1.LocalAnnotation, "")),
		f.Submit("both", fixture.Annotated(v1alpha1.LocalAnnotation, "true")),
		f.Submit("no", fixture.Annotated(v1alpha1.ElectAnnotation, "false")),
	} {
		f.AwaitPhase(pod, corev1.PodRunning)
		f.Must(fixture.Contains(pod.Spec.NodeName, "source-cpu-"))
	}
}

const constrained = `
apiVersion: v1
kind: Pod
metadata:
  name: pod
  labels: {app: a}
  annotations:
    outrigger.dev/elect: ""
    outrigger.dev/target-constraints: |
      nodeSelector: {outrigger.dev/target: target-2}
      affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: outrigger.dev/target, labelSelector: {matchLabels: {app: b}}}]}}
spec:
  schedulerName: default-scheduler
  nodeSelector: {kubernetes.io/hostname: target-2-cpu-2}
  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: spot, operator: DoesNotExist}]}]}}}
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: a}}}]
  containers: [{name: main, image: example.com/app:1}]
  tolerations:
  - {key: first, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
`

func TestAManifestCanBeAppliedAgain(t *testing.T) {
	for _, mode := range []string{"--server-side=false", "--server-side=true"} {
		t.Run(mode, func(t *testing.T) {
			f := fixture.Parallel(t)
			pod := &corev1.Pod{ObjectMeta: f.Meta("pod")}
			f.Kubectl("apply", mode, "--filename", manifest(f, constrained))
			delegate := f.AwaitRunningIn(pod, two)
			spec := pod.Spec
			f.Kubectl("apply", mode, "--filename", manifest(f, constrained))
			f.Must(f.Reload(f.Source, pod))
			if diff := cmp.Diff(spec, pod.Spec); diff != "" {
				t.Errorf("the second apply changed the pod:\n%s", diff)
			}

			t.Log("What a local pod cannot change is still refused")
			for _, change := range [][2]string{{"target-2-cpu-2", "target-2-cpu-1"}, {"key: spot", "key: other"}, {"key: first", "key: other"}} {
				out, _ := f.Try("kubectl", "apply", mode, "--namespace", f.Namespace, "--filename", manifest(f, strings.Replace(constrained, change[0], change[1], 1)))
				f.Must(fixture.Contains(out, "Forbidden"))
			}

			t.Log("What it can change reaches the delegate")
			changed := strings.NewReplacer("app:1", "app:2", "Seconds: 60", "Seconds: 90").Replace(constrained) + "  - {key: second, operator: Exists}\n"
			for range 2 {
				f.Kubectl("apply", mode, "--filename", manifest(f, changed))
			}
			f.Await(f.Source, pod, "is observed", func() error {
				ready := podstatus.Condition(&pod.Status, corev1.PodReady)
				return fixture.Want(pod.Generation == 2 && pod.Status.ObservedGeneration == 2 && ready.ObservedGeneration == 2, "generation %d has %+v", pod.Generation, pod.Status)
			})
			f.Must(f.Reload(two, delegate))
			tolerations := delegate.Spec.Tolerations
			if len(tolerations) != 4 || *tolerations[0].TolerationSeconds != 90 || tolerations[3].Key != "second" || delegate.Spec.Containers[0].Image != "example.com/app:2" {
				t.Errorf("the delegate has %+v", delegate.Spec)
			}
		})
	}
}

func TestADebugCopyRunsAsItsOriginal(t *testing.T) {
	f := fixture.Parallel(t)
	f.Kubectl("apply", "--filename", manifest(f, constrained))
	original := &corev1.Pod{ObjectMeta: f.Meta("pod")}
	first := f.AwaitRunningIn(original, two)
	f.Kubectl("debug", "pod", "--copy-to", "copy", "--image", "example.com/tools:1", "--profile", "general")
	copied := &corev1.Pod{ObjectMeta: f.Meta("copy")}
	if second := f.AwaitRunningIn(copied, two); !maps.Equal(first.Spec.NodeSelector, second.Spec.NodeSelector) {
		t.Errorf("the copy's delegate selects %v", second.Spec.NodeSelector)
	}

	f.Clear()
	orphan := &corev1.Pod{ObjectMeta: f.Meta("orphan"), Spec: original.Spec}
	f.Must(fixture.Contains(fmt.Sprint(f.Source.Client.Create(f.Ctx, orphan)), "--keep-annotations"))
}

func TestANamedNodeIsTheKubeletsToJudge(t *testing.T) {
	f := fixture.Parallel(t)
	onNode := func(name string) fixture.PodOption { return func(pod *corev1.Pod) { pod.Spec.NodeName = name } }
	f.AwaitMessage(f.Submit("nowhere", onNode("missing")), "it has no node missing")

	pod := f.Submit("large", onNode("target-2-cpu-1"), fixture.Needs(f.Device, "1"))
	delegate := f.AwaitRunningIn(pod, two)
	if delegate.Spec.NodeName != "target-2-cpu-1" {
		t.Errorf("the delegate is on %s", delegate.Spec.NodeName)
	}
	move := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"nodeName": "target-2-cpu-2"}}`))
	f.Must(fixture.Contains(fmt.Sprint(two.Client.Patch(f.Ctx, &v1alpha1.PodChaperon{ObjectMeta: f.Meta(delegate.Name)}, move)), "nodeName is immutable"))
	// The lab's kubelet admits everything.
	f.Must(two.Client.Status().Patch(f.Ctx, delegate, client.RawPatch(types.MergePatchType, []byte(`{"status": {"phase": "Failed", "reason": "OutOfgpu"}}`))))
	f.AwaitPhase(pod, corev1.PodFailed)
	f.Must(fixture.Contains(pod.Status.Reason, "OutOfgpu"))

	t.Log("Admission sees the nodeName")
	f.Mutate(two, "true", `[JSONPatch{op: "add", path: "/spec/hostname", value: has(object.spec.nodeName) ? "not valid" : "valid"}]`,
		func(trial *corev1.Pod) bool { return trial.Spec.Hostname == "valid" })
	f.AwaitMessage(f.Submit("refused", onNode("target-2-cpu-1")), "not valid")
}

func TestAPodGoesToTheVirtualNodeThatItSelects(t *testing.T) {
	f := fixture.Parallel(t)
	for _, target := range f.Targets {
		f.AwaitRunningIn(f.Submit(target.Name, f.Spec("nodeSelector: {kubernetes.io/hostname: "+fixture.NodeOf(target)+"}")), target)
	}
}
