package placement

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/chaos/history"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// inGroup makes a pod a member of the group named workers.
func inGroup(size int) fixture.PodOption {
	return func(pod *corev1.Pod) {
		fixture.Labelled(v1alpha1.GroupLabel, "workers")(pod)
		fixture.Annotated(v1alpha1.GroupSizeAnnotation, strconv.Itoa(size))(pod)
	}
}

// submitGroup creates bare pods that need a device each.
func submitGroup(f *fixture.Fixture, size int, options ...fixture.PodOption) (pods []*corev1.Pod) {
	f.Helper()
	for i := range size {
		pods = append(pods, f.Submit(fmt.Sprint("workers-", i), append(options, inGroup(size), f.NeedsDevice())...))
	}
	return pods
}

// prefers has a pod go to a target, if nothing speaks against that.
func prefers(target *lab.Cluster) fixture.PodOption {
	return fixture.Annotated(v1alpha1.TargetConstraintsAnnotation, fmt.Sprintf(`affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
  {weight: 100, preference: {matchExpressions: [{key: %s, operator: In, values: [%s]}]}}]}}`, v1alpha1.TargetLabel, target.Name))
}

// indexedJob returns a Job whose pods are a group, and need a device each. It is not created yet.
func indexedJob(f *fixture.Fixture, size int32, options ...fixture.PodOption) *batchv1.Job {
	template, _ := f.Template("ddp", append(options, f.NeedsDevice(), fixture.RunsOnce, f.Spec("subdomain: ddp"))...)
	return &batchv1.Job{ObjectMeta: f.Meta("ddp"), Spec: batchv1.JobSpec{
		CompletionMode: new(batchv1.IndexedCompletion), Completions: &size, Parallelism: &size, Template: template,
	}}
}

// submitJob creates a Job, and the Service of its subdomain.
func submitJob(f *fixture.Fixture, job *batchv1.Job) {
	f.Helper()
	f.Create(f.Source, &corev1.Service{
		ObjectMeta: f.Meta(job.Name), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: job.Spec.Template.Labels},
	}, job)
}

// endless keeps a Job's pod from ending, as it soon would in the lab.
var endless = fixture.Annotated(lab.RunForAnnotation, "1h")

func awaitRunning(f *fixture.Fixture, want ...int) {
	f.Helper()
	f.Eventually("the pods run", func() error {
		got := running(f)
		return fixture.Want(slices.Equal(got, want), "the targets run %v, want %v", got, want)
	})
}

// wantBoundOnlyIn checks that no other target has ever started a pod.
func wantBoundOnlyIn(f *fixture.Fixture, events []history.Event, target *lab.Cluster, count int) {
	f.Helper()
	if diff := cmp.Diff(map[string]int{target.Name: count}, everBound(events)); diff != "" {
		f.Errorf("pods that each target started (-want +got):\n%s", diff)
	}
}

func wantTried(f *fixture.Fixture, events []history.Event, target *lab.Cluster) {
	f.Helper()
	if !slices.ContainsFunc(events, func(e history.Event) bool { return e.Cluster == target.Name }) {
		f.Errorf("%s was never tried", target.Name)
	}
}

// limit gives the namespace a quota in a target.
func limit(f *fixture.Fixture, target *lab.Cluster, name corev1.ResourceName, amount string) {
	f.Helper()
	quota := &corev1.ResourceQuota{ObjectMeta: f.Meta("limit"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{name: resource.MustParse(amount)}}}
	f.Create(target, quota)
	f.Await(target, quota, "is in force", func() error { return fixture.Want(len(quota.Status.Used) > 0, "not yet") })
}

