package numa

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/internal/schedulerconfig"
)

func decode[T any](text string) (value T) {
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}

func reportOf(text string) *Report {
	return parse(&unstructured.Unstructured{Object: decode[map[string]any](text)})
}

// zones returns a report whose zones each have 8 CPUs and 4 GPUs, of which some are available.
func zones(scope string, available ...[2]int) *Report {
	var listed []string
	for i, free := range available {
		listed = append(listed, fmt.Sprintf(`{name: node-%d, type: Node, resources: [{name: cpu, allocatable: "8", available: "%d"}, {name: a.io/gpu, allocatable: 4, available: %d}]}`, i, free[0], free[1]))
	}
	return reportOf(fmt.Sprintf("{attributes: [{name: topologyManagerPolicy, value: single-numa-node}, {name: topologyManagerScope, value: %s}], zones: [%s]}", scope, strings.Join(listed, ", ")))
}

func gpusLeft(counts ...int) *Report {
	var available [][2]int
	for _, count := range counts {
		available = append(available, [2]int{8, count})
	}
	return zones("pod", available...)
}

func takes(gpus int64) need { return need{{requests: row{0, gpus}}} }

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"topologyPolicies: [SingleNUMANodePodLevel]":       "true true []",
		"topologyPolicies: [SingleNUMANodeContainerLevel]": "true false []",
		"topologyPolicies: [RestrictedPodLevel]":           "false true []",
		"{topologyPolicies: [SingleNUMANodeContainerLevel], attributes: [{name: topologyManagerPolicy, value: best-effort}]}":                                                                   "false false []",
		`zones: [{name: node-10, type: Node, resources: [{name: cpu, available: 1}]}, {name: socket-0, type: Socket}, {name: node-2, type: Node, resources: [{name: memory, available: 1Ki}]}]`: "false false [[1024 0] [0 1000]]",
		`zones: [{name: node-0, type: Node, resources: [{name: cpu, available: "1e2000000000"}]}]`:                                                                                              "false false [[0]]",
		"zones: seven": "false false []",
	} {
		if r := reportOf(text); fmt.Sprint(r.single, r.podScope, r.available) != want {
			t.Errorf("%s: got %+v, want %s", text, r, want)
		}
	}
}

func TestAdmit(t *testing.T) {
	guaranteed := func(cpu string, gpus int) string {
		return fmt.Sprintf("{resources: {requests: &r {cpu: %s, memory: 1Gi, a.io/gpu: %d}, limits: *r}}", cpu, gpus)
	}
	sidecar := func(text string) string { return "{restartPolicy: Always, " + text[1:] }
	spec := func(init []string, containers ...string) string {
		return fmt.Sprintf("{initContainers: [%s], containers: [%s]}", strings.Join(init, ", "), strings.Join(containers, ", "))
	}
	for _, tc := range []struct {
		name   string
		report *Report
		spec   string
		want   string
	}{
		{"the first zone that has all", zones("pod", [2]int{8, 1}, [2]int{8, 2}, [2]int{8, 4}), spec(nil, guaranteed("2", 2)), "[1]"},
		{"CPUs in one zone and GPUs in another", zones("pod", [2]int{8, 0}, [2]int{1, 4}), spec(nil, guaranteed("2", 2)), "[]"},
		{"shared CPUs are not aligned", zones("pod", [2]int{8, 0}, [2]int{1, 4}), spec(nil, guaranteed("2500m", 2)), "[1]"},
		{"nor those of a Burstable pod", zones("pod", [2]int{8, 0}, [2]int{1, 4}), spec(nil, "{resources: {requests: {cpu: 2, a.io/gpu: 2}}}"), "[1]"},
		{"containers take a zone each", zones("container", [2]int{8, 3}, [2]int{8, 3}), spec(nil, guaranteed("1", 2), guaranteed("1", 2)), "[0 1]"},
		{"a pod takes one for all", zones("pod", [2]int{8, 3}, [2]int{8, 3}), spec(nil, guaranteed("1", 2), guaranteed("1", 2)), "[]"},
		{"an init container's devices are used again", zones("pod", [2]int{8, 3}), spec([]string{guaranteed("1", 3)}, guaranteed("1", 3)), "[0]"},
		{"a sidecar's are not", zones("pod", [2]int{8, 3}), spec([]string{sidecar(guaranteed("1", 1))}, guaranteed("1", 3)), "[]"},
		{"in container scope too", zones("container", [2]int{8, 3}), spec([]string{guaranteed("1", 3)}, guaranteed("1", 3)), "[0 0]"},
		{"which ties the next container to its zone", zones("container", [2]int{8, 1}, [2]int{8, 4}), spec([]string{guaranteed("1", 1)}, guaranteed("1", 2)), "[]"},
	} {
		n := tc.report.needOf(containersOf(&corev1.Pod{Spec: decode[corev1.PodSpec](tc.spec)}))
		if _, got := admit(tc.report.available, n); fmt.Sprint(got) != tc.want {
			t.Errorf("%s: got the zones %v, want %s", tc.name, got, tc.want)
		}
	}
	unlisted := &corev1.Pod{Spec: decode[corev1.PodSpec]("containers: [{resources: {requests: {b.io/nic: 1, cpu: 64}}}]")}
	if n := gpusLeft(0).needOf(containersOf(unlisted)); n != nil {
		t.Errorf("a pod with nothing to align needs %v", n)
	}
}

