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
	"outrigger.dev/outrigger/test/lab"
)

// waitOnNewClaim has pods wait for a device, on a claim that both targets have a volume for. It returns
// the target that they wait in, and the other.
func waitOnNewClaim(f *fixture.Fixture, claim *corev1.PersistentVolumeClaim, names ...string) (pods []*corev1.Pod, home, other *lab.Cluster) {
	f.Helper()
	f.AddVolume(one, f.Namespace)
	f.AddVolume(two, f.Namespace)
	f.Create(f.Source, claim)
	for _, name := range names {
		pods = append(pods, f.Submit(name, fixture.Mounts(claim.Name), f.NeedsDevice()))
		home, _ = f.AwaitCandidate(pods[len(pods)-1])
	}
	if f.AwaitBound(home, f.Claim(claim.Name, "")); home == one {
		return pods, one, two
	}
	return pods, two, one
}

func TestAPodTakesItsUnusedClaimToAnotherTarget(t *testing.T) {
	f := fixture.Parallel(t)
	claim := f.Claim("data", f.Namespace)
	pods, home, other := waitOnNewClaim(f, claim, "first")
	f.AddDevices(other, 1)
	f.AwaitRunningIn(pods[0], other)
	f.AwaitGone(home, f.Claim("data", ""))
	f.AwaitBound(f.Source, claim)

	t.Log("Once it is used, it stays")
	f.Clear()
	f.AddDevices(home, 8)
	f.AwaitMessage(f.Submit("second", fixture.Mounts("data"), fixture.OnlyIn(home)), "the volume of claim data is behind "+fixture.NodeOf(other))
	used := f.Claim("data", "")
	f.Must(f.Reload(other, used))
	if used.DeletionTimestamp != nil || metav1.HasAnnotation(used.ObjectMeta, tie.Unused) {
		t.Errorf("the copy is %+v", used.ObjectMeta)
	}
}

func TestPodsThatShareAnUnusedClaimMoveTogether(t *testing.T) {
	f := fixture.Alone(t)
	for _, target := range f.Targets {
		f.EditTarget(target, func(target *v1alpha1.ClusterTarget) {
			target.Spec.ScaleUp.Timeout = &metav1.Duration{Duration: 10 * time.Second}
		})
	}
	pods, home, other := waitOnNewClaim(f, f.Claim("data", f.Namespace), "first", "second")
	f.AddDevices(other, 2)
	for _, pod := range pods {
		f.AwaitRunningIn(pod, other)
	}
	f.AwaitGone(home, f.Claim("data", ""))
}

func TestAnUnusedCopyGoesWithItsLastPod(t *testing.T) {
	f := fixture.Parallel(t)
	claim := f.Claim("data", f.Namespace)
	_, home, other := waitOnNewClaim(f, claim, "first")
	f.Clear()
	f.AwaitGone(home, f.Claim("data", ""))
	f.Await(f.Source, claim, "is untied", func() error {
		return fixture.Want(tie.Node(claim) == "" && !slices.Contains(claim.Finalizers, tie.Finalizer), "it is %+v", claim.ObjectMeta)
	})
	f.AwaitEvent(f.Submit("local", fixture.NotElected, fixture.Mounts("data")), "VolumeInTarget", "It holds no data")
	f.Edit(f.Source, claim, func() {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.VolumeNodeAnnotation, fixture.NodeOf(other))
	})
	f.AwaitRunningIn(f.Submit("second", fixture.Mounts("data")), other)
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
