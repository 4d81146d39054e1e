package following

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// runOnVolume runs a pod in target-1 on the claim data, whose class both clusters have. It returns when the claim is Bound.
func runOnVolume(f *fixture.Fixture, classOptions ...func(*storagev1.StorageClass)) (original, copied *corev1.PersistentVolumeClaim) {
	f.Helper()
	f.AddClass(f.Source, f.Namespace, classOptions...)
	f.AddClass(one, f.Namespace)
	f.AddVolume(one, f.Namespace)
	original, copied = f.Claim("data", f.Namespace), f.Claim("data", f.Namespace)
	f.Create(f.Source, original)
	f.AwaitRunningIn(f.Submit("first", fixture.Mounts("data"), fixture.OnlyIn(one)), one)
	f.AwaitBound(one, copied)
	f.AwaitBound(f.Source, original)
	return original, copied
}

func wantDataKept(f *fixture.Fixture) {
	f.Helper()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: f.Meta("data")}
	if err := f.Reload(one, claim); err != nil || claim.DeletionTimestamp != nil {
		f.Errorf("the claim in the target was deleted: %v", err)
	}
}

func TestAPodWaitsWhenItsDataIsGone(t *testing.T) {
	f := fixture.Parallel(t)
	original, copied := runOnVolume(f)
	f.Clear()
	f.Delete(one, copied)
	f.AwaitGone(one, copied)
	f.AddVolume(one, f.Namespace)
	impostor := f.Claim("data", f.Namespace)
	f.Create(one, impostor)
	pod := f.Submit("second", fixture.Mounts("data"), fixture.OnlyIn(one))
	f.AwaitMessage(pod, "the data of claim data is gone", "delete the claim and create it again")

	t.Log("Starting afresh deletes nobody else's")
	f.Delete(f.Source, original)
	f.AwaitGone(f.Source, original)
	wantDataKept(f)
	f.Delete(one, impostor)
	f.AddVolume(one, f.Namespace)
	f.Create(f.Source, f.Claim("data", f.Namespace))
	f.AwaitRunningIn(pod, one)
}

func TestNoEditErasesATie(t *testing.T) {
	f := fixture.Parallel(t)
	original, _ := runOnVolume(f)
	replaced := f.Claim("data", f.Namespace)
	// It names no version, as the volume controller goes on writing to a claim that is Bound.
	replaced.Spec = original.Spec
	f.Must(fixture.Contains(fmt.Sprint(f.Source.Client.Update(f.Ctx, replaced)), "the claim is tied to its volume in a target"))
	out, _ := f.Try("kubectl", "annotate", "pvc", "data", v1alpha1.VolumeNodeAnnotation+"-", "--namespace", f.Namespace)
	f.Must(fixture.Contains(out, "delete the claim and create it again"))
	f.Kubectl("label", "pvc", "data", "team=ml")
}

func TestARetainedVolumeOutlastsItsClaim(t *testing.T) {
	f := fixture.Parallel(t)
	original, copied := runOnVolume(f, func(class *storagev1.StorageClass) { class.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain) })
	f.Clear()
	f.Delete(f.Source, original)
	f.AwaitGone(f.Source, original)
	wantDataKept(f)
	out, _ := f.Try("kubectl-outrigger", "check")
	f.Must(fixture.Contains(out, "no claim of the source leads to the volume of claim "+f.Namespace+"/data"))

	t.Log("The next pod gets it only by choice")
	pod := f.Submit("second", fixture.Mounts("data"), fixture.OnlyIn(one))
	f.AwaitMessage(pod, "claim data is missing in the source")
	again := f.Claim("data", f.Namespace)
	again.Annotations = map[string]string{v1alpha1.VolumeNodeAnnotation: fixture.NodeOf(one)}
	f.Create(f.Source, again)
	f.AwaitRunningIn(pod, one)
	f.AwaitBound(f.Source, again)
	f.Must(fixture.Contains(again.Annotations["outrigger.dev/volume-tie"], string(copied.UID)))
}

func TestAClaimThatIsMerelyMissingKeepsItsCopy(t *testing.T) {
	f := fixture.Alone(t)
	original, _ := runOnVolume(f)
	f.Clear()
	restart := f.Kill(f.Source, lab.Proxy)
	f.Edit(f.Source, original, func() { original.Finalizers = nil })
	f.Delete(f.Source, original)
	f.AwaitGone(f.Source, original)
	restart()
	f.AwaitFleet()
	f.AwaitMessage(f.Submit("second", fixture.Mounts("data"), fixture.OnlyIn(one)), "claim data is missing in the source")
	wantDataKept(f)
}

func TestASilentTargetDoesNotHoldADeletedClaim(t *testing.T) {
	f := fixture.Alone(t)
	f.Reinstall(lab.Values{"source": lab.Values{"extraArgs": []string{"--silence-timeout=1s"}}})
	original, _ := runOnVolume(f)
	f.Clear()
	f.Cut(one)
	f.Delete(f.Source, original)
	f.AwaitGone(f.Source, original)
	f.AwaitEvent(original, "CopyKept", "could not be deleted, and stays")
}