func TestAccount(t *testing.T) {
	now := time.Unix(1000, 0)
	fresh := func(name string, gpus int64) resident {
		return resident{uid: types.UID(name), need: takes(gpus), started: now}
	}
	unstarted := func(name string, gpus int64) resident { return resident{uid: types.UID(name), need: takes(gpus)} }
	old := func(name string, gpus int64) resident {
		return resident{uid: types.UID(name), need: takes(gpus), started: now.Add(-reportLag)}
	}
	type pods = []resident
	first := func(r *Report, bound ...resident) receipt { return receipt{}.next(r, bound, false) }
	for _, tc := range []struct {
		name    string
		receipt receipt
		present pods
		// want is the most GPUs that one more pod is sure of, now and after the next report.
		want string
	}{
		{"a pod that came after the report counts", first(gpusLeft(4, 1)), pods{fresh("a", 3)}, "1 1"},
		{"and one that it does not show yet", first(gpusLeft(4, 1), old("b", 3), fresh("a", 2)), pods{old("b", 3), fresh("a", 2)}, "2 2"},
		{"one that it shows counts once", first(gpusLeft(3, 0), fresh("a", 1), fresh("b", 4)), pods{fresh("a", 1), fresh("b", 4)}, "3 3"},
		{"also before its kubelet has said so", first(gpusLeft(3), unstarted("a", 1)), pods{unstarted("a", 1)}, "3 3"},
		{"unless that may be a pod which has left", receipt{}.next(gpusLeft(3), pods{unstarted("a", 1)}, true), pods{unstarted("a", 1)}, "2 2"},
		{"a report that has not changed shows no new pod", first(gpusLeft(3)).next(gpusLeft(3), pods{fresh("a", 1)}, false), pods{fresh("a", 1)}, "2 2"},
		{"a pod that has left frees nothing yet", first(gpusLeft(0, 1), old("a", 4), old("b", 3)), pods{old("b", 3)}, "1 4"},
		{"in time a like pod has its place", first(gpusLeft(2), old("a", 2)), pods{old("b", 2)}, "2 2"},
		{"and a pod that no report shows has nothing", first(gpusLeft(4), old("a", 2)), pods{old("a", 2)}, "4 4"},
		{"but not if the exporter has stopped", first(gpusLeft(4)), pods{old("a", 2)}, "2 2"},
		{"a later pod could be admitted first", first(gpusLeft(3, 2)), pods{unstarted("a", 3)}, "0 0"},
		{"but not before one that has started", first(gpusLeft(3, 2)), pods{fresh("a", 3)}, "2 2"},
	} {
		a := accountOf(tc.receipt, tc.present, now)
		most := func(admits func(need) bool) int64 {
			gpus := int64(4)
			for gpus > 0 && !admits(takes(gpus)) {
				gpus--
			}
			return gpus
		}
		if got := fmt.Sprint(most(a.admits), most(a.willAdmit)); got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
	}
}

