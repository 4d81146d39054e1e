package topology

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func withPools(pools ...labels.Set) *v1alpha1.ClusterSummaryStatus {
	summary := &v1alpha1.ClusterSummaryStatus{}
	for _, pool := range pools {
		summary.Pools = append(summary.Pools, v1alpha1.NodePool{NodeShape: v1alpha1.NodeShape{Labels: pool}})
	}
	return summary
}

// basement has the cluster label site. Of the other target's, its nodes have disk, and nothing there has cloud.
func basement() ClusterLabels {
	targets := []Target{
		{Cluster: map[string]v1alpha1.LabelValue{"site": "onprem"}, Virtual: labels.Set{v1alpha1.TargetLabel: "basement"}, Summary: withPools(labels.Set{"disk": "ssd"})},
		{Cluster: map[string]v1alpha1.LabelValue{"site": "east", "cloud": "gcp", "disk": "hdd"}},
	}
	return targets[0].ClusterLabels(ClusterKeys(targets))
}

func TestJudge(t *testing.T) {
	cluster := basement()
	for requirement, want := range map[string]string{
		"site=onprem": "met", "site=east": "unmet", "site": "met", "!site": "unmet", "site notin (east)": "met",
		"outrigger.dev/target=basement": "met", "outrigger.dev/target=east": "unmet",
		"cloud=gcp": "unmet", "cloud!=gcp": "met", "!cloud": "met",
		"disk=hdd": "for a node", "unheard=of": "for a node",
	} {
		parsed, err := labels.ParseToRequirements(requirement)
		if err != nil {
			t.Fatal(err)
		}
		got := "for a node"
		if decided, met := cluster.Judge(&parsed[0]); decided {
			got = map[bool]string{true: "met", false: "unmet"}[met]
		}
		if got != want {
			t.Errorf("%s is %s, want %s", requirement, got, want)
		}
	}
}

// Its nodes may have the label, and a candidate that waits there would be called back.
func TestATargetThatHasNotBeenReachedLacksNothing(t *testing.T) {
	if lacks := (&Target{}).ClusterLabels([]string{"site"}).Lacks; len(lacks) > 0 {
		t.Errorf("it lacks %q", lacks)
	}
}

// specOf takes a nodeSelector as "a=1,b=2", and required affinity as "a=1,b!=2 | c=3".
func specOf(selector, alternatives string) *corev1.PodSpec {
	spec := &corev1.PodSpec{}
	if spec.NodeSelector, _ = labels.ConvertSelectorToLabelsMap(selector); alternatives == "" {
		return spec
	}
	required := &corev1.NodeSelector{}
	for alternative := range strings.SplitSeq(alternatives, " | ") {
		var term corev1.NodeSelectorTerm
		for expression := range strings.SplitSeq(alternative, ",") {
			key, value, _ := strings.Cut(expression, "=")
			key, negated := strings.CutSuffix(key, "!")
			operator := map[bool]corev1.NodeSelectorOperator{false: corev1.NodeSelectorOpIn, true: corev1.NodeSelectorOpNotIn}[negated]
			if r := (corev1.NodeSelectorRequirement{Key: key, Operator: operator, Values: []string{value}}); key == metav1.ObjectNameField {
				term.MatchFields = append(term.MatchFields, r)
			} else {
				term.MatchExpressions = append(term.MatchExpressions, r)
			}
		}
		required.NodeSelectorTerms = append(required.NodeSelectorTerms, term)
	}
	spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	return spec
}

func TestLeaveOut(t *testing.T) {
	for _, tc := range []struct{ name, selector, alternatives, leftSelector, leftAlternatives string }{
		{"a selector", "site=onprem,disk=ssd", "", "disk=ssd", ""},
		{"the target's name", "outrigger.dev/target=basement", "", "", ""},
		{"one that is not met stays", "site=east", "site=east", "site=east", "site=east"},
		{"an affinity", "", "site=onprem,disk=ssd", "", "disk=ssd"},
		{"that asks for nothing more", "", "disk=ssd | site=onprem", "", ""},
		{"that names a node", "", "site=onprem,metadata.name=n1", "", "metadata.name=n1"},
		{"an alternative for another cluster", "", "site=east,disk=hdd | site=onprem,disk=ssd", "", "disk=ssd"},
		{"a label that it lacks", "", "cloud!=gcp,disk=ssd", "", "disk=ssd"},
	} {
		spec, want, cluster := specOf(tc.selector, tc.alternatives), specOf(tc.leftSelector, tc.leftAlternatives), basement()
		cluster.LeaveOut(spec)
		if diff := cmp.Diff([]any{want.NodeSelector, affinity.RequiredNodes(want)}, []any{spec.NodeSelector, affinity.RequiredNodes(spec)}, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.name, diff)
		}
	}
}

