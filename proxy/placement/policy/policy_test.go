package policy

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/state"
)

var nodes = Nodes{"a": {"name": "a"}, "b": {"name": "b"}, "c": {"name": "c"}, "other": {}}

// parse reads a spec whose tiers are for the nodes a, b and c, in that order.
func parse(spec string) *Policy {
	object := &v1alpha1.PlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: "policy"}}
	if err := yaml.UnmarshalStrict([]byte(spec), &object.Spec); err != nil {
		panic(err)
	}
	for i := range object.Spec.Tiers {
		tier := &object.Spec.Tiers[i]
		tier.Name = string(rune('a' + i))
		tier.TargetSelector = &metav1.LabelSelector{MatchLabels: nodes[tier.Name]}
	}
	return Parse(object)
}

// fleet places pods, of one CPU each, in the first tier that is open.
type fleet struct {
	*Policy
	entries []*state.Entry
	made    int
}

func (f *fleet) pod() *corev1.Pod {
	f.made++
	name := fmt.Sprintf("pod-%04d", f.made)
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{}},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways, Containers: []corev1.Container{
			{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}}},
		}},
	}
}

func (f *fleet) plan(pods ...*corev1.Pod) []placement.Tier {
	return Plan([]*Policy{f.Policy}, pods, f.entries, nodes)
}

func (f *fleet) add(count int) {
	for range count {
		entry := &state.Entry{Pod: f.pod()}
		tiers := f.plan(entry.Pod)
		if i := slices.IndexFunc(tiers, func(s placement.Tier) bool { return !s.Closed.Given() }); i >= 0 {
			entry.Claim = placement.Place{Node: sets.List(tiers[i].Targets)[0], Tier: tiers[i].Name}
			entry.Pod.Spec.NodeName, entry.Takes = entry.Claim.Node, state.Takes(entry.Pod)
		}
		f.entries = append(f.entries, entry)
	}
}

// price gives each pod its cost, and returns the number of writes.
func (f *fleet) price() (writes int) {
	costs, _ := review([]*Policy{f.Policy}, f.entries, nodes)
	for _, entry := range f.entries {
		if patch := patchFor(entry.Pod, costs); patch != nil {
			entry.Pod.Annotations = map[string]string{corev1.PodDeletionCost: *patch.Cost, v1alpha1.DeletionCostAnnotation: *patch.Marker}
			writes++
		}
	}
	return writes
}

// scaleIn does what a ReplicaSet does.
func (f *fleet) scaleIn(replicas int) {
	f.price()
	slices.SortFunc(f.entries, func(a, b *state.Entry) int { return givenCost(b.Pod) - givenCost(a.Pod) })
	f.entries = f.entries[:replicas]
}

func (f *fleet) String() string {
	counts := map[string]int{}
	for _, entry := range f.entries {
		counts[entry.Claim.Node]++
	}
	var words []string
	for _, node := range slices.Sorted(maps.Keys(counts)) {
		words = append(words, node+"="+strconv.Itoa(counts[node]))
	}
	return strings.Join(words, " ")
}

func TestScalingOutAndIn(t *testing.T) {
	for _, tc := range []struct {
		spec   string
		out    int
		placed string
		in     int
		left   string
	}{
		{"tiers: [{maxPods: 5}, {maxPods: 10}, {}]", 30, "a=5 b=10 c=15", 8, "a=5 b=3"},
		{"tiers: [{maxResources: {cpu: 2500m}}, {maxPods: 0}]", 5, "a=2 c=3", 3, "a=2 c=1"},
		{"{strategy: Required, tiers: [{maxPods: 1}]}", 3, "=2 a=1", 1, "a=1"},
		{"tiers: [{weight: 3}, {weight: 2}, {weight: 1}]", 18, "a=9 b=6 c=3", 6, "a=3 b=2 c=1"},
		{"{strategy: Required, tiers: [{weight: 3, maxPods: 2}, {weight: 2}, {weight: 1}]}", 11, "a=2 b=6 c=3", 5, "a=2 b=2 c=1"},
	} {
		f := &fleet{Policy: parse(tc.spec)}
		if f.add(tc.out); f.String() != tc.placed {
			t.Errorf("%s: %d pods land as %s, want %s", tc.spec, tc.out, f, tc.placed)
		}
		if f.scaleIn(tc.in); f.String() != tc.left {
			t.Errorf("%s: %d pods are left as %s, want %s", tc.spec, tc.in, f, tc.left)
		}
	}
}

