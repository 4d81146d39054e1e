package following

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/tie"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
)

// waitOnNewClaim has pods wait for a device in target-1, on a claim that each of two targets has a volume for.
func waitOnNewClaim(f *fixture.Fixture, claim *corev1.PersistentVolumeClaim, names ...string) (pods []*corev1.Pod, copied *corev1.PersistentVolumeClaim) {
	f.Helper()
	f.AddVolume(one, f.Namespace)
	f.AddVolume(two, f.Namespace)
	f.Create(f.Source, claim)
	for _, name := range names {
		pod := f.Submit(name, fixture.Mounts(claim.Name), f.NeedsDevice())
		f.AwaitMessage(pod, "Waiting for "+one.Name)
		pods = append(pods, pod)
	}
	copied = f.Claim(claim.Name, "")
	f.AwaitBound(one, copied)
	return pods, copied
}

func TestAPodTakesItsUnusedClaimToAnotherTarget(t *testing.T) {
	f := fixture.Parallel(t)
	claim := f.Claim("data", f.Namespace)
	pods, unused := waitOnNewClaim(f, claim, "first")
	f.AddDevices(two, 1)
	f.AwaitRunningIn(pods[0], two)
	f.AwaitGone(one, unused)
	f.AwaitBound(f.Source, claim)

	t.Log("Once it is used, it stays")
	f.Clear()
	f.AddDevices(one, 8)
	f.AwaitMessage(f.Submit("second", fixture.Mounts("data"), fixture.OnlyIn(one)), "the volume of claim data is behind "+fixture.NodeOf(two))
	used := f.Claim("data", "")
	f.Must(f.Reload(two, used))
	if used.DeletionTimestamp != nil || metav1.HasAnnotation(used.ObjectMeta, tie.Unused) {
		t.Errorf("the copy is %+v", used.ObjectMeta)
	}
}

func TestPodsThatShareAnUnusedClaimMoveTogether(t *testing.T) {
	f := fixture.Alone(t)
	f.EditTarget(one, func(target *v1alpha1.ClusterTarget) {
		target.Spec.ScaleUp.Timeout = &metav1.Duration{Duration: 10 * time.Second}
	})
	pods, unused := waitOnNewClaim(f, f.Claim("data", f.Namespace), "first", "second")
	f.AddDevices(two, 2)
	for _, pod := range pods {
		f.AwaitRunningIn(pod, two)
	}
	f.AwaitGone(one, unused)
}

func TestAnUnusedCopyGoesWithItsLastPod(t *testing.T) {
	f := fixture.Parallel(t)
	claim := f.Claim("data", f.Namespace)
	_, unused := waitOnNewClaim(f, claim, "first")
	f.Clear()
	f.AwaitGone(one, unused)
	f.Await(f.Source, claim, "is untied", func() error {
		return fixture.Want(tie.Node(claim) == "" && !slices.Contains(claim.Finalizers, tie.Finalizer), "it is %+v", claim.ObjectMeta)
	})
	f.AwaitEvent(f.Submit("local", fixture.NotElected, fixture.Mounts("data")), "VolumeInTarget", "It holds no data")
	f.AwaitRunningIn(f.Submit("second", fixture.Mounts("data"), fixture.OnlyIn(two)), two)
}

func TestATieThatWasSetByHandStays(t *testing.T) {
	f := fixture.Parallel(t)
	claim := f.Claim("data", f.Namespace)
	claim.Annotations = map[string]string{v1alpha1.VolumeNodeAnnotation: fixture.NodeOf(one)}
	waitOnNewClaim(f, claim, "first")
	f.Clear()
	f.AwaitMessage(f.Submit("second", fixture.Mounts("data"), fixture.OnlyIn(two)), "the volume of claim data is behind "+fixture.NodeOf(one))
	wantDataKept(f)
}
