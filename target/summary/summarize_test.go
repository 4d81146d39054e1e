package summary

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestSums(t *testing.T) {
	got := firstSummary([]*corev1.Node{
		node("a", "cpu=4 pods=10 hugepages-1Gi=0", ""),
		node("overfull", "cpu=4 pods=10", ""),
		node("cordoned", "cpu=4 pods=10", "", func(n *corev1.Node) { n.Spec.Unschedulable = true }),
		node("virtual", "cpu=100", "type=virtual-kubelet"),
	},
		pod("a", "cpu=500m", delegate),
		pod("a", "cpu=1", delegate, finished),
		pod("overfull", "cpu=5", func(p *corev1.Pod) { p.Spec.Priority = new(int32(-5)) }),
		pod("cordoned", "cpu=1", delegate),
		pod("virtual", "cpu=1", delegate),
		pod("", "cpu=1", delegate),
	)
	expect(t, "nodes", 2, got.Nodes)
	expect(t, "capacity", resources("cpu=12 pods=30"), got.Capacity)
	expect(t, "allocatable", resources("cpu=8 pods=20"), got.Allocatable)
	expect(t, "free", resources("cpu=3500m pods=18"), got.Free)
	expect(t, "sources", []v1alpha1.SourceUsage{{ClusterID: "hub", NodeName: "outrigger-a", Requested: resources("cpu=1500m pods=2")}}, got.Sources)
	expect(t, "pools", []v1alpha1.NodePool{{
		NodeShape: v1alpha1.NodeShape{Allocatable: resources("cpu=4 pods=10")}, Nodes: 2, LowestPriority: new(int32(-5)),
		Room: []v1alpha1.NodeRoom{{Nodes: 1, Free: resources("cpu=3500m pods=9")}, {Nodes: 1, Free: resources("cpu=0 pods=9")}},
	}}, got.Pools)
	expect(t, "Ready", metav1.ConditionTrue, got.Conditions[0].Status)
}

func TestNodesThatTakeNoPods(t *testing.T) {
	for name, edit := range map[string]func(*corev1.Node){
		"not Ready":          func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown },
		"never reported":     func(n *corev1.Node) { n.Status.Conditions = nil },
		"being deleted":      func(n *corev1.Node) { n.DeletionTimestamp = &metav1.Time{} },
		"unreachable":        tainted(corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute),
		"Cluster Autoscaler": tainted("ToBeDeletedByClusterAutoscaler", corev1.TaintEffectNoSchedule),
		"Karpenter":          tainted("karpenter.sh/disrupted", corev1.TaintEffectNoSchedule),
	} {
		got := firstSummary([]*corev1.Node{TrimNode(node("a", "cpu=4", "os=linux", edit))})
		expect(t, name, v1alpha1.ClusterSummaryStatus{
			Cloud: "unknown", ReplacesInjections: true, Protects: true, KeepsResourceNames: true, CountsDevices: true, Capacity: resources("cpu=4"), OmittedLabels: []string{corev1.LabelHostname}, Conditions: got.Conditions,
		}, got)
		expect(t, name, "False NoNodes", string(got.Conditions[0].Status)+" "+got.Conditions[0].Reason)
	}
}

func TestLabels(t *testing.T) {
	got := firstSummary([]*corev1.Node{
		node("a", "cpu=4", "os=linux zone=1 gpu=h100 csi/node=a"),
		node("b", "cpu=4", "os=linux zone=2"),
	})
	expect(t, "labels", pairs("os=linux gpu=h100"), got.Labels)
	expect(t, "omitted", []string{"csi/node", corev1.LabelHostname}, got.OmittedLabels)
	expect(t, "of one node", pairs("os=linux"), firstSummary([]*corev1.Node{node("a", "cpu=4", "os=linux")}).Labels)
	expect(t, "with no nodes", got.Labels, Summarize(Options{}, got, NewInventory(nil), &Load{}, nil, epoch).Labels)
}

func TestGrouping(t *testing.T) {
	const size = "cpu=4 memory=16380Mi ephemeral-storage=100Gi"
	for name, tc := range map[string]struct {
		other *corev1.Node
		want  []int32
	}{
		"a little more memory": {node("b", "cpu=4 memory=16390Mi ephemeral-storage=99Gi", ""), []int32{2}},
		"a passing taint":      {node("b", size, "", tainted("DeletionCandidateOfClusterAutoscaler", corev1.TaintEffectPreferNoSchedule)), []int32{2}},
		"a lasting taint":      {node("b", size, "", tainted("gpu", corev1.TaintEffectNoSchedule)), []int32{1, 1}},
		"a label":              {node("b", size, "spot=true"), []int32{1, 1}},
		"a GPU":                {node("b", size+" nvidia.com/gpu=1", ""), []int32{1, 1}},
		"more memory":          {node("b", "cpu=4 memory=17Gi ephemeral-storage=100Gi", ""), []int32{1, 1}},
		"more storage":         {node("b", "cpu=4 memory=16380Mi ephemeral-storage=200Gi", ""), []int32{1, 1}},
	} {
		expect(t, name, tc.want, poolSizes(firstSummary([]*corev1.Node{node("a", size, ""), tc.other})))
	}
}

