package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
)

// awaitDryRun waits until target-1 would, or would not, admit such a pod.
func awaitDryRun(f *fixture.Fixture, admitted bool, options ...fixture.PodOption) {
	f.Helper()
	f.Eventually("admission has caught up", func() error {
		err := one.Client.Create(f.Ctx, f.Pod("trial", options...), client.DryRunAll)
		return fixture.Want((err == nil) == admitted, "a dry run gives: %v", err)
	})
}

func TestRefusalsInTheTargetsOwnWords(t *testing.T) {
	asTrainer := func(pod *corev1.Pod) { pod.Spec.ServiceAccountName = "trainer" }
	// Each makes target-1 refuse the pod, and returns its words and the cure.
	causes := map[string]func(f *fixture.Fixture) (words string, mend func()){
		"quota": func(f *fixture.Fixture) (string, func()) {
			quota := &corev1.ResourceQuota{ObjectMeta: f.Meta("none"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}}}
			f.Create(one, quota)
			return "exceeded quota: none", func() { f.Delete(one, quota) }
		},
		"admission": func(f *fixture.Fixture) (string, func()) {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}
			f.Edit(one, namespace, func() { namespace.Labels["pod-security.kubernetes.io/enforce"] = "restricted" })
			return `violates PodSecurity "restricted`, func() {
				f.Edit(one, namespace, func() { delete(namespace.Labels, "pod-security.kubernetes.io/enforce") })
			}
		},
		"no ServiceAccount": func(f *fixture.Fixture) (string, func()) {
			f.Delete(one, &corev1.ServiceAccount{ObjectMeta: f.Meta("trainer")})
			// Or else it would follow the pod.
			quota := &corev1.ResourceQuota{ObjectMeta: f.Meta("one"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"count/serviceaccounts": resource.MustParse("1")}}}
			f.Create(one, quota)
			f.Await(one, quota, "is in force", func() error { return fixture.Want(len(quota.Status.Used) > 0, "not yet") })
			return "ServiceAccount trainer cannot be copied", func() { f.Delete(one, quota) }
		},
		"no namespace": func(f *fixture.Fixture) (string, func()) {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}
			f.Delete(one, namespace)
			f.AwaitGone(one, namespace)
			return "namespace " + f.Namespace + " is not open to this source", func() { f.CreateNamespace(one) }
		},
	}
	for name, cause := range causes {
		t.Run(name, func(t *testing.T) {
			f := fixture.Parallel(t)
			for _, cluster := range f.Clusters() {
				f.Create(cluster, &corev1.ServiceAccount{ObjectMeta: f.Meta("trainer")})
			}
			words, mend := cause(f)
			awaitDryRun(f, false, asTrainer)

			movable := f.Submit("movable", asTrainer, preferring(one))
			f.AwaitPhase(movable, corev1.PodRunning)
			if movable.Spec.NodeName == fixture.NodeOf(one) || len(delegates(f)) != 1 {
				t.Errorf("the pod runs on %s, with %d delegates", movable.Spec.NodeName, len(delegates(f)))
			}

			pinned := f.Submit("pinned", asTrainer, fixture.OnlyIn(one))
			f.AwaitMessage(pinned, "["+one.Name+": ", words)
			mend()
			f.AwaitRunningIn(pinned, one)
		})
	}
}

func TestRetriesDoNotRewriteThePod(t *testing.T) {
	f := fixture.Parallel(t)
	offers, err := one.Client.Watch(f.Ctx, &v1alpha1.PodChaperonList{}, client.InNamespace(f.Namespace))
	f.Must(err)
	defer offers.Stop()
	pod := f.Submit("pod", f.NeedsDevice(), f.AdmittedOnlyIn())
	f.AwaitMessage(pod, "No target can take the pod", "[target-1, target-2, target-3: it has no RuntimeClass")

	for ended := 0; ended < 3; {
		if (<-offers.ResultChan()).Type == watch.Deleted {
			ended++
		}
	}
	f.AwaitMessage(pod, "No target can take the pod")
	var events corev1.EventList
	f.Must(f.Source.Client.List(f.Ctx, &events, client.InNamespace(f.Namespace)))
	// One, and a few more if the targets are slow to answer. Unchecked, each round makes nine.
	if len(events.Items) > 8 {
		t.Errorf("three rounds of offers made %d events", len(events.Items))
	}
}

func TestMalformedChaperonIsRefusedAlone(t *testing.T) {
	f := fixture.Parallel(t)
	chaperon := &v1alpha1.PodChaperon{ObjectMeta: f.Meta("malformed"), Spec: v1alpha1.PodChaperonSpec{
		WhenFull: v1alpha1.WhenFullDecline, Template: runtime.RawExtension{Raw: []byte(`{"spec": {"containers": 5}}`)},
	}}
	f.CreateForNow(one, chaperon)
	f.Await(one, chaperon, "is refused", func() error { return fixture.Contains(chaperon.Status.Message, "cannot read the pod", "containers") })
	f.AwaitRunningIn(f.Submit("pod", fixture.OnlyIn(one)), one)
}

func TestTargetThatWillNotReleaseAPodSaysSo(t *testing.T) {
	f := fixture.Parallel(t)
	f.Refuse(one, "pods", "object.spec == oldObject.spec", "pods are frozen here")
	local := f.Pod("local", fixture.NotElected)
	f.CreateForNow(one, local)
	f.Await(one, local, "is frozen", func() error {
		local.Spec.Containers[0].Image = "example.com/app:2"
		return fixture.Contains(fmt.Sprint(one.Client.Update(f.Ctx, local, client.DryRunAll)), "pods are frozen here")
	})

	f.AwaitMessage(f.Submit("pod", fixture.OnlyIn(one)), "No target can take the pod", "pods are frozen here")
}

func TestAChaperonWhoseNameIsTakenIsRefused(t *testing.T) {
	f := fixture.Parallel(t)
	theirs := f.Pod("taken")
	theirs.Annotations = nil
	f.Create(one, theirs)
	chaperon := &v1alpha1.PodChaperon{ObjectMeta: f.Meta(theirs.Name), Spec: v1alpha1.PodChaperonSpec{
		WhenFull: v1alpha1.WhenFullDecline, Template: runtime.RawExtension{Raw: []byte(`{"spec": {"containers": [{"name": "main", "image": "example.com/app:1"}]}}`)},
	}}
	f.CreateForNow(one, chaperon)
	f.Await(one, chaperon, "is refused", func() error { return fixture.Contains(chaperon.Status.Message, "already exists") })
	if f.Must(f.Reload(one, theirs)); theirs.DeletionTimestamp != nil {
		t.Error("the pod that had the name is being deleted")
	}
}