func TestScalingInUndoesScalingOut(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 0))
	for range 200 {
		var tiers []string
		for weighted := random.IntN(2) == 0; len(tiers) < 3; {
			tier := fmt.Sprint("maxPods: ", random.IntN(20))
			if weighted {
				tier += fmt.Sprint(", weight: ", 1+random.IntN(9))
			}
			tiers = append(tiers, "{"+tier+"}")
		}
		spec, few := "tiers: ["+strings.Join(tiers, ", ")+"]", random.IntN(20)
		f := &fleet{Policy: parse(spec)}
		f.add(few)
		before := f.String()
		f.add(random.IntN(30))
		if f.scaleIn(few); f.String() != before {
			t.Fatalf("%s: %s became %s", spec, before, f)
		}
		if few > 0 {
			gone := random.IntN(few)
			if f.entries = slices.Delete(f.entries, gone, gone+1); f.price() > 1 {
				t.Fatalf("%s: the loss of one pod rewrote several", spec)
			}
		}
	}
}

func TestPodsOverACapGoFirst(t *testing.T) {
	f := &fleet{Policy: parse("tiers: [{maxPods: 5}, {}]")}
	f.add(8)
	f.price()
	f.Policy = parse("tiers: [{maxPods: 2}, {}]")
	if f.scaleIn(5); f.String() != "a=2 b=3" {
		t.Errorf("the pods are left as %s", f)
	}
}

func TestWhatCountsAgainstACap(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*state.Entry)
		closed bool
	}{
		"a pod that runs":            {func(*state.Entry) {}, true},
		"an offer":                   {func(e *state.Entry) { e.Offer, e.Claim = e.Claim, placement.Place{Node: "other"} }, true},
		"a pod that is stopping":     {func(e *state.Entry) { e.Pod.DeletionTimestamp = &metav1.Time{} }, true},
		"one from before the policy": {func(e *state.Entry) { e.Claim.Tier = "" }, true},
		"not one with no place":      {func(e *state.Entry) { e.Claim = placement.Place{} }, false},
		"nor another revision":       {func(e *state.Entry) { e.Pod.Labels["revision"] = "2" }, false},
	} {
		f := &fleet{Policy: parse("{matchLabelKeys: [revision], tiers: [{maxPods: 1}]}")}
		f.add(1)
		if own := f.plan(f.entries[0].Pod)[0].Closed; own.Given() {
			t.Fatalf("a pod is shut out of its own place: %s", own)
		}
		tc.change(f.entries[0])
		if got := f.plan(f.pod())[0].Closed; got.Given() != tc.closed {
			t.Errorf("%s: the tier is closed for %q", name, got)
		}
	}
}

func TestWaitOrder(t *testing.T) {
	for spec, want := range map[string]string{
		"tiers: [{}, {whenFull: Wait}, {}]": "b, , c, a",
		"tiers: [{weight: 1}, {weight: 2}]": "b, a, ",
	} {
		f := &fleet{Policy: parse(spec)}
		var order []string
		for _, tier := range slices.SortedFunc(slices.Values(f.plan(f.pod())), func(a, b placement.Tier) int { return a.WaitOrder - b.WaitOrder }) {
			order = append(order, tier.Name)
		}
		if got := strings.Join(order, ", "); got != want {
			t.Errorf("%s: pods wait in the order %q, want %q", spec, got, want)
		}
	}
}

func TestOnlyOurOwnCostsAreChanged(t *testing.T) {
	for _, tc := range []struct {
		name, cost, marker string
		costs              map[types.UID]int
		want               string
	}{
		{name: "a new pod", costs: map[types.UID]int{"": -1}, want: "-1"},
		{name: "a current cost", cost: "-1", marker: "-1", costs: map[types.UID]int{"": -1}, want: "nothing"},
		{name: "an outdated one", cost: "-2", marker: "-2", costs: map[types.UID]int{"": -1}, want: "-1"},
		{name: "the user's from the start", cost: "5", costs: map[types.UID]int{"": -1}, want: "nothing"},
		{name: "the user's since", cost: "5", marker: "-1", want: "nothing"},
		{name: "one whose policy has gone", cost: "-1", marker: "-1", want: "removed"},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways}}
		if tc.cost != "" {
			pod.Annotations = map[string]string{corev1.PodDeletionCost: tc.cost, v1alpha1.DeletionCostAnnotation: tc.marker}
		}
		got := "nothing"
		if patch := patchFor(pod, tc.costs); patch != nil && patch.Cost != nil {
			got = *patch.Cost
		} else if patch != nil {
			got = "removed"
		}
		if got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
	}
}

func TestCapsHaveTheNamesOfAResourceQuota(t *testing.T) {
	for limit, want := range map[string]reason.Code{
		"cpu: 1": "", "requests.cpu: 1, limits.cpu: 2, pods: 1, count/pods: 1": "", "requests.nvidia.com/gpu: 0, nvidia.com/gpu: 0, hugepages-2Mi: 0": "",
		"requests.cpu: 1m": reason.CapReached, "limits.cpu: 1": reason.CapReached, "pods: 0": reason.CapReached, "count/pods: 0": reason.CapReached,
		"gpu: 1": reason.PolicyMalformed, "requests.storage: 1": reason.PolicyMalformed, "count/jobs.batch: 1": reason.PolicyMalformed, "requests.pods: 1": reason.PolicyMalformed,
	} {
		f := &fleet{Policy: parse("tiers: [{maxResources: {" + limit + "}}]")}
		pod := f.pod()
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
		if got := f.plan(pod)[0].Closed; got.Code != want {
			t.Errorf("%s: got %q, want the code %q", limit, got, want)
		}
	}
}