func TestDistributedTrainingRunsInOneClusterAfterItsService(t *testing.T) {
	f := fixture.Parallel(t)
	for target, gpus := range map[*lab.Cluster]int64{one: 2, two: 4} {
		f.AddNode(target, lab.GPU.With(lab.ResourceGPU, fmt.Sprint(gpus)))
		f.AwaitAllocatable(target, lab.ResourceGPU, gpus)
	}
	events := f.Record()
	f.Kubectl("apply", "-f", fixture.Example("distributed-training.yaml"))
	f.AwaitJob(&batchv1.Job{ObjectMeta: f.Meta("ddp")}, batchv1.JobComplete)
	all := events()
	wantBoundOnlyIn(f, all, two, 4)

	first := all[slices.IndexFunc(all, func(e history.Event) bool { return e.Kind == history.Copy && e.Node != "" })]
	// The API server can list as of the revision that bound the first pod.
	var services corev1.ServiceList
	f.Must(two.Client.List(f.Ctx, &services, client.InNamespace(f.Namespace), &client.ListOptions{Raw: &metav1.ListOptions{
		ResourceVersion: strconv.FormatInt(first.Revision, 10), ResourceVersionMatch: metav1.ResourceVersionMatchExact,
	}}))
	if len(services.Items) != 1 || services.Items[0].Spec.ClusterIP != corev1.ClusterIPNone {
		t.Errorf("when %s was bound, its target had the Services %v, want the headless one", first.Name, services.Items)
	}
	// The proxy sweeps these every 30 s.
	f.Eventually("the group's record is gone", func() error {
		left := f.Kubectl("get", "groupplacements", "--output", "name")
		return fixture.Want(left == "", "there is %s", left)
	})
}

func TestPlainJobIsNoGroup(t *testing.T) {
	f := fixture.Parallel(t)
	f.AddDevices(one, 2)
	f.AddDevices(two, 2)
	job := indexedJob(f, 4, endless)
	job.Spec.Template.Spec.Subdomain = ""
	f.Create(f.Source, job)
	awaitRunning(f, 2, 2, 0)
}

func TestGroupLeavesATargetThatRefusesItsService(t *testing.T) {
	f := fixture.Parallel(t)
	limit(f, one, corev1.ResourceServices, "0")
	f.AddDevices(one, 2)
	f.AddDevices(two, 2)
	events := f.Record()
	submitJob(f, indexedJob(f, 2, endless, prefers(one)))
	awaitRunning(f, 0, 2, 0)
	wantBoundOnlyIn(f, events(), two, 2)
}

func TestGroupLeavesATargetThatRefusesOneOfItsClaims(t *testing.T) {
	t.Parallel()
	const size = 3
	for name, membership := range map[string]func(*fixture.Fixture) fixture.PodOption{
		"group": func(*fixture.Fixture) fixture.PodOption { return inGroup(size) },
		"gang": func(f *fixture.Fixture) fixture.PodOption {
			f.Create(f.Source, podGroup(f, "workers", size))
			return fixture.Labelled(podgroup.Label, "workers")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := fixture.Parallel(t)
			limit(f, one, corev1.ResourcePersistentVolumeClaims, fmt.Sprint(size-1))
			for _, target := range []*lab.Cluster{one, two} {
				f.AddDevices(target, size)
				f.AddClass(target, f.Namespace, func(class *storagev1.StorageClass) {
					class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
				})
				for range size {
					f.AddVolume(target, f.Namespace)
				}
			}
			events, belongs := f.Record(), membership(f)
			var pods []*corev1.Pod
			for i := range size {
				claim := f.Claim(fmt.Sprint("data-", i), f.Namespace)
				f.Create(f.Source, claim)
				pods = append(pods, f.Submit(fmt.Sprint("workers-", i), belongs, f.NeedsDevice(), fixture.Mounts(claim.Name), prefers(one)))
			}
			awaitAllIn(f, pods, two)
			wantTried(f, events(), one)
			wantBoundOnlyIn(f, events(), two, size)
			f.Eventually("the first target keeps no claim", func() error {
				left := f.Kubectl("--context", one.Name, "get", "persistentvolumeclaims", "--output", "name")
				return fixture.Want(left == "", "it has %s", left)
			})
		})
	}
}
