package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/sizes"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func relabelNamespace(f *fixture.Fixture, labels map[string]string) {
	f.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}
	f.Edit(f.Source, namespace, func() { namespace.Labels = labels })
}

// awaitElection waits until the API server's own cache of the namespace has the
// labels that decide whether such a pod reaches the webhook.
func awaitElection(f *fixture.Fixture, pod *corev1.Pod, want bool) {
	f.Helper()
	f.Eventually("the namespace's labels count", func() error {
		trial := pod.DeepCopy()
		if err := f.Source.Client.Create(f.Ctx, trial, client.DryRunAll); err != nil {
			return err
		}
		return fixture.Want((trial.Spec.SchedulerName != corev1.DefaultSchedulerName) == want, "the pod has scheduler %s", trial.Spec.SchedulerName)
	})
}

func TestOtherPodsAreUntouched(t *testing.T) {
	enabled, disabled := fixture.Alone(t), fixture.Alone(t)
	relabelNamespace(disabled, nil)
	awaitElection(disabled, disabled.Pod("trial"), false)

	runLocally := func(name string) {
		for pod, f := range map[*corev1.Pod]*fixture.Fixture{
			enabled.Pod(name, fixture.NotElected):                                                                          enabled,
			enabled.Pod(name+"-no", fixture.Annotated(v1alpha1.ElectAnnotation, "False")):                                  enabled,
			enabled.Pod(name+"-legacy", fixture.NotElected, fixture.Annotated("multicluster.admiralty.io/elect", "false")): enabled,
			disabled.Pod(name): disabled,
		} {
			annotations := len(pod.Annotations)
			f.Create(f.Source, pod)
			f.AwaitPhase(pod, corev1.PodRunning)
			if pod.Spec.SchedulerName != corev1.DefaultSchedulerName || pod.Spec.NodeSelector != nil || len(pod.Annotations) != annotations {
				t.Errorf("pod %s/%s was changed: %+v", pod.Namespace, pod.Name, pod)
			}
			f.Must(fixture.Contains(pod.Spec.NodeName, "source-cpu-"))
		}
	}
	runLocally("while-up")
	enabled.Kill(enabled.Source, lab.Proxy)
	runLocally("while-down")

	if err := enabled.Source.Client.Create(enabled.Ctx, enabled.Pod("elected")); err == nil {
		t.Error("an opted-in pod was admitted while the webhook was down, and would run locally")
	}
}

func TestAdmiraltysOptIn(t *testing.T) {
	f := fixture.Parallel(t)
	relabelNamespace(f, map[string]string{"multicluster-scheduler": "enabled"})
	pod := f.Pod("legacy", fixture.NotElected, fixture.Annotated("multicluster.admiralty.io/elect", ""), fixture.OnlyIn(three))
	awaitElection(f, pod, true)
	f.Create(f.Source, pod)
	f.AwaitRunningIn(pod, three)
}

// A RuntimeClass puts its selector back after the webhook, which then runs again.
func TestWebhookRunsTwiceOnOnePod(t *testing.T) {
	f := fixture.Parallel(t)
	selector := map[string]string{lab.PoolLabel: lab.CPU.Pool, corev1.LabelHostname: "target-1-cpu-2"}
	for _, cluster := range []*lab.Cluster{f.Source, one} {
		f.CreateForNow(cluster, &nodev1.RuntimeClass{
			ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}, Handler: "runc", Scheduling: &nodev1.Scheduling{NodeSelector: selector},
		})
	}
	pod := f.Submit("sandboxed", fixture.OnlyIn(one), func(pod *corev1.Pod) { pod.Spec.RuntimeClassName = &f.Namespace })
	delegate := f.AwaitRunningIn(pod, one)
	if diff := cmp.Diff(selector, delegate.Spec.NodeSelector); diff != "" {
		t.Errorf("the delegate's nodeSelector (-want +got):\n%s", diff)
	}
}

func TestCopyOfAProxyPodRuns(t *testing.T) {
	f := fixture.Parallel(t)
	original := f.Submit("original", fixture.OnlyIn(two))
	first := f.AwaitRunningIn(original, two)

	clone := &corev1.Pod{ObjectMeta: f.Meta("clone"), Spec: original.Spec}
	clone.Annotations = original.Annotations
	f.Create(f.Source, clone)
	if diff := cmp.Diff(first.Spec.Tolerations, f.AwaitRunningIn(clone, two).Spec.Tolerations); diff != "" {
		t.Errorf("the delegates' tolerations (-original +clone):\n%s", diff)
	}
}

func TestTheLargestPodRunsEndsAndGoes(t *testing.T) {
	f := fixture.Parallel(t)
	// JSON takes six bytes for each.
	ampersands := func(count int) fixture.PodOption {
		return func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "QUERY", Value: strings.Repeat("&", count)}}
		}
	}
	f.Must(fixture.Contains(fmt.Sprint(f.Source.Client.Create(f.Ctx, f.Pod("larger", ampersands(261_800)))), "too large to run in a target", "the limit is 524288"))

	pod := f.Submit("largest", fixture.OnlyIn(one), ampersands(sizes.Template/6-500))
	delegate := f.AwaitRunningIn(pod, one)
	f.Edit(f.Source, pod, func() {
		pod.Annotations["notes"], pod.Annotations["lab.outrigger.dev/run-for"] = strings.Repeat("x", 250_000), "1s"
	})
	f.AwaitPhase(pod, corev1.PodSucceeded)
	f.Delete(f.Source, pod)
	f.AwaitGone(one, delegate)
}

