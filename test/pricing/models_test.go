package pricing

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

func wants(models string) fixture.PodOption {
	return fixture.Annotated(v1alpha1.AcceleratorsAnnotation, models)
}

func awaitModel(f *fixture.Fixture, target *lab.Cluster, model string) {
	f.Helper()
	f.Eventually(target.Name+" has "+model, func() error {
		return fixture.Contains(fmt.Sprint(f.ClusterTarget(target).Status.Accelerators), "{"+model+" ")
	})
}

func TestModelsHaveOneNameInEveryCluster(t *testing.T) {
	f := fixture.Alone(t)
	f.AddNode(one, shape(f, "t4", 4, "nvidia.com/gpu.product", "Tesla-T4"))
	a100 := f.AddNode(one, shape(f, "a100", 1, "nvidia.com/gpu.product", "NVIDIA-A100-SXM4-80GB"))
	h100 := f.AddNode(two, shape(f, "h100", 1, "cloud.google.com/gke-accelerator", "nvidia-h100-80gb"))
	f.AwaitAllocatable(one, f.Device, 5)
	awaitModel(f, one, "A100-80GB")
	awaitModel(f, two, "H100")

	runsOn(f, "best", two, h100, wants("h100, a100-80gb"))
	runsOn(f, "second", one, a100, wants("h100, a100-80gb"))
	f.AwaitMessage(f.Submit("typo", f.NeedsDevice(), wants("H1000")), `unknown model "H1000"`, "A100-80GB", "H100", "T4")
	f.AwaitMessage(f.Submit("absent", f.NeedsDevice(), wants("B200")), "it has no B200")
}

func TestModelOfAPoolAtZero(t *testing.T) {
	f := fixture.Alone(t)
	const label = "karpenter.k8s.aws/instance-gpu-name"
	f.Autoscale(lab.Pool{Shape: shape(f, "l40s", 1, label, "l40s"), Max: 1}, two)
	declare(f, two, fmt.Sprintf(`{scaleUp: {pools: [{name: l40s, labels: {%s: l40s}, allocatable: {%s: 1}}]}}`, label, f.Device))
	if delegate := f.AwaitRunningIn(f.Submit("pod", f.NeedsDevice(), wants("L40S")), two); delegate.Spec.NodeSelector[label] != "l40s" {
		t.Errorf("it selects %v", delegate.Spec.NodeSelector)
	}
}

func TestResourceHasAnotherNameInATarget(t *testing.T) {
	f := fixture.Alone(t)
	theirs := f.Device + "-shared"
	nodes := lab.CPU.With(theirs, "2")
	nodes.Pool, nodes.Taints = "shared", []corev1.Taint{{Key: string(theirs), Effect: corev1.TaintEffectNoSchedule}}
	node := f.AddNode(two, nodes)
	declare(f, two, fmt.Sprintf(`{podPatch: {resourceNames: [{from: %s, to: %s}]}}`, f.Device, theirs))
	f.AwaitAllocatable(two, f.Device, 2)
	usePolicy(f, fmt.Sprintf(`strategy: Required, tiers: [{name: all, maxResources: {%s: 1}}]`, f.Device))
	options := []fixture.PodOption{fixture.Labelled("app", "web"), f.Spec(fmt.Sprintf(`tolerations: [{key: %s, operator: Exists}]`, f.Device))}
	pod := runsOn(f, "first", two, node, options...)
	if limits := f.Delegate(pod, two).Spec.Containers[0].Resources.Limits; len(limits) != 1 || limits.Name(theirs, "").Value() != 1 {
		t.Errorf("its delegate asks for %v", limits)
	}
	f.AwaitMessage(f.Submit("second", append(options, f.NeedsDevice())...), "would exceed its maxResources")
}

func TestPodWithAClaimTemplateGoesStraightToAFreeDevice(t *testing.T) {
	f := fixture.Alone(t)
	driver := f.Namespace + ".example.com"
	for target, devices := range map[*lab.Cluster][]resourcev1.Device{one: {{Name: "a"}}, two: {{Name: "a"}, {Name: "b"}}} {
		node := f.AddNode(target, lab.CPU)
		f.CreateForNow(target, &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: driver}, Spec: resourcev1.DeviceClassSpec{
			Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", driver)}}},
		}})
		f.CreateForNow(target, &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Spec: resourcev1.ResourceSliceSpec{
			Driver: driver, NodeName: &node.Name, Pool: resourcev1.ResourcePool{Name: node.Name, ResourceSliceCount: 1}, Devices: devices,
		}})
	}
	class := corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + driver)
	f.Apply(f.Source, fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpu},
  spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: %s}}]}}}}`, driver))
	claims := f.Spec(`resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]`)
	f.AwaitAllocatable(one, class, 1)
	f.AwaitAllocatable(two, class, 2)
	f.AwaitRunningIn(f.Submit("first", claims, fixture.OnlyIn(one)), one)
	f.AwaitAllocatable(one, class, 0)

	// Without the count, its preference would send it to the target that is full.
	events := f.Record()
	pod := f.Pod("second", claims, fixture.Annotated(v1alpha1.TargetConstraintsAnnotation, fmt.Sprintf(
		`affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: {matchExpressions: [{key: %s, operator: In, values: [%s]}]}}]}}`, v1alpha1.TargetLabel, one.Name)))
	f.Create(f.Source, pod)
	f.AwaitRunningIn(pod, two)
	for _, event := range events() {
		if event.Cluster == one.Name && event.Name != f.Delegate(&corev1.Pod{ObjectMeta: f.Meta("first")}, one).Name {
			t.Fatalf("it was offered to %s first: %v", one.Name, event)
		}
	}
}
