package serving

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

func TestExample(t *testing.T) {
	f := fixture.Alone(t)
	for target, site := range map[*lab.Cluster]struct {
		name string
		gpus int64
	}{one: {"onprem", 3}, two: {"cloud", 4}} {
		f.AddNode(target, lab.GPU.With(lab.ResourceGPU, fmt.Sprint(site.gpus)))
		f.AwaitAllocatable(target, lab.ResourceGPU, site.gpus)
		f.EditTarget(target, func(object *v1alpha1.ClusterTarget) { object.Labels = map[string]string{"site": site.name} })
		f.AddClass(target, "nfs")
		f.Apply(target, `{apiVersion: v1, kind: PersistentVolume, metadata: {name: nfs}, spec: {
  storageClassName: nfs, capacity: {storage: 50Gi}, accessModes: [ReadWriteMany], csi: {driver: example.com, volumeHandle: nfs}}}`)
	}
	f.Kubectl("apply", "-f", fixture.Example("serving.yaml"))
	deployment := &appsv1.Deployment{ObjectMeta: f.Meta("vllm")}
	f.Must(f.Reload(f.Source, deployment))
	f.AwaitRollout(deployment)
	awaitDelegates(f, 3, 1)
	awaitShares(f, "vllm", 3, 1)
	awaitAllowed(f, f.Source, "1")

	f.Must(evict(f, one, &delegatesIn(f, one)[0]))
	f.Kubectl("delete", "-f", fixture.Example("serving.yaml"))
	for _, target := range f.Targets {
		awaitOutput(f, target, "", "get", "services,persistentvolumeclaims,poddisruptionbudgets,secrets", "--output", "name")
	}
}