func TestEachPodOfAGroupCountsUnderItsOwnPolicy(t *testing.T) {
	f := &fleet{Policy: parse("{podSelector: {matchLabels: {role: worker}}, strategy: Required, tiers: [{maxPods: 2}]}")}
	launcher := f.pod()
	group := []*corev1.Pod{launcher}
	for workers, want := range []reason.Code{"", "", reason.CapReached} {
		worker := f.pod()
		worker.Labels["role"], group = "worker", append(group, worker)
		tiers, own := PlanGroup([]*Policy{f.Policy}, group, nil, nodes)
		if tiers[0].Closed.Code != want || len(own) != 1 || own[launcher.UID][0].Name != "" {
			t.Errorf("with %d workers the group has %+v, and its pods %+v", workers+1, tiers, own)
		}
	}
}

func TestAYoungerPodCountsWhereItIsMoving(t *testing.T) {
	f, waitsAt := &fleet{Policy: parse("tiers: [{}, {maxPods: 1}]")}, placement.Place{Node: "a", Tier: "a"}
	older := f.pod()
	f.entries = WithSeniority(older, []*state.Entry{{Pod: older, Claim: waitsAt}, {Pod: f.pod(), Claim: waitsAt, Offer: placement.Place{Node: "b", Tier: "b"}, Takes: state.Takes(older)}})
	if closed := f.plan(older)[1].Closed; closed.Code != reason.CapReached {
		t.Errorf("the second tier is closed for %q", closed)
	}
}

func TestACapHoldsThroughAResize(t *testing.T) {
	withCPU := func(pod *corev1.Pod, cpu string) *corev1.Pod {
		pod = pod.DeepCopy()
		pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse(cpu)
		return pod
	}
	f := &fleet{Policy: parse("tiers: [{maxResources: {cpu: 3}}]")}
	f.add(2)
	for resize, want := range map[[2]string]bool{{"1", "2"}: false, {"1", "3"}: true, {"6", "5"}: false} {
		entry := f.entries[0]
		if got := f.forbids(withCPU(entry.Pod, resize[1]), withCPU(entry.Pod, resize[0]), entry.Claim, f.entries, nodes); got.Given() != want {
			t.Errorf("from %s to %s: got %q", resize[0], resize[1], got)
		}
	}
}

func TestAnExceededCapIsNothingToAPodThatTakesNoneOfIt(t *testing.T) {
	f := &fleet{Policy: parse("tiers: [{}]")}
	f.add(2)
	f.Policy = parse("tiers: [{maxResources: {cpu: 1}}]")
	pod := f.pod()
	pod.Spec.Containers[0].Resources.Requests = nil
	if closed := f.plan(pod)[0].Closed; closed.Given() {
		t.Errorf("the tier is closed for %q", closed)
	}
}

func TestTooManyPoliciesHoldBackTheirNamespace(t *testing.T) {
	f := &fleet{Policy: parse("{podSelector: {matchLabels: {chooses: none}}, tiers: [{}]}")}
	policies, pods := slices.Repeat([]*Policy{f.Policy}, maxPolicies+1), []*corev1.Pod{f.pod()}
	if tiers := Plan(policies[1:], pods, nil, nodes); tiers != nil {
		t.Errorf("at the limit, got %+v", tiers)
	}
	_, statuses := review(policies, nil, nodes)
	if tiers := Plan(policies, pods, nil, nodes); tiers[0].Closed.Code != reason.TooManyPolicies || statuses[0].Conditions[0].Reason != "TooMany" {
		t.Errorf("past it, got %+v and %+v", tiers, statuses[0])
	}
}

func TestAMisspeltMaxPriceIsPointedOut(t *testing.T) {
	for name, want := range map[string]string{"nvidia.com/gpus": "UnusedCap", "nvidia.com/gpu": "Applied", "amd.com/gpu": "Applied"} {
		f := &fleet{Policy: parse("{podSelector: {}, maxPrice: {" + name + ": 1}}")}
		entry := &state.Entry{Pod: f.pod(), Takes: corev1.ResourceList{"nvidia.com/gpu": {}}}
		if _, statuses := review([]*Policy{f.Policy}, []*state.Entry{entry}, nodes); statuses[0].Conditions[0].Reason != want {
			t.Errorf("%s: got %+v, want %s", name, statuses[0].Conditions[0], want)
		}
	}
}
