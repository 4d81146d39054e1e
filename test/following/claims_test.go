package following

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// provide gives a cluster one volume, in its default class.
func provide(f *fixture.Fixture, cluster *lab.Cluster) {
	f.Helper()
	f.AddClass(cluster, cluster.Name+"-"+f.Namespace, fixture.DefaultClass)
	f.AddVolume(cluster, cluster.Name+"-"+f.Namespace)
}

func claim(f *fixture.Fixture, cluster *lab.Cluster, more string) (*corev1.PersistentVolumeClaim, fixture.PodOption) {
	f.Helper()
	f.Apply(cluster, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}`+more+`}}`)
	return &corev1.PersistentVolumeClaim{ObjectMeta: f.Meta("data")}, f.Spec("volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]")
}

func TestAPodReturnsToItsVolume(t *testing.T) {
	f := fixture.Alone(t)
	provide(f, one)
	provide(f, two)
	// The source has a default class of its own, and no volume.
	f.AddClass(f.Source, f.Namespace, fixture.DefaultClass)
	original, mounts := claim(f, f.Source, ", storageClassName: "+f.Namespace)

	t.Log("Pods that come at once go to one target")
	var pods []*corev1.Pod
	for i := range 4 {
		pods = append(pods, f.Submit(fmt.Sprint("pod-", i), mounts))
	}
	f.AwaitPhase(pods[0], corev1.PodRunning)
	home, other := one, two
	if pods[0].Spec.NodeName == fixture.NodeOf(two) {
		home, other = two, one
	}
	for _, pod := range pods {
		f.AwaitRunningIn(pod, home)
	}
	awaitCopies(f, other)

	f.Clear()
	pinned := f.Submit("elsewhere", mounts, fixture.OnlyIn(other))
	f.AwaitMessage(pinned, "No target can take the pod")
	f.AwaitRunningIn(f.Submit("again", mounts), home)

	t.Log("The copy goes with the claim, once no pod uses that")
	f.Delete(f.Source, original)
	awaitCopies(f, home, "persistentvolumeclaim/data")
	f.Clear()
	f.AwaitGone(f.Source, original)
	awaitCopies(f, home)
	f.AwaitGone(f.Source, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "outrigger-stand-in-" + string(original.UID)}})
}

func TestDataInTheSourceKeepsAPodFromAnEmptyVolume(t *testing.T) {
	f := fixture.Alone(t)
	provide(f, f.Source)
	provide(f, two)
	original, mounts := claim(f, f.Source, ", storageClassName: source-"+f.Namespace)
	f.Await(f.Source, original, "is bound", func() error { return fixture.Want(original.Spec.VolumeName != "", "not yet") })
	pod := f.Submit("pod", mounts)
	f.AwaitMessage(pod, "claim data has a volume in the source, whose data cannot follow", "outrigger.dev/volume=Follow")

	theirs, _ := claim(f, two, ", storageClassName: target-2-"+f.Namespace)
	f.Await(two, theirs, "is bound", func() error { return fixture.Want(theirs.Status.Phase == corev1.ClaimBound, "not yet") })
	f.Edit(f.Source, original, func() { original.Annotations[v1alpha1.VolumeAnnotation] = v1alpha1.VolumeShared })
	f.AwaitRunningIn(pod, two)
	awaitCopies(f, one)
}

func TestAClaimThatComesAfterItsPodFollows(t *testing.T) {
	f := fixture.Alone(t)
	provide(f, one)
	pod := f.Submit("pod", f.Spec("volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"), fixture.OnlyIn(one))
	f.AwaitMessage(pod, "claim data exists neither there nor in the source")
	claim(f, f.Source, "")
	f.AwaitRunningIn(pod, one)
}

func TestAnotherClaimOfTheNameIsUsedOnlyByChoice(t *testing.T) {
	f := fixture.Alone(t)
	provide(f, one)
	claim(f, one, "")
	original, mounts := claim(f, f.Source, "")
	pod := f.Submit("pod", mounts, fixture.OnlyIn(one))
	f.AwaitMessage(pod, "it has another claim named data")
	f.Edit(f.Source, original, func() {
		metav1.SetMetaDataAnnotation(&original.ObjectMeta, v1alpha1.VolumeNodeAnnotation, fixture.NodeOf(one))
	})
	f.AwaitRunningIn(pod, one)

	t.Log("It stays the target's")
	f.Clear()
	f.Delete(f.Source, original)
	f.AwaitGone(f.Source, original)
	wantDataKept(f)
}

func TestDevicesThroughDRA(t *testing.T) {
	f := fixture.Alone(t)
	for _, cluster := range f.Clusters() {
		f.CreateForNow(cluster, &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu.example.com"}})
	}
	addGPU := func(target *lab.Cluster) {
		node := f.AddNode(target, lab.CPU)
		f.CreateForNow(target, &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Spec: resourcev1.ResourceSliceSpec{
			Driver: "gpu.example.com", NodeName: &node.Name, Pool: resourcev1.ResourcePool{Name: node.Name, ResourceSliceCount: 1}, Devices: []resourcev1.Device{{Name: "gpu-0"}},
		}})
	}
	f.Apply(f.Source, `{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpu}, spec: {spec: {devices: {requests: [
  {name: gpu, exactly: {deviceClassName: gpu.example.com}}]}}}}`)
	needsGPU := f.Spec("{resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}], containers: [{name: main, image: main, resources: {claims: [{name: gpu}]}}]}")

	t.Log("With none anywhere, one target is asked to grow")
	first := f.Submit("first", needsGPU)
	asked, _ := f.AwaitCandidate(first)
	f.AwaitMessage(first, "to add a node", "cannot allocate all claims")
	addGPU(asked)
	f.AwaitRunningIn(first, asked)

	t.Log("One that appears elsewhere is found")
	second := f.Submit("second", needsGPU)
	waitsIn, _ := f.AwaitCandidate(second)
	other := map[*lab.Cluster]*lab.Cluster{one: two, two: one}[waitsIn]
	addGPU(other)
	f.AwaitRunningIn(second, other)
}