func TestWhatIsLeftChoosesTheNodesThatWouldSuitWithTheClustersLabels(t *testing.T) {
	matches := func(spec *corev1.PodSpec, node labels.Set) bool {
		suits, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec}).Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node}})
		return suits
	}
	expressions := []string{"site=onprem", "site=east", "site!=east", "site!=onprem", "cloud=gcp", "cloud!=gcp", "disk=ssd", "disk!=ssd", "gpu=yes"}
	for seed := range uint64(1000) {
		random, cluster := rand.New(rand.NewPCG(seed, 0)), basement()
		some := func(separator string, one func() string) string {
			parts := make([]string, 1+random.IntN(3))
			for i := range parts {
				parts[i] = one()
			}
			return strings.Join(parts, separator)
		}
		selector := []string{"", "site=onprem", "site=onprem,disk=ssd"}[random.IntN(3)]
		alternatives := some(" | ", func() string { return some(",", func() string { return expressions[random.IntN(len(expressions))] }) })
		written, left := specOf(selector, alternatives), specOf(selector, alternatives)
		cluster.LeaveOut(left)
		var want, got []bool
		anywhere := false
		for _, node := range []labels.Set{{}, {"disk": "ssd"}, {"gpu": "yes"}, {"disk": "ssd", "gpu": "yes"}} {
			suits := matches(written, labels.Merge(node, labels.Set{"site": "onprem"}))
			want, got, anywhere = append(want, suits), append(got, matches(left, node)), anywhere || suits
		}
		// A pod that no alternative lets in is not offered there.
		if anywhere && !cmp.Equal(want, got) {
			t.Fatalf("seed %d: %q and %q suit the nodes %v, and what is left suits %v", seed, selector, alternatives, want, got)
		}
	}
}

func TestOnlyOwn(t *testing.T) {
	target := Target{
		Own: labels.Set{"site": "a", "disk": "ssd", "team": "b"}, Cluster: map[string]v1alpha1.LabelValue{"site": "a"}, Summary: withPools(labels.Set{"disk": "ssd"}),
	}
	if got := target.OnlyOwn(); !labels.Equals(got, labels.Set{"team": "b"}) || len(target.Own) != 3 {
		t.Errorf("got %v, and the target has %v", got, target.Own)
	}
}

func TestTellsClustersApart(t *testing.T) {
	const key = "region"
	// in returns a target whose nodes have those values, as its virtual node shows it.
	in := func(values ...string) Target {
		target := Target{Virtual: labels.Set{corev1.LabelHostname: "outrigger-" + fmt.Sprint(values)}}
		var pools []labels.Set
		for _, value := range values {
			pools = append(pools, labels.Set{key: value})
		}
		if target.Summary = withPools(pools...); len(values) == 1 {
			target.Virtual[key] = values[0]
		}
		return target
	}
	standsIn, omitted, declared := in("b"), in(), in("b")
	standsIn.Virtual[key] = standsIn.Virtual[corev1.LabelHostname]
	omitted.Summary.OmittedLabels = []string{key}
	declared.Declared = []v1alpha1.DeclaredPool{{NodeShape: v1alpha1.NodeShape{Labels: labels.Set{key: "c"}}}}

	for _, tc := range []struct {
		name    string
		targets []Target
		want    bool
	}{
		{"no target", nil, false},
		{"one value in each", []Target{in("a"), in("b")}, true},
		{"beside a target without it", []Target{in("a"), in("b"), in(), {}}, true},
		{"the same in all", []Target{in("a"), in("a")}, false},
		{"one target, which may grow others", []Target{in("a")}, false},
		{"several in one", []Target{in("a"), in("b"), in("c", "d")}, false},
		{"too many to list", []Target{in("a"), in("b"), omitted}, false},
		{"another in a declared pool", []Target{in("a"), declared}, false},
		{"a value that only stands in", []Target{in("a"), standsIn}, false},
		{"a cluster label", []Target{in("a", "b"), {Cluster: map[string]v1alpha1.LabelValue{key: "c"}}}, true},
		{"a Target's own", []Target{{Own: labels.Set{key: "a"}}}, true},
	} {
		if got := TellsClustersApart(key, tc.targets); got != tc.want {
			t.Errorf("%s: got %t", tc.name, got)
		}
	}
	if !TellsClustersApart(v1alpha1.TargetLabel, []Target{in()}) {
		t.Error("the target's name does not")
	}
}