func TestBadInputIsRefusedWithTheCause(t *testing.T) {
	f := fixture.Parallel(t)
	constraints := func(value string) client.Object {
		return f.Pod("bad", fixture.Annotated(v1alpha1.TargetConstraintsAnnotation, value))
	}
	target := func(spec v1alpha1.TargetSpec) client.Object {
		return &v1alpha1.Target{ObjectMeta: f.Meta("bad"), Spec: spec}
	}
	// The proxy could not decode these, and so would list no Target at all.
	pool := func(fields string) client.Object {
		objects, err := lab.DecodeManifests(fmt.Appendf(nil, `{apiVersion: outrigger.dev/v1alpha1, kind: Target,
  metadata: {name: bad, namespace: %s}, spec: {self: true, scaleUp: {pools: [{name: gpu, %s}]}}}`, f.Namespace, fields))
		f.Must(err)
		return objects[0]
	}
	excluding := func(pattern string) client.Object {
		return target(v1alpha1.TargetSpec{Self: true, ExcludedLabelsRegexp: pattern})
	}
	costly := []string{"excludedLabelsRegexp", "cheap to compile"}
	f.Must(f.Source.Client.Create(f.Ctx, excluding(`^(a|b)\.com/id=[0-9a-f]{8}-\d{1,12}$`), client.DryRunAll))
	secret := &v1alpha1.KubeconfigSecret{Name: "kubeconfig"}
	for _, test := range []struct {
		object client.Object
		cause  []string
	}{
		{constraints("nodeSelector: ["), []string{v1alpha1.TargetConstraintsAnnotation, "line 1"}},
		{constraints("nodeSelecter: {a: b}"), []string{v1alpha1.TargetConstraintsAnnotation, `unknown field "nodeSelecter"`}},
		{constraints("target-2"), []string{v1alpha1.TargetConstraintsAnnotation, "not a set of fields"}},
		{f.Pod("bad", fixture.Annotated("outrigger.dev/target-constraint", "")), []string{"outrigger.dev/target-constraint is unknown"}},
		{f.Pod("bad", fixture.Annotated(v1alpha1.ProfileAnnotation, "fast")), []string{`no profile "fast"`, "outrigger-proxy"}},
		{target(v1alpha1.TargetSpec{Self: true, KubeconfigSecret: secret}), []string{"exactly one of self"}},
		{target(v1alpha1.TargetSpec{}), []string{"exactly one of self"}},
		{target(v1alpha1.TargetSpec{KubeconfigSecret: &v1alpha1.KubeconfigSecret{Name: "x", Namespace: "kube-system"}}), []string{"its own namespace"}},
		{target(v1alpha1.TargetSpec{Self: true, ExcludedLabelsRegexp: "("}), []string{"excludedLabelsRegexp", "regular expression"}},
		{excluding("(?:" + strings.Repeat(".?", 500) + "){1000}"), costly},
		{excluding("((.?){30}){30}"), costly},
		{excluding(`(.?)\Q\E{99}`), costly},
		{excluding(".{1,999}"), costly},
		{excluding(strings.Repeat(".{99}", 9)), costly},
		{excluding(`(?i)[B-\x{1E942}]`), costly},
		{constraints("tolerations: [" + strings.Repeat("{key: a},", 129) + "]"), []string{"129 tolerations", "the limit is 128"}},
		{target(v1alpha1.TargetSpec{Self: true, ScaleUp: v1alpha1.ScaleUp{Timeout: &metav1.Duration{}}}), []string{"timeout", "at least 1s"}},
		{pool(`allocatable: {cpu: "1e1.5"}`), []string{"allocatable.cpu", "should match"}},
		{pool(`allocatable: {cpu: "1e999999999"}`), []string{"allocatable.cpu", "should match"}},
		{pool(`allocatable: {}, taints: [{key: a, effect: NoExecute, timeAdded: "2026-01-01T00:00:00Z"}]`), []string{"remove timeAdded"}},
		{&v1alpha1.ClusterTarget{ObjectMeta: metav1.ObjectMeta{Name: "bad"}, Spec: v1alpha1.TargetSpec{KubeconfigSecret: secret}}, []string{"set kubeconfigSecret.namespace"}},
		{&v1alpha1.Source{ObjectMeta: f.Meta("bad")}, []string{"set userName or serviceAccountName"}},
	} {
		err := f.Source.Client.Create(f.Ctx, test.object, client.DryRunAll)
		if err == nil {
			t.Errorf("accepted: %+v", test.object)
		} else if err := fixture.Contains(err.Error(), test.cause...); err != nil {
			t.Error(err)
		}
	}
}
