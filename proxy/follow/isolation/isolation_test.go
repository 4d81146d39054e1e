package isolation

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/internal/copies"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

var marks = labels.Set{v1alpha1.SourceIDLabel: "hub"}

func parse(t *testing.T, spec string) *networkingv1.NetworkPolicy {
	t.Helper()
	policy := &networkingv1.NetworkPolicy{}
	if err := yaml.UnmarshalStrict([]byte(spec), &policy.Spec); err != nil {
		t.Fatal(err)
	}
	if policy.Spec.PolicyTypes == nil {
		policy.Spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
	}
	return policy
}

func TestRulesOfACopy(t *testing.T) {
	const ours = "outrigger.dev/source-id: hub"
	named := func(name string) string {
		return "namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [" + name + "]}]}"
	}
	terms := Terms{Marks: marks, Namespaces: []*corev1.Namespace{
		{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: labels.Set{"team": "a"}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", Labels: labels.Set{corev1.LabelMetadataName: "kube-system"}}},
	}}
	for name, c := range map[string]struct {
		original, want string
		namesPods      bool
	}{
		"everyone":        {"ingress: [{ports: [{port: 80}]}]", "ingress: [{ports: [{port: 80}]}]", false},
		"addresses":       {"ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8}}]}]", "ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8}}]}]", false},
		"pods":            {"ingress: [{from: [{podSelector: {matchLabels: {app: a}}}]}]", "ingress: [{from: [{podSelector: {matchLabels: {app: a, " + ours + "}}}]}]", true},
		"every namespace": {"ingress: [{from: [{namespaceSelector: {}}]}]", "ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {" + ours + "}}}]}]", true},
		"namespaces by the source's labels": {
			"ingress: [{from: [{namespaceSelector: {matchLabels: {team: a}}}]}]", "ingress: [{from: [{" + named("shop") + ", podSelector: {matchLabels: {" + ours + "}}}]}]", true,
		},
		"no namespace, which must not come to mean all": {"ingress: [{from: [{namespaceSelector: {matchLabels: {team: b}}}]}]", "", true},
		"the cluster's DNS": {
			"policyTypes: [Egress], egress: [{to: [{" + named("kube-system") + "}], ports: [{protocol: UDP, port: 53}]}]",
			"policyTypes: [Egress], egress: [{to: [{" + named("kube-system") + ", podSelector: {matchLabels: {" + ours + "}}}], ports: [{protocol: UDP, port: 53}]}, " +
				"{to: [{" + named("kube-system") + "}], ports: [{protocol: UDP, port: 53}]}]", false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan, want := Of(parse(t, "{"+c.original+"}"), terms), parse(t, "{"+c.want+"}").Spec
			want.PodSelector.MatchLabels = marks
			if diff := cmp.Diff(want, plan.Copy); diff != "" || plan.NamesPods != c.namesPods {
				t.Errorf("NamesPods is %t, and the copy differs: %s", plan.NamesPods, diff)
			}
		})
	}
}

func TestWider(t *testing.T) {
	const original = `{ingress: [{from: [{podSelector: {matchLabels: {app: a}}}, {ipBlock: {cidr: 10.0.0.0/8, except: [10.9.0.0/16]}}], ports: [{port: 80, endPort: 90}]}]}`
	for own, want := range map[string]bool{
		original:                                false,
		`{}`:                                    false,
		`{ingress: [{}]}`:                       true,
		`{policyTypes: [Egress], egress: [{}]}`: false,
		`{podSelector: {matchLabels: {app: other}}, ingress: [{}]}`:                                                 false,
		`{ingress: [{from: [{podSelector: {matchLabels: {app: a, x: z}}}], ports: [{port: 85}]}]}`:                  false,
		`{ingress: [{from: [{podSelector: {matchLabels: {app: a}}}]}]}`:                                             true,
		`{ingress: [{from: [{podSelector: {}}], ports: [{port: 80}]}]}`:                                             true,
		`{ingress: [{from: [{podSelector: {matchLabels: {app: a}}, namespaceSelector: {}}], ports: [{port: 80}]}]}`: true,
		`{ingress: [{from: [{ipBlock: {cidr: 10.1.0.0/16}}], ports: [{port: 80}]}]}`:                                false,
		`{ingress: [{from: [{ipBlock: {cidr: 10.1.0.0/16}}], ports: [{port: 80, protocol: UDP}]}]}`:                 true,
		`{ingress: [{from: [{ipBlock: {cidr: 10.1.0.0/16}}], ports: [{port: 80, endPort: 91}]}]}`:                   true,
		`{ingress: [{from: [{ipBlock: {cidr: 10.8.0.0/15}}], ports: [{port: 80}]}]}`:                                true,
		`{ingress: [{from: [{ipBlock: {cidr: 10.9.1.0/24}}], ports: [{port: 80}]}]}`:                                true,
	} {
		if wider, _ := Wider(labels.Set{"app": "web"}, []*networkingv1.NetworkPolicy{parse(t, original)}, []*networkingv1.NetworkPolicy{parse(t, own)}); (wider != nil) != want {
			t.Errorf("%s is wider: %t, want %t", own, wider != nil, want)
		}
	}
}

// Whatever the selectors, each delegate is isolated, no other pod is selected, and no rule adds to one of the target's own.
func TestCopiesNeverAddToATargetsOwnPolicies(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	someLabels := func() labels.Set {
		set := labels.Set{}
		for _, key := range []string{"a", "b", "c"} {
			if random.IntN(2) == 0 {
				set[key] = []string{"x", "y"}[random.IntN(2)]
			}
		}
		return set
	}
	somePolicy := func() *networkingv1.NetworkPolicy {
		policy := parse(t, "{ingress: [{}]}")
		if policy.Spec.PodSelector.MatchLabels = someLabels(); random.IntN(3) == 0 {
			policy.Spec.PodSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "c", Operator: metav1.LabelSelectorOpDoesNotExist}}
		}
		return policy
	}
	spared := 0
	for range 2000 {
		original, terms := somePolicy(), Terms{Marks: marks, Own: []*networkingv1.NetworkPolicy{somePolicy(), somePolicy()}}
		for range 6 {
			if pod := labels.Merge(someLabels(), marks); copies.Chooses(&original.Spec.PodSelector, pod) {
				terms.Delegates = append(terms.Delegates, pod)
			}
		}
		plan := Of(original, terms)
		made := []networkingv1.NetworkPolicySpec{plan.Copy}
		if len(plan.Yields) > 0 && plan.Yields[0].Rest != nil {
			made, spared = append(made, *plan.Yields[0].Rest), spared+1
		}
		for _, pod := range terms.Delegates {
			allowed := slices.ContainsFunc(made, func(spec networkingv1.NetworkPolicySpec) bool {
				return len(spec.Ingress) > 0 && copies.Chooses(&spec.PodSelector, pod)
			})
			if !copies.Chooses(&plan.Copy.PodSelector, pod) || allowed && len(selecting(terms.Own, networkingv1.PolicyTypeIngress, pod)) > 0 {
				t.Fatalf("delegate %v, under %v: the copies are %v", pod, terms.Own, made)
			}
		}
		if theirs := someLabels(); slices.ContainsFunc(made, func(spec networkingv1.NetworkPolicySpec) bool { return copies.Chooses(&spec.PodSelector, theirs) }) {
			t.Fatalf("%v select the target's own pod %v", made, theirs)
		}
	}
	if spared < 100 {
		t.Errorf("only %d runs kept the rules for some delegates", spared)
	}
}
