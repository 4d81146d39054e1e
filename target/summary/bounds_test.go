package summary

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"slices"
	"strings"
	"testing"
	"testing/quick"
	"time"

	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/internal/sizes"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// diverseCluster has many machine types, zones, racks and taints, long labels,
// and a label key for every node.
func diverseCluster(r *rand.Rand, size, labelsPerNode int) (nodes []*corev1.Node, pods []*corev1.Pod) {
	for i := range size {
		name, kind := fmt.Sprint("node-", i), r.Intn(40)
		var labels strings.Builder
		fmt.Fprintf(&labels, "os=linux kind=k%d zone=z%d rack=r%d serial=s%d example.com/only-on-%s=true", kind, r.Intn(6), r.Intn(300), i, name)
		for f := range labelsPerNode {
			fmt.Fprintf(&labels, " feature.node.kubernetes.io/cpu-cpuid.flag-number-%d=%d", f, kind%(f%3+1))
		}
		n := node(name, fmt.Sprintf("cpu=%d memory=%dMi pods=110 nvidia.com/gpu=%d", 4+kind, (kind+1)*8192+r.Intn(50), kind%3), labels.String())
		if r.Intn(10) == 0 {
			tainted("dedicated", corev1.TaintEffectNoSchedule)(n)
		}
		nodes = append(nodes, n)
		for range r.Intn(4) {
			p := pod(name, fmt.Sprintf("cpu=%dm memory=%dMi", r.Intn(2000), r.Intn(4000)), delegate)
			p.Labels[v1alpha1.SourceNodeLabel] = fmt.Sprint("outrigger-", r.Intn(400))
			pods = append(pods, p)
		}
	}
	return nodes, pods
}

func TestLargeClusterHasASmallSummary(t *testing.T) {
	nodes, pods := diverseCluster(rand.New(rand.NewSource(1)), 5000, 60)
	got := firstSummary(nodes, pods...)

	if size := sizes.Of(got); size >= 256_000 {
		t.Errorf("the summary is %d bytes", size)
	}
	if len(got.Pools) == 0 || len(got.Pools) > maxPools || len(got.Sources) > maxSources {
		t.Errorf("the summary has %d pools and %d sources", len(got.Pools), len(got.Sources))
	}
	expect(t, "a label of every node", "linux", got.Labels["os"])
	for _, key := range []string{corev1.LabelHostname, "serial", "rack"} {
		expect(t, key+" is omitted", true, slices.Contains(got.OmittedLabels, key))
	}
}

func TestTheMostVariedKeyGoesFirst(t *testing.T) {
	var nodes []*corev1.Node
	for i := range maxPools + 1 {
		nodes = append(nodes, node(fmt.Sprint("n", i), "cpu=4", fmt.Sprintf("rack=r%d zone=z%d", i, i%2)))
	}
	below := firstSummary(nodes[:maxPools])
	expect(t, "at the bound", []string{corev1.LabelHostname}, below.OmittedLabels)

	above := Summarize(Options{}, below, NewInventory(nodes), &Load{}, nil, epoch)
	expect(t, "over it", []string{corev1.LabelHostname, "rack"}, above.OmittedLabels)
	expect(t, "its pools", []int32{33, 32}, poolSizes(above))
	expect(t, "pools back at the bound", below.Pools, Summarize(Options{}, above, NewInventory(nodes[:maxPools]), &Load{}, nil, epoch).Pools)
}

func TestTooManyShapes(t *testing.T) {
	previous := firstSummary([]*corev1.Node{node("gone", "cpu=999", "")})
	nodes := []*corev1.Node{node("gpu", "cpu=4 nvidia.com/gpu=1", "os=linux")}
	for i := range 200 {
		nodes = append(nodes, node(fmt.Sprint("n", i), fmt.Sprint("cpu=", 1+i/2), "os=linux"))
	}
	got := Summarize(Options{}, previous, NewInventory(nodes), &Load{}, nil, epoch)

	expect(t, "pools", maxPools, len(got.Pools))
	expect(t, "no label is given up in vain", []string{corev1.LabelHostname}, got.OmittedLabels)
	expect(t, "live pools win", false, slices.Contains(poolSizes(got), 0))
	expect(t, "the lone GPU node stays", true, slices.Contains(poolSizes(got), 1))
}

// Otherwise the publisher would write for ever.
func TestSummaryIsStable(t *testing.T) {
	stable := func(seed int64) bool {
		r := rand.New(rand.NewSource(seed))
		before, _ := diverseCluster(r, r.Intn(100), 3)
		nodes, pods := diverseCluster(r, r.Intn(100), 3)
		first, _ := json.Marshal(Summarize(Options{}, firstSummary(before), NewInventory(nodes), loadOf(pods...), nil, epoch.Add(time.Millisecond)))

		var stored v1alpha1.ClusterSummaryStatus
		if err := json.Unmarshal(first, &stored); err != nil {
			t.Fatal(err)
		}
		r.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = TrimNode(nodes[j]), TrimNode(nodes[i]) })
		r.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
		second, _ := json.Marshal(Summarize(Options{}, stored, NewInventory(nodes), loadOf(pods...), nil, epoch.Add(time.Hour)))
		return string(first) == string(second)
	}
	if err := quick.Check(stable, &quick.Config{Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func BenchmarkSummarize(b *testing.B) {
	nodes, pods := diverseCluster(rand.New(rand.NewSource(1)), 5000, 20)
	for b.Loop() {
		firstSummary(nodes, pods...)
	}
}
