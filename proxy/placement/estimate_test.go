package placement

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

const gpu = "nvidia.com/gpu"

func gpus(n int64) corev1.ResourceList {
	return corev1.ResourceList{gpu: *resource.NewQuantity(n, resource.DecimalSI), corev1.ResourcePods: resource.MustParse("100")}
}

// demand is for two GPUs, and whatever else the YAML says.
func demand(spec ...string) *Demand {
	pod := &corev1.Pod{}
	text := strings.Join(append(spec, "containers: [{resources: {requests: {nvidia.com/gpu: 2}}}]"), "\n")
	if err := yaml.UnmarshalStrict([]byte(text), &pod.Spec); err != nil {
		panic(err)
	}
	return DemandOf(pod, &corev1.PodTemplateSpec{Spec: pod.Spec}, nil)
}

type trait func(*Target)

func target(name string, traits ...trait) Target {
	t := Target{Node: name, Name: name, Summary: &v1alpha1.ClusterSummaryStatus{}, Timeout: timeout}
	for _, apply := range traits {
		apply(&t)
	}
	return t
}

// pool adds a pool of nodes with eight GPUs, of which so many are free on each.
func pool(free ...int64) trait {
	return func(t *Target) {
		p := v1alpha1.NodePool{NodeShape: v1alpha1.NodeShape{Labels: map[string]string{"model": "h100"}, Allocatable: gpus(8)}, Nodes: int32(len(free))}
		for _, n := range free {
			p.Room, p.LowestPriority = append(p.Room, v1alpha1.NodeRoom{Nodes: 1, Free: gpus(n)}), new(int32(0))
		}
		for _, room := range p.Room {
			t.Summary.Free = quota.Add(t.Summary.Free, room.Free)
		}
		t.Summary.Pools, t.Summary.Nodes = append(t.Summary.Pools, p), t.Summary.Nodes+p.Nodes
	}
}

func declares(size int64) trait {
	return func(t *Target) {
		shape := v1alpha1.NodeShape{Labels: map[string]string{corev1.LabelArchStable: "arm64"}, Allocatable: gpus(size)}
		delete(shape.Allocatable, corev1.ResourcePods)
		t.ScaleUp.Pools = []v1alpha1.DeclaredPool{{NodeShape: shape}}
	}
}

func fixed(t *Target) { t.ScaleUp.Enabled = new(false) }
func down(t *Target)  { t.Unavailable = "it is down" }

func TestEstimate(t *testing.T) {
	const (
		noNodes = "it has no nodes"
		noMatch = "no node matches the pod's selector, affinity and tolerations"
		noGPUs  = "no room (Insufficient nvidia.com/gpu)"
	)
	type outcome struct {
		slots, spare int64
		prospect     prospect
		shortfall    string
	}
	tainted := func(effect corev1.TaintEffect) trait {
		return func(t *Target) { t.Summary.Pools[0].Taints = []corev1.Taint{{Key: "gpu", Effect: effect}} }
	}
	omitsRack := func(t *Target) { t.Summary.OmittedLabels = []string{"rack"} }
	onePodSent := func(t *Target) { t.Unreported = Resources{gpu: 2, corev1.ResourcePods: 1} }

	for _, tc := range []struct {
		name, spec string
		target     Target
		want       outcome
	}{
		{"room is counted node by node", "", target("a", pool(5, 3)), outcome{3, 3, byFullPool, ""}},
		{"scraps on several nodes are no room", "", target("a", pool(1, 1)), outcome{0, 0, byFullPool, noGPUs}},
		{"pods on their way take room", "", target("a", pool(2), onePodSent), outcome{1, 0, byFullPool, "its room is taken by pods on their way there"}},
		{"a selector rules a pool out", "nodeSelector: {model: t4}", target("a", pool(8)), outcome{0, 0, byUnknownPool, noMatch}},
		{"but not by a label that the summary omits", "nodeSelector: {rack: r1}", target("a", pool(2), omitsRack), outcome{1, 1, byFullPool, ""}},
		{"one term of an affinity is enough", `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
  {matchExpressions: [{key: model, operator: DoesNotExist}]}, {matchExpressions: [{key: model, operator: In, values: [h100]}]}]}}}`, target("a", pool(2)), outcome{1, 1, byFullPool, ""}},
		{"a taint rules a pool out", "", target("a", pool(2), tainted("NoSchedule")), outcome{0, 0, byUnknownPool, noMatch}},
		{"unless it is tolerated", "tolerations: [{key: gpu, operator: Exists}]", target("a", pool(2), tainted("NoSchedule")), outcome{1, 1, byFullPool, ""}},
		{"or a preference", "", target("a", pool(2), tainted("PreferNoSchedule")), outcome{1, 1, byFullPool, ""}},
		{"overhead counts", "overhead: {nvidia.com/gpu: 1}", target("a", pool(2)), outcome{0, 0, byFullPool, noGPUs}},
		{"a higher priority may preempt", "priority: 1", target("a", pool(0)), outcome{0, 0, byPreemption, noGPUs}},
		{"unless it never does", "priority: 1\npreemptionPolicy: Never", target("a", pool(0)), outcome{0, 0, byFullPool, noGPUs}},
		{"an empty cluster may have any pool", "", target("a"), outcome{0, 0, byUnknownPool, noNodes}},
		{"a remembered pool can grow", "", target("a", pool()), outcome{0, 0, byEmptyPool, noNodes}},
		{"so can a declared one", "", target("a", declares(8)), outcome{0, 0, byEmptyPool, noNodes}},
		{"which has the labels that every node has", "nodeSelector: {kubernetes.io/os: linux}", target("a", declares(8)), outcome{0, 0, byEmptyPool, noNodes}},
		{"with the values that it declares", "nodeSelector: {kubernetes.io/arch: amd64}", target("a", declares(8)), outcome{0, 0, byUndeclaredPool, noNodes}},
		{"a declared pool may be too small", "", target("a", declares(1)), outcome{0, 0, byUndeclaredPool, noNodes}},
	} {
		e := estimateOf(demand(tc.spec), &tc.target)
		if got := (outcome{e.slots, e.spare, e.prospect, e.shortfall.String()}); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", tc.name, got, tc.want)
		}
	}
}

func TestAGroupsRoomIsCountedOnce(t *testing.T) {
	small := demand()
	large := demand("overhead: {nvidia.com/gpu: 2}")
	group := GroupDemand("group", []*Demand{small, small, large})
	for want, free := range map[string][]int64{"room for 1 of 3 pods": {4}, "room for 2 of 3 pods": {4, 2}, "": {2, 4, 2}} {
		if got := estimateOf(group, new(target("a", pool(free...)))); got.shortfall.String() != want || (got.spare > 0) != (want == "") {
			t.Errorf("with %v free: got %+v, want %q", free, got, want)
		}
	}
}

func TestKinds(t *testing.T) {
	for spec, same := range map[string]bool{
		"serviceAccountName: other": true, "priority: 5": true, "volumes: [{name: a, emptyDir: {}}]": true,
		"nodeSelector: {model: t4}": false, "volumes: [{name: a, persistentVolumeClaim: {claimName: a}}]": false,
		"affinity: {podAffinity: {}}": false, "schedulerName: other": false, "initContainers: [{ports: [{hostPort: 80}]}]": false,
	} {
		if got := demand(spec).Kind == demand().Kind; got != same {
			t.Errorf("%s: of the same kind is %t", spec, got)
		}
	}
}
