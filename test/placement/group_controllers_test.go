package placement

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"outrigger.dev/outrigger/test/fixture"
)

// own stands in for a controller's object, named workers.
func own(f *fixture.Fixture, kind schema.GroupVersionKind, spec map[string]any) {
	f.Helper()
	f.ServeKind(f.Source, kind)
	owner := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	owner.SetGroupVersionKind(kind)
	owner.SetNamespace(f.Namespace)
	owner.SetName("workers")
	f.Create(f.Source, owner)
}

// replicas is a role in a Kubeflow job, whose pods need a device each.
func replicas(f *fixture.Fixture, count int) map[string]any {
	template, _ := f.Template("workers", f.NeedsDevice())
	return map[string]any{"replicas": count, "template": template}
}

// kubeflow labels a pod as an operator of Kubeflow does.
func kubeflow(operator, role string) fixture.PodOption {
	return func(pod *corev1.Pod) {
		pod.Labels = labels.Merge(pod.Labels, labels.Set{
			"training.kubeflow.org/operator-name": operator, "training.kubeflow.org/job-name": "workers", "training.kubeflow.org/replica-type": role,
		})
	}
}

// The leader prefers the first target, which has room for it and not for all.
func TestGroupOfEachControllerWaitsForItsMembersAndGoesWhereAllFit(t *testing.T) {
	const size = 3
	t.Parallel()
	for name, start := range map[string]func(*fixture.Fixture) (leader, worker fixture.PodOption){
		"Group": func(*fixture.Fixture) (_, _ fixture.PodOption) { return inGroup(size), inGroup(size) },
		"PyTorchJob": func(f *fixture.Fixture) (_, _ fixture.PodOption) {
			own(f, schema.GroupVersionKind{Group: "kubeflow.org", Version: "v1", Kind: "PyTorchJob"},
				map[string]any{"pytorchReplicaSpecs": map[string]any{"Master": replicas(f, 1), "Worker": replicas(f, size-1)}})
			// The operator gives each pod a Service of its name.
			for i := range size {
				name := fmt.Sprint("workers-", i)
				f.CreateForNow(f.Source, &corev1.Service{ObjectMeta: f.Meta(name), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: labels.Set{"name": name}}})
			}
			return kubeflow("pytorchjob-controller", "master"), kubeflow("pytorchjob-controller", "worker")
		},
		"MPIJob": func(f *fixture.Fixture) (_, _ fixture.PodOption) {
			own(f, schema.GroupVersionKind{Group: "kubeflow.org", Version: "v2beta1", Kind: "MPIJob"},
				map[string]any{"mpiReplicaSpecs": map[string]any{"Launcher": replicas(f, 1), "Worker": replicas(f, size-1)}})
			return kubeflow("mpi-operator", "launcher"), kubeflow("mpi-operator", "worker")
		},
		"Volcano PodGroup": func(f *fixture.Fixture) (_, _ fixture.PodOption) {
			own(f, schema.GroupVersionKind{Group: "scheduling.volcano.sh", Version: "v1beta1", Kind: "PodGroup"}, map[string]any{"minMember": size})
			// No target has that scheduler.
			member := f.Spec("schedulerName: volcano")
			return allOf(member, fixture.Annotated("scheduling.k8s.io/group-name", "workers")), allOf(member, fixture.Annotated("scheduling.volcano.sh/group-name", "workers"))
		},
		"Kueue pod group": func(*fixture.Fixture) (_, _ fixture.PodOption) {
			member := allOf(fixture.Labelled("kueue.x-k8s.io/pod-group-name", "workers"), fixture.Annotated("kueue.x-k8s.io/pod-group-total-count", fmt.Sprint(size)))
			return member, member
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := fixture.Parallel(t)
			f.AddDevices(one, size-1)
			f.AddDevices(two, size+1)
			leader, worker := start(f)
			submit := func(index int, role fixture.PodOption) *corev1.Pod {
				name := fmt.Sprint("workers-", index)
				return f.Submit(name, role, fixture.Labelled("name", name), f.NeedsDevice(), prefers(one))
			}
			events, pods := f.Record(), []*corev1.Pod{submit(0, leader)}
			f.AwaitMessage(pods[0], name+" workers: Waiting for more pods: it has 1, and needs 3")
			f.Must(f.NothingInTargets())
			awaitAllIn(f, append(pods, submit(1, worker), submit(2, worker)), two)

			t.Log("A later member joins them")
			f.AwaitRunningIn(submit(3, worker), two)
			wantBoundOnlyIn(f, events(), two, size+1)
		})
	}
}

func allOf(options ...fixture.PodOption) fixture.PodOption {
	return func(pod *corev1.Pod) {
		for _, option := range options {
			option(pod)
		}
	}
}

// A StatefulSet creates each pod when the one before it is ready, so the first cannot wait for the others.
func TestLeaderThatStartsAloneGoesWhereAllWillFit(t *testing.T) {
	f := fixture.Parallel(t)
	f.AddDevices(one, 2)
	f.AddDevices(two, 3)
	events := f.Record()
	template, selector := f.Template("workers", inGroup(3), f.NeedsDevice(), prefers(one))
	f.Create(f.Source, &appsv1.StatefulSet{ObjectMeta: f.Meta("workers"), Spec: appsv1.StatefulSetSpec{Replicas: new(int32(3)), Selector: selector, Template: template}})
	awaitRunning(f, 0, 3, 0)
	wantBoundOnlyIn(f, events(), two, 3)
}
