package integration

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/fieldpath"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func deployment(f *fixture.Fixture, name string, replicas int32, options ...fixture.PodOption) *appsv1.Deployment {
	template, selector := f.Template(name, options...)
	return &appsv1.Deployment{ObjectMeta: f.Meta(name), Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: template}}
}

func statefulSet(f *fixture.Fixture, name string, replicas int32, options ...fixture.PodOption) *appsv1.StatefulSet {
	template, selector := f.Template(name, options...)
	return &appsv1.StatefulSet{ObjectMeta: f.Meta(name), Spec: appsv1.StatefulSetSpec{Replicas: &replicas, ServiceName: name, Selector: selector, Template: template}}
}

func job(f *fixture.Fixture, name string, options ...fixture.PodOption) *batchv1.Job {
	template, _ := f.Template(name, append(options, fixture.RunsOnce)...)
	return &batchv1.Job{ObjectMeta: f.Meta(name), Spec: batchv1.JobSpec{Template: template}}
}

// delegates returns the namespace's pods in all targets.
func delegates(f *fixture.Fixture) []corev1.Pod {
	var pods []corev1.Pod
	for _, target := range f.Targets {
		pods = append(pods, f.Pods(target, client.HasLabels{v1alpha1.SourceIDLabel})...)
	}
	return pods
}

func TestDeploymentRollsAndScales(t *testing.T) {
	f := fixture.Parallel(t)
	web := deployment(f, "web", 4)
	f.Create(f.Source, web)
	f.AwaitRollout(web)

	const image = "example.com/app:2"
	f.Edit(f.Source, web, func() { web.Spec.Template.Spec.Containers[0].Image, web.Spec.Replicas = image, new(int32(2)) })
	f.AwaitRollout(web)
	f.Eventually("only the new delegates are left", func() error {
		pods := delegates(f)
		errs := []error{fixture.Want(len(pods) == 2, "there are %d", len(pods))}
		for _, pod := range pods {
			errs = append(errs, fixture.Want(pod.Spec.Containers[0].Image == image && pod.Labels["app"] == "web", "%s is %+v", pod.Name, pod))
		}
		return errors.Join(errs...)
	})
}

func TestStatefulSetKeepsItsIdentities(t *testing.T) {
	f := fixture.Parallel(t)
	db := statefulSet(f, "db", 2, fixture.OnlyIn(one))
	f.Create(f.Source, db)
	f.Await(f.Source, db, "is ready", func() error { return fixture.Want(db.Status.ReadyReplicas == 2, "it has %+v", db.Status) })

	for _, pod := range f.Pods(f.Source) {
		delegate := f.Delegate(&pod, one)
		if delegate.Spec.Hostname != pod.Name || delegate.Spec.Subdomain != "db" || delegate.Labels[appsv1.StatefulSetPodNameLabel] != pod.Name {
			t.Errorf("the delegate of %s has hostname %q, subdomain %q and labels %v", pod.Name, delegate.Spec.Hostname, delegate.Spec.Subdomain, delegate.Labels)
		}
	}
}

func TestIndexedJobCompletes(t *testing.T) {
	f := fixture.Parallel(t)
	shards := job(f, "shards")
	shards.Spec.CompletionMode, shards.Spec.Completions, shards.Spec.Parallelism = new(batchv1.IndexedCompletion), new(int32(4)), new(int32(2))
	f.Create(f.Source, shards)
	f.AwaitJob(shards, batchv1.JobComplete)

	// Finished delegates stay, for their logs.
	pods := delegates(f)
	if shards.Status.CompletedIndexes != "0-3" || len(pods) != 4 {
		t.Errorf("indexes %q were completed by %d delegates", shards.Status.CompletedIndexes, len(pods))
	}
	for _, pod := range pods {
		if want := "shards-" + pod.Annotations[batchv1.JobCompletionIndexAnnotation]; pod.Spec.Hostname != want {
			t.Errorf("delegate %s has hostname %q, want %q", pod.Name, pod.Spec.Hostname, want)
		}
	}
}

func TestJobRetriesAndFails(t *testing.T) {
	f := fixture.Parallel(t)
	broken := job(f, "broken", fixture.Annotated(lab.ExitCodeAnnotation, "1"))
	broken.Spec.BackoffLimit = new(int32(1))
	f.Create(f.Source, broken)
	f.AwaitJob(broken, batchv1.JobFailed)
	if broken.Status.Failed != 2 {
		t.Errorf("the Job counts %d failures, want 2", broken.Status.Failed)
	}
}

func TestContainersSeeTheProxyPodsName(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("worker", fixture.OnlyIn(one), fixture.Labelled("team", "vision"), func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}}
	})
	delegate := f.AwaitRunningIn(pod, one)

	// This is the function with which a kubelet fills in the variable.
	seen, err := fieldpath.ExtractFieldPathAsString(delegate, delegate.Spec.Containers[0].Env[0].ValueFrom.FieldRef.FieldPath)
	f.Must(err)
	if seen != "worker" || delegate.Spec.Hostname != "worker" || delegate.Labels["team"] != "vision" {
		t.Errorf("the container sees pod name %q, hostname %q and labels %v", seen, delegate.Spec.Hostname, delegate.Labels)
	}
	if pod.Status.PodIP == "" || pod.Status.PodIP != delegate.Status.PodIP || !fixture.Ready(pod) {
		t.Errorf("the proxy pod has status %+v", pod.Status)
	}
}

func TestReadinessGateIsOpenedInTheSource(t *testing.T) {
	f := fixture.Parallel(t)
	pod := f.Submit("gated", func(pod *corev1.Pod) {
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/in-balancer"}}
	})
	f.AwaitPhase(pod, corev1.PodRunning)
	if fixture.Ready(pod) {
		t.Fatal("the pod is Ready before its gate is")
	}
	open := `{"status":{"conditions":[{"type":"example.com/in-balancer","status":"True"}]}}`
	f.Must(f.Source.Client.Status().Patch(f.Ctx, pod, client.RawPatch(types.StrategicMergePatchType, []byte(open))))
	f.Await(f.Source, pod, "is Ready", func() error { return fixture.Want(fixture.Ready(pod), "it has %+v", pod.Status.Conditions) })
}