func TestACopyGrowsWithItsClaim(t *testing.T) {
	f := fixture.Parallel(t)
	original, copied := runOnVolume(f, fixture.Expandable)
	larger := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("2Gi")}
	f.Edit(f.Source, original, func() { original.Spec.Resources.Requests = larger })
	f.AwaitEvent(original, "VolumeResizeFailed", "target-1: ", "must support resize")

	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}
	f.Edit(one, class, func() { fixture.Expandable(class) })
	f.Await(one, copied, "is to grow", func() error { return fixture.Contains(copied.Spec.Resources.Requests.Storage().String(), "2Gi") })
	// The lab has no resizer.
	f.Must(one.Client.Status().Patch(f.Ctx, copied, client.RawPatch(types.MergePatchType, []byte(`{"status": {"capacity": {"storage": "2Gi"}}}`))))
	f.Await(f.Source, original, "has grown", func() error {
		failed := slices.ContainsFunc(original.Status.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool {
			return c.Type == corev1.PersistentVolumeClaimControllerResizeError
		})
		return fixture.Want(original.Status.Capacity.Storage().Equal(*larger.Storage()) && !failed, "its status is %+v", original.Status)
	})
}

func TestALocalPodGetsNoSecondVolume(t *testing.T) {
	f := fixture.Parallel(t)
	f.AddVolume(f.Source, f.Namespace+"-local")
	runOnVolume(f)
	local := f.Submit("local", fixture.NotElected, fixture.Mounts("data"))
	f.AwaitEvent(local, "VolumeInTarget", "The data of claim data is in another cluster, behind "+fixture.NodeOf(one))
	f.AwaitMessage(local, "node affinity")
	f.Must(fixture.Contains(f.Run("kubectl-outrigger", "explain", "--namespace", f.Namespace, local.Name), "claim data is in another cluster"))

	t.Log("Nor the one that a claim had before it followed")
	both := f.Claim("both", f.Namespace+"-local")
	both.Annotations = map[string]string{v1alpha1.VolumeAnnotation: v1alpha1.VolumeFollow}
	f.Create(f.Source, both)
	f.AwaitBound(f.Source, both)
	f.AddVolume(one, f.Namespace+"-local")
	f.AwaitRunningIn(f.Submit("follows", fixture.Mounts("both"), fixture.OnlyIn(one)), one)
	f.Eventually("such a pod is refused", func() error {
		err := f.Source.Client.Create(f.Ctx, f.Pod("refused", fixture.NotElected, fixture.Mounts("both")), client.DryRunAll)
		return fixture.Contains(fmt.Sprint(err), "the data of claim both is in another cluster, behind "+fixture.NodeOf(one))
	})
}

func TestAClassThatTheTargetHasIsKept(t *testing.T) {
	f := fixture.Alone(t)
	provide(f, one)
	if _, copied := runOnVolume(f, fixture.DefaultClass); *copied.Spec.StorageClassName != f.Namespace {
		t.Errorf("the copy has the class %s", *copied.Spec.StorageClassName)
	}
}

func TestAnEphemeralVolumeIsOnlyInTheTarget(t *testing.T) {
	f := fixture.Parallel(t)
	f.AddVolume(f.Source, f.Namespace)
	f.AddVolume(one, f.Namespace)
	scratch := f.Spec(`volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: ` + f.Namespace + `, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]`)
	delegate := f.AwaitRunningIn(f.Submit("pod", fixture.OnlyIn(one), scratch), one)
	f.AwaitBound(one, f.Claim(delegate.Name+"-scratch", ""))
	unused := f.Claim("pod-scratch", "")
	f.Await(f.Source, unused, "exists", func() error { return nil })

	t.Log("The source's one volume is left for a local pod")
	f.AwaitPhase(f.Submit("local", fixture.NotElected, scratch), corev1.PodRunning)
}

func TestANewClaimGoesWhereItsClassIs(t *testing.T) {
	f := fixture.Parallel(t)
	f.AddClass(two, f.Namespace)
	f.AddVolume(two, f.Namespace)
	f.AddDevices(one, 8)
	summary := &v1alpha1.ClusterSummary{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterSummaryName}}
	f.Await(two, summary, "shows the class", func() error { return fixture.Contains(fmt.Sprint(summary.Status.StorageClasses), f.Namespace) })
	// The source has that summary once it has this later one.
	f.Delete(two, f.AddDevices(two, 1))
	f.AwaitAllocatable(two, f.Device, 0)

	f.Create(f.Source, f.Claim("data", f.Namespace))
	pod := f.Submit("pod", fixture.Mounts("data"), f.NeedsDevice())
	f.AwaitMessage(pod, "Waiting for "+two.Name)
	f.AddNode(two, f.DeviceShape(1))
	f.AwaitRunningIn(pod, two)
}
