package following

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func configMap(f *fixture.Fixture, name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: f.Meta(name), Data: map[string]string{"key": value}}
}

func secret(f *fixture.Fixture, name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: f.Meta(name), StringData: map[string]string{"key": "1"}}
}

func uses(f *fixture.Fixture, configMap string) fixture.PodOption {
	return f.Spec("volumes: [{name: config, configMap: {name: " + configMap + "}}]")
}

func awaitValue(f *fixture.Fixture, name, want string) *corev1.ConfigMap {
	f.Helper()
	copied := &corev1.ConfigMap{ObjectMeta: f.Meta(name)}
	f.Await(one, copied, "is current", func() error { return fixture.Want(copied.Data["key"] == want, "it has %v", copied.Data) })
	return copied
}

func TestEveryKindOfReferenceFollows(t *testing.T) {
	f := fixture.Parallel(t)
	offers, err := one.Client.Watch(f.Ctx, &v1alpha1.PodChaperonList{}, client.InNamespace(f.Namespace))
	f.Must(err)
	defer offers.Stop()
	want := []string{"serviceaccount/trainer"}
	for _, name := range []string{"env", "env-from", "init", "volume", "projected"} {
		f.Create(f.Source, configMap(f, name, "1"), secret(f, name))
		want = append(want, "configmap/"+name, "secret/"+name)
	}
	f.Create(f.Source, secret(f, "pull"), secret(f, "csi"), secret(f, "unused"), configMap(f, "debug", "1"),
		&corev1.ServiceAccount{ObjectMeta: f.Meta("trainer"), ImagePullSecrets: []corev1.LocalObjectReference{{Name: "pull"}}})
	want = append(want, "secret/pull", "secret/csi")
	pod := f.Submit("pod", fixture.OnlyIn(one), f.Spec(`
serviceAccountName: trainer
initContainers: [{name: init, image: init, envFrom: [{configMapRef: {name: init}}, {secretRef: {name: init}}]}]
containers:
- name: main
  image: main
  env:
  - {name: A, valueFrom: {configMapKeyRef: {name: env, key: key}}}
  - {name: B, valueFrom: {secretKeyRef: {name: env, key: key}}}
  envFrom: [{configMapRef: {name: env-from}}, {secretRef: {name: env-from}}, {secretRef: {name: later, optional: true}}]
volumes:
- {name: a, configMap: {name: volume}}
- {name: b, secret: {secretName: volume}}
- {name: c, projected: {sources: [{configMap: {name: projected}}, {secret: {name: projected}}, {configMap: {name: kube-root-ca.crt}}]}}
- {name: d, csi: {driver: example.com, nodePublishSecretRef: {name: csi}}}
`))
	f.AwaitRunningIn(pod, one)
	awaitCopies(f, one, want...)
	awaitCopies(f, two)

	t.Log("They were there first")
	// All of a lab's clusters share one etcd, so versions are in the order of the writes.
	if order, _ := resourceversion.CompareResourceVersion(awaitValue(f, "env", "1").ResourceVersion, (<-offers.ResultChan()).Object.(client.Object).GetResourceVersion()); order >= 0 {
		t.Error("the pod was offered before its ConfigMap was made")
	}

	t.Log("One that is optional, or an ephemeral container's, comes later")
	f.Create(f.Source, secret(f, "later"))
	pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{
		Name: "debug", Image: "debug", EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "debug"}}}},
	}}}
	pod.ResourceVersion = ""
	f.Must(f.Source.Client.SubResource("ephemeralcontainers").Update(f.Ctx, pod))
	awaitCopies(f, one, append(want, "secret/later", "configmap/debug")...)

	f.Clear()
	awaitCopies(f, one)
}

func TestACopyStaysCurrentUntilItsLastUserGoes(t *testing.T) {
	f := fixture.Alone(t)
	original := configMap(f, "settings", "1")
	original.Annotations = map[string]string{"team": "ml"}
	f.Create(f.Source, original)
	first, second := f.Submit("first", fixture.OnlyIn(one), uses(f, "settings")), f.Submit("second", fixture.OnlyIn(one), uses(f, "settings"))
	f.AwaitRunningIn(first, one)
	f.AwaitRunningIn(second, one)

	copied := awaitValue(f, "settings", "1")
	f.Edit(one, copied, func() { copied.Annotations["theirs"], copied.Data["key"] = "kept", "tampered" })
	awaitValue(f, "settings", "1")
	f.Edit(f.Source, original, func() { original.Data["key"], original.Annotations = "2", nil })
	if got := awaitValue(f, "settings", "2").Annotations; fmt.Sprint(got) != "map[theirs:kept]" {
		t.Errorf("the copy has the annotations %v", got)
	}
	f.Delete(one, copied)
	f.AwaitGone(one, copied)
	copied = awaitValue(f, "settings", "2")

	t.Log("Also across a restart")
	f.Delete(f.Source, first)
	f.AwaitGone(f.Source, first)
	restart := f.Kill(f.Source, lab.Proxy)
	f.Edit(f.Source, original, func() { original.Data["key"] = "3" })
	restart()
	if awaitValue(f, "settings", "3").UID != copied.UID {
		t.Error("the copy was replaced")
	}
	restart = f.Kill(f.Source, lab.Proxy)
	f.Delete(f.Source, second, client.GracePeriodSeconds(0))
	restart()
	awaitCopies(f, one)
}

