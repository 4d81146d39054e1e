package placement

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// awaitExplanation waits until `kubectl outrigger explain` says some things, however it pads its tables.
func awaitExplanation(f *fixture.Fixture, object string, parts ...string) {
	f.Helper()
	var out string
	f.Eventually("explain says so", func() error {
		out = f.Run("kubectl", "outrigger", "explain", object, "--namespace", f.Namespace)
		return fixture.Contains(strings.Join(strings.Fields(out), " "), parts...)
	})
	f.Logf("$ kubectl outrigger explain %s\n%s", object, out)
}

func TestExplainAJob(t *testing.T) {
	f := setUp(t)
	f.AddDevices(one, 2)
	for _, target := range []*lab.Cluster{one, three} {
		f.EditTarget(target, func(object *v1alpha1.ClusterTarget) { object.Spec.ScaleUp.Enabled = new(false) })
	}
	job := indexedJob(f, 4, endless)
	job.Spec.Suspend = new(true)
	submitJob(f, job)
	awaitExplanation(f, "job/ddp", "It has no pods")

	f.Edit(f.Source, job, func() { job.Spec.Suspend = nil })
	awaitExplanation(f, "job/ddp", "Job ddp 4 Waiting target-2", "Job ddp is held up by:", "Waiting for target-2 to add a node", "room for 2 of 4 pods")

	f.AddNode(two, f.DeviceShape(4))
	awaitExplanation(f, "job/ddp", "Job ddp 4 Running target-2")
}

func TestExplainNamesTheMemberThatHoldsAGroupUp(t *testing.T) {
	f := fixture.Parallel(t)
	owner := &corev1.ConfigMap{ObjectMeta: f.Meta("workers")}
	f.Create(f.Source, owner)
	owned := func(pod *corev1.Pod) { f.Must(controllerutil.SetOwnerReference(owner, pod, f.Source.Client.Scheme())) }
	f.Submit("head", inGroup(3), owned)
	f.Submit("small", inGroup(3), owned)
	large := f.Submit("large", inGroup(3), owned, f.NeedsDevice(), gated)
	awaitExplanation(f, "configmap/workers", "Group workers 3 Waiting", "/large: Pending", "behind the scheduling gate")

	f.Edit(f.Source, large, func() { large.Spec.SchedulingGates = nil })
	awaitExplanation(f, "configmap/workers", "Group workers 3 Waiting target-", "/large: Pending", "Insufficient "+string(f.Device))
}

func TestExplainADeployment(t *testing.T) {
	f := fixture.Parallel(t)
	f.AddDevices(one, 2)
	f.AddDevices(two, 1)
	template, selector := f.Template("web", f.NeedsDevice())
	f.Create(f.Source, &appsv1.Deployment{ObjectMeta: f.Meta("web"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(4)), Selector: selector, Template: template}})
	f.Submit("stranger")
	awaitExplanation(f, "deploy/web", "Deployment "+f.Namespace+"/web PODS STATE TARGET", "2 Running target-1", "1 Running target-2", "1 Waiting", "to add a node", "Insufficient "+string(f.Device))

	for object, want := range map[string]string{"deployment/absent": `"absent" not found`, "gadget/web": `this cluster has no kind "gadget"`} {
		if out, err := f.Try("kubectl", "outrigger", "explain", object, "--namespace", f.Namespace); err == nil || !strings.Contains(out, want) {
			t.Errorf("explain %s: got %v and %q, want a failure with %q", object, err, out, want)
		}
	}
}
