package skew

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"outrigger.dev/outrigger/test/fixture"
)

func TestFieldThat130DoesNotKnowIsDeclinedThere(t *testing.T) {
	f := fixture.New(t, shared)
	podLevelResources := func(pod *corev1.Pod) {
		pod.Spec.Resources = &corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}}
	}

	declined := f.Submit("declined", podLevelResources, fixture.OnlyIn(v130))
	f.AwaitMessage(declined, v130.Name, "spec.resources")
	t.Log(fixture.Message(declined))
	if copies := f.Copies(declined, v130); len(copies) > 0 {
		t.Errorf("1.30 has %d pods for it", len(copies))
	}

	delegate := f.AwaitRunningIn(f.Submit("placed", podLevelResources, fixture.OnlyIn(v130, v134)), v134)
	if resources := delegate.Spec.Resources; resources == nil || resources.Limits.Cpu().Value() != 1 {
		t.Errorf("the delegate has the resources %v", resources)
	}
}

// 1.30 warns of such a name, and a warning must not be taken for a refusal.
func TestPodWithADotInItsNameRunsOn130(t *testing.T) {
	f := fixture.New(t, shared)
	f.AwaitRunningIn(f.Submit("train.v1", fixture.OnlyIn(v130)), v130)
}

func TestConfigMapFollowsTo130(t *testing.T) {
	f := fixture.New(t, shared)
	original := &corev1.ConfigMap{ObjectMeta: f.Meta("settings"), Data: map[string]string{"COLOUR": "red"}}
	f.Create(f.Source, original)
	pod := f.Submit("reader", fixture.OnlyIn(v130), func(pod *corev1.Pod) {
		reference := corev1.LocalObjectReference{Name: original.Name}
		pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: reference}}}
	})
	f.AwaitRunningIn(pod, v130)

	followed := &corev1.ConfigMap{ObjectMeta: f.Meta(original.Name)}
	f.Must(f.Reload(v130, followed))
	f.Must(fixture.Contains(followed.Data["COLOUR"], "red"))

	f.Edit(f.Source, original, func() { original.Data["COLOUR"] = "blue" })
	f.Await(v130, followed, "has changed", func() error { return fixture.Contains(followed.Data["COLOUR"], "blue") })

	f.Delete(f.Source, pod)
	f.AwaitGone(v130, followed)
}