func TestCopiesMoveWithThePodAndLeaveWithTheTarget(t *testing.T) {
	f := fixture.Alone(t)
	f.Create(f.Source, configMap(f, "settings", "1"))
	pod := f.Submit("pod", f.NeedsDevice(), uses(f, "settings"))
	f.AwaitCandidate(pod)
	awaitCopies(f, one, "configmap/settings")
	f.AddDevices(two, 1)
	f.AwaitRunningIn(pod, two)
	awaitCopies(f, one)

	target := f.ClusterTarget(two)
	f.Cleanup(func() { f.Must(f.Join(f.Ctx, two)) })
	f.Delete(f.Source, target)
	f.AwaitGone(f.Source, target)
	if left := copiesIn(f, two); len(left) > 0 {
		t.Errorf("the target was left with %v", left)
	}
}

func TestTheTargetsOwnObjectIsUsedOnlyByChoiceAndLeftAlone(t *testing.T) {
	f := fixture.Parallel(t)
	ours, theirs := configMap(f, "settings", "ours"), configMap(f, "settings", "theirs")
	f.Create(one, theirs, &corev1.ServiceAccount{ObjectMeta: f.Meta("trainer")})
	f.Create(f.Source, ours, secret(f, "witness"), &corev1.ServiceAccount{ObjectMeta: f.Meta("trainer")})
	f.AwaitRunningIn(f.Submit("movable", uses(f, "settings")), two)
	pod := f.Submit("pod", fixture.OnlyIn(one), uses(f, "settings"), f.Spec("{serviceAccountName: trainer, imagePullSecrets: [{name: witness}]}"))
	f.AwaitMessage(pod, "target-1: it has its own ConfigMap settings, which differs", v1alpha1.PerClusterAnnotation)

	f.Edit(f.Source, ours, func() { metav1.SetMetaDataAnnotation(&ours.ObjectMeta, v1alpha1.PerClusterAnnotation, "true") })
	f.AwaitRunningIn(pod, one)
	f.Must(fixture.Contains(f.Run("kubectl-outrigger", "explain", pod.Name, "--namespace", f.Namespace), "It uses target-1's own", "ConfigMap settings", "ServiceAccount trainer"))
	f.Clear()
	awaitCopies(f, one)
	if awaitValue(f, "settings", "theirs").ResourceVersion != theirs.ResourceVersion {
		t.Error("the target's object was changed")
	}

	t.Log("The target would not allow it either")
	source := f.AsSource(one)
	theirs.Labels = map[string]string{v1alpha1.SourceIDLabel: "adopted"}
	for _, err := range []error{source.Update(f.Ctx, theirs), source.Delete(f.Ctx, theirs), source.Create(f.Ctx, configMap(f, "unlabelled", ""))} {
		f.Must(fixture.Contains(fmt.Sprint(err), "a source may write only the copies"))
	}
}

func TestACandidateLeavesWhenItsObjectComesToDiffer(t *testing.T) {
	f := fixture.Parallel(t)
	ours := configMap(f, "settings", "same")
	f.Create(f.Source, ours)
	f.Create(one, configMap(f, "settings", "same"))
	pod := f.Submit("pod", fixture.OnlyIn(one), f.NeedsDevice(), uses(f, "settings"))
	_, candidate := f.AwaitCandidate(pod)
	f.Edit(f.Source, ours, func() { ours.Data["key"] = "changed" })
	f.AwaitGone(one, candidate)
	f.AwaitMessage(pod, "it has its own ConfigMap settings, which differs")
}

func TestAnObjectCanBeKeptAtHome(t *testing.T) {
	f := fixture.Parallel(t)
	private := secret(f, "private")
	private.Annotations = map[string]string{v1alpha1.FollowAnnotation: "false"}
	f.Create(f.Source, private)
	f.AwaitMessage(f.Submit("pod", f.Spec("imagePullSecrets: [{name: private}]")), "No target can take the pod", "Secret private stays in the source")
	awaitCopies(f, one)
	awaitCopies(f, two)
}

func TestAPodThatComesBeforeItsObjectDoesNotGetTheTargets(t *testing.T) {
	f := fixture.Parallel(t)
	f.Create(one, configMap(f, "late", "theirs"), configMap(f, "only-there", "theirs"))
	f.Create(f.Source, secret(f, "witness"))
	early := f.Submit("early", fixture.OnlyIn(one), uses(f, "late"), f.Spec("imagePullSecrets: [{name: witness}]"))
	awaitCopies(f, one, "secret/witness")
	f.Create(f.Source, configMap(f, "late", "ours"))
	f.AwaitMessage(early, "it has its own ConfigMap late, which differs")
	f.AwaitRunningIn(f.Submit("other", fixture.OnlyIn(one), uses(f, "only-there")), one)
}

func TestACopyThatAnotherSourceLeftIsAdopted(t *testing.T) {
	f := fixture.Parallel(t)
	original, left := configMap(f, "settings", "1"), configMap(f, "settings", "1")
	copies.SetMetadata(left, original, copies.Marks{Labels: labels.Set{v1alpha1.SourceIDLabel: "rebuilt", v1alpha1.SourceNodeLabel: fixture.NodeOf(one)}}, nil)
	f.Create(one, left)
	f.Create(f.Source, original)
	f.AwaitRunningIn(f.Submit("pod", fixture.OnlyIn(one), uses(f, "settings")), one)
	f.Edit(f.Source, original, func() { original.Data["key"] = "2" })
	awaitValue(f, "settings", "2")
}