func TestRoomEndsInAnAverage(t *testing.T) {
	var nodes []*corev1.Node
	var pods []*corev1.Pod
	for i := range 10 {
		name := fmt.Sprint("n", i)
		nodes = append(nodes, node(name, "cpu=10 nvidia.com/gpu=1", ""))
		pods = append(pods, pod(name, fmt.Sprint("cpu=", i)))
	}
	pods = append(pods, pod("n0", "nvidia.com/gpu=1"))

	room := firstSummary(nodes, pods...).Pools[0].Room
	expect(t, "entries", maxRoom, len(room))
	expect(t, "first", v1alpha1.NodeRoom{Nodes: 1, Free: resources("cpu=9 nvidia.com/gpu=1")}, room[0])
	expect(t, "last", v1alpha1.NodeRoom{Nodes: 3, Free: resources("cpu=4333m nvidia.com/gpu=0")}, room[maxRoom-1])
}

func TestEmptyPoolsAreRemembered(t *testing.T) {
	cpu := node("a", "cpu=4", "")
	status := firstSummary([]*corev1.Node{cpu, node("b", "memory=64Gi nvidia.com/gpu=8", "gpu=h100")})
	emptied := epoch.Add(time.Hour)
	at := func(now time.Time, nodes ...*corev1.Node) v1alpha1.ClusterSummaryStatus {
		return Summarize(Options{}, status, NewInventory(nodes), &Load{}, nil, now)
	}
	status = at(emptied, cpu)
	want := v1alpha1.NodePool{
		NodeShape:  v1alpha1.NodeShape{Labels: pairs("gpu=h100"), Allocatable: resources("memory=64Gi nvidia.com/gpu=8")},
		EmptySince: &metav1.Time{Time: emptied},
	}
	expect(t, "the empty pool", want, status.Pools[1])
	expect(t, "wake-up", rememberFor, untilForgotten(status.Pools, emptied))
	expect(t, "on the last day", status, at(emptied.Add(rememberFor-time.Second), cpu))
	expect(t, "after it", []int32{1}, poolSizes(at(emptied.Add(rememberFor), cpu)))
	expect(t, "with a node again", []int32{1, 1}, poolSizes(at(emptied, cpu, node("c", "memory=65500Mi nvidia.com/gpu=8", "gpu=h100"))))
}

func TestAPodCountsAsItDoesForTheScheduler(t *testing.T) {
	for want, edit := range map[string]func(*corev1.Pod){
		"cpu=1": func(*corev1.Pod) {},
		"cpu=2": func(p *corev1.Pod) { p.Spec.Overhead = resources("cpu=1") },
		"cpu=3": func(p *corev1.Pod) { p.Spec.InitContainers = []corev1.Container{container("init", "cpu=3")} },
		"cpu=4": func(p *corev1.Pod) { p.Spec.Resources = &corev1.ResourceRequirements{Requests: resources("cpu=4")} },
		"cpu=5": func(p *corev1.Pod) { // Being resized down.
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", AllocatedResources: resources("cpu=5")}}
		},
	} {
		expect(t, want, false, podChanged(pod("a", want), pod("a", "cpu=1", edit)))
	}
}

func TestOnlyChangesThatCountWakeThePublisher(t *testing.T) {
	running := func(p *corev1.Pod) { p.Status.Phase = corev1.PodRunning }
	expect(t, "started", false, podChanged(pod("a", "cpu=1"), pod("a", "cpu=1", running)))
	expect(t, "unbound", false, podChanged(pod("", "cpu=1"), pod("", "cpu=2")))
	expect(t, "bound", true, podChanged(pod("", "cpu=1"), pod("a", "cpu=1")))
	expect(t, "resized", true, podChanged(pod("a", "cpu=1"), pod("a", "cpu=2")))
	expect(t, "finished", true, podChanged(pod("a", "cpu=1"), pod("a", "cpu=1", finished)))

	heartbeat := func(n *corev1.Node) { n.ResourceVersion, n.Status.Conditions[0].LastHeartbeatTime = "2", metav1.Now() }
	expect(t, "heartbeat", false, nodeChanged(node("a", "cpu=1", ""), node("a", "cpu=1", "", heartbeat)))
	expect(t, "labelled", true, nodeChanged(node("a", "cpu=1", ""), node("a", "cpu=1", "spot=true")))
}
