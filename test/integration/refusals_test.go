package integration

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
			return `violates PodSecurity "restricted`, func() { f.Edit(one, namespace, func() { namespace.Labels = nil }) }
		},
		"no ServiceAccount": func(f *fixture.Fixture) (string, func()) {
			f.Delete(one, &corev1.ServiceAccount{ObjectMeta: f.Meta("trainer")})
			return `serviceaccount "trainer" not found`, func() { f.Create(one, &corev1.ServiceAccount{ObjectMeta: f.Meta("trainer")}) }
		},
		"no namespace": func(f *fixture.Fixture) (string, func()) {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}
			f.Delete(one, namespace)
			f.AwaitGone(one, namespace)
			return `namespaces "` + f.Namespace + `" not found`, func() {
				f.CreateNamespace(one)
				f.Create(one, &corev1.ServiceAccount{ObjectMeta: f.Meta("trainer")})
			}
		},
	}
	for name, cause := range causes {
		t.Run(name, func(t *testing.T) {
			f := parallel(t)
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