// The kubelet takes the bound pods in any order, and reports come at any time.
func TestKubeletAdmitsWhatABurstPlaces(t *testing.T) {
	admitted, now := 0, time.Unix(1000, 0)
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		free := []int{4, 4, 4}
		last := receipt{}.next(gpusLeft(free...), nil, false)
		var present []resident
		for step := range 40 {
			now = now.Add(time.Second)
			switch i := random.IntN(max(1, len(present))); random.IntN(5) {
			case 0, 1:
				if n := takes(1 + random.Int64N(3)); accountOf(last, present, now).admits(n) {
					present = append(present, resident{uid: types.UID(fmt.Sprint(step)), need: n})
				}
			case 2, 3:
				if len(present) == 0 || !present[i].started.IsZero() {
					continue
				}
				gpus := int(present[i].need[0].requests[1])
				zone := slices.IndexFunc(free, func(count int) bool { return count >= gpus })
				if zone < 0 {
					t.Fatalf("seed %d: TopologyAffinityError for %d GPUs, with %v free", seed, gpus, free)
				}
				free[zone], present[i].started, admitted = free[zone]-gpus, now, admitted+1
			default:
				last = last.next(gpusLeft(free...), slices.Clone(present), false)
			}
		}
	}
	if admitted < 1000 {
		t.Errorf("only %d pods were admitted, which shows little", admitted)
	}
}

func TestScore(t *testing.T) {
	n := need{{requests: row{2000, 1}}}
	heavyGPU := []schedulerconfig.Weight{{Name: "a.io/gpu", Weight: 3}}
	spans := func(available ...int) *Report {
		r := gpusLeft(available...)
		r.distances = [][]int64{{10, 12, 30}, {12, 10, 30}, {30, 30, 10}}
		return r
	}
	for _, tc := range []struct {
		name     string
		strategy ScoringStrategy
		report   *Report
		need     need
		want     int64
	}{
		{"much is left", ScoringStrategy{Type: LeastAllocated}, zones("pod", [2]int{8, 4}), n, 75},
		{"in the zone that it would get", ScoringStrategy{Type: LeastAllocated}, zones("pod", [2]int{1, 4}, [2]int{4, 2}, [2]int{8, 4}), n, 50},
		{"little is left", ScoringStrategy{Type: MostAllocated}, zones("pod", [2]int{4, 1}), n, 75},
		{"by weight", ScoringStrategy{MostAllocated, heavyGPU}, zones("pod", [2]int{4, 1}), n, 88},
		{"in balance", ScoringStrategy{Type: BalancedAllocation}, zones("pod", [2]int{4, 2}), n, 100},
		{"out of balance", ScoringStrategy{Type: BalancedAllocation}, zones("pod", [2]int{8, 1}), n, 25},
		{"one zone", ScoringStrategy{Type: LeastNUMANodes}, spans(1, 4, 0), takes(4), 94},
		{"two close zones", ScoringStrategy{Type: LeastNUMANodes}, spans(2, 2, 0), takes(4), 82},
		{"two distant zones", ScoringStrategy{Type: LeastNUMANodes}, spans(2, 0, 2), takes(4), 76},
		{"no zones", ScoringStrategy{Type: LeastNUMANodes}, spans(1, 1, 1), takes(4), 0},
	} {
		if got := tc.strategy.score(tc.report, tc.report.available, tc.need); got != tc.want {
			t.Errorf("%s: got %d, want %d", tc.name, got, tc.want)
		}
	}
}
