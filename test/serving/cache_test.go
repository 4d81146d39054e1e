package serving

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// cache returns a claim that is not created yet, for which each target has a volume.
func cache(f *fixture.Fixture) *corev1.PersistentVolumeClaim {
	f.Helper()
	f.AddClass(f.Source, f.Namespace, fixture.Expandable)
	for _, target := range f.Targets {
		f.AddClass(target, f.Namespace, fixture.Expandable, func(class *storagev1.StorageClass) {
			class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
		})
		f.AddVolume(target, f.Namespace)
	}
	return f.Claim("cache", f.Namespace)
}

func awaitClaims(f *fixture.Fixture, target *lab.Cluster, sizes string) {
	f.Helper()
	awaitOutput(f, target, sizes, "get", "persistentvolumeclaims", "--output", "jsonpath={..spec.resources.requests.storage}")
}

func TestEachTargetGetsACacheOfItsOwn(t *testing.T) {
	f := fixture.Parallel(t)
	claim := cache(f)
	claim.Annotations = map[string]string{v1alpha1.VolumeAnnotation: v1alpha1.VolumePerCluster}
	f.Create(f.Source, claim)
	first := runWeb(f, "first", one, fixture.Mounts("cache"))
	awaitOutput(f, one, "", "get", "persistentvolumeclaims", "--output", `jsonpath={..annotations.outrigger\.dev/unused}`)
	awaitClaims(f, two, "")

	t.Log("One that was made for a pod which never ran there goes again")
	waiting := f.Submit("waiting", fixture.OnlyIn(two), fixture.Mounts("cache"), f.NeedsDevice())
	f.AwaitCandidate(waiting)
	f.Delete(f.Source, waiting)
	awaitClaims(f, two, "")

	t.Log("One that was used stays for the next replica")
	f.Delete(f.Source, first)
	f.AwaitGone(f.Source, first)
	runWeb(f, "second", two, fixture.Mounts("cache"))
	f.AddVolume(f.Source, f.Namespace) // Only a claim that is bound can be made larger.
	f.AwaitBound(f.Source, claim)
	f.Edit(f.Source, claim, func() { claim.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("2Gi") })
	awaitClaims(f, one, "2Gi")
	awaitClaims(f, two, "2Gi")

	f.Clear()
	f.Delete(f.Source, claim)
	f.AwaitGone(f.Source, claim)
	awaitClaims(f, one, "")
	awaitClaims(f, two, "")
}

func TestCacheThatWasFilledWhileOutriggerWasDownStays(t *testing.T) {
	f := fixture.Alone(t)
	claim := cache(f)
	claim.Annotations = map[string]string{v1alpha1.VolumeAnnotation: v1alpha1.VolumePerCluster}
	f.Create(f.Source, claim)
	pod := f.Submit("filler", fixture.OnlyIn(one), fixture.Mounts("cache"), f.NeedsDevice())
	_, candidate := f.AwaitCandidate(pod)
	restart := f.Kill(f.Source, lab.Proxy)
	f.AddNode(one, f.DeviceShape(1))
	f.Await(one, candidate, "is Ready", func() error { return fixture.Want(fixture.Ready(candidate), "not yet") })
	f.Delete(f.Source, pod)
	restart()
	f.AwaitGone(f.Source, pod)
	awaitOutput(f, one, "cache:", "get", "persistentvolumeclaims", "--output", `jsonpath={..metadata.name}:{..annotations.outrigger\.dev/unused}{..deletionTimestamp}`)
}

func TestExplainNamesTheRemedyForAClaimThatTiesReplicas(t *testing.T) {
	f := fixture.Parallel(t)
	claim := cache(f)
	f.Create(f.Source, claim)
	f.AddDevices(one, 1)
	web := deploy(f, 1, fixture.Mounts("cache"))
	f.AwaitRollout(web)
	f.AddDevices(two, 1)
	f.Kubectl("scale", "deployment", "web", "--replicas", "2")
	f.Eventually("explain names the remedy", func() error {
		return fixture.Contains(f.Run("kubectl-outrigger", "explain", "--namespace", f.Namespace, "deployment/web"), "Claim cache ties every replica", "outrigger.dev/volume=PerCluster")
	})
	f.Kubectl("annotate", "pvc", "cache", "--overwrite", "outrigger.dev/volume=PerCluster")
	awaitDelegates(f, 1, 1)

	f.Clear()
	f.Delete(f.Source, claim)
	f.AwaitGone(f.Source, claim)
	awaitClaims(f, one, "")
	awaitClaims(f, two, "")
}
