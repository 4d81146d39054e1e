package policy

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/state"
)

// withTenant has the node of a namespace's own Target, which bears the label of node a.
var withTenant = Nodes{"a": nodes["a"], "b": nodes["b"], "c": nodes["c"], "other": {}, "tenants": {"name": "a", v1alpha1.TargetNamespaceLabel: "team"}}

// parseNamed reads a spec whose tiers are for the nodes a, b and c, in that order.
func parseNamed(name, spec string) *clusterPolicy {
	object := &v1alpha1.ClusterPlacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := yaml.UnmarshalStrict([]byte(spec), &object.Spec); err != nil {
		panic(err)
	}
	for i := range object.Spec.Tiers {
		tier := &object.Spec.Tiers[i]
		tier.Name = string(rune('a' + i))
		tier.TargetSelector = cmp.Or(tier.TargetSelector, &metav1.LabelSelector{MatchLabels: nodes[tier.Name]})
	}
	return parseCluster(object)
}

// platformOf counts the entries, which are all of one namespace.
func platformOf(entries []*state.Entry, specs ...string) *platform {
	p := &platform{nodes: func() Nodes { return withTenant }}
	for i, spec := range specs {
		p.policies = append(p.policies, parseNamed(fmt.Sprint("platform-", i+1), spec))
	}
	p.tallies = func(in scope, without []*corev1.Pod) (tallies []*state.Tally) {
		for _, entry := range entries {
			if in.has(p.policies) && !slices.Contains(without, entry.Pod) {
				tallies = append(tallies, &state.Tally{Claim: entry.Claim, Offer: entry.Offer, Takes: entry.Takes, Staying: 1})
			}
		}
		return tallies
	}
	return p
}

// runningIn returns a pod of one CPU in each of some of the platform's tiers.
func runningIn(tiers ...string) (entries []*state.Entry) {
	f := &fleet{made: 100}
	for _, tier := range tiers {
		pod := f.pod()
		entries = append(entries, &state.Entry{Pod: pod, Claim: placement.Place{Node: tier, ClusterTier: tier}, Takes: state.Takes(pod)})
	}
	return entries
}

func requestFor(pods int) *Request {
	f, r := &fleet{}, &Request{Nodes: withTenant}
	for range pods {
		r.Pods = append(r.Pods, f.pod())
	}
	return r
}

// describe lists the open tiers' nodes in order, and then why each closed one is.
func describe(tiers []placement.Tier) string {
	var open, closed []string
	for _, tier := range tiers {
		switch targets := strings.Join(sets.List(tier.Targets), "+"); {
		case tier.Targets != nil && targets == "":
		case tier.Closed.Given():
			closed = append(closed, targets+":"+string(tier.Closed.Code))
		default:
			open = append(open, strings.TrimSuffix(targets+"/"+tier.NodeSelector, "/"))
		}
	}
	return strings.Join(slices.Concat(open, slices.Sorted(slices.Values(closed))), " ")
}

func TestWhichPoliciesApply(t *testing.T) {
	all := clusterPolicies{
		parseNamed("a-default", "{tiers: [{}]}"),
		parseNamed("b-division", "{namespaceSelector: {matchLabels: {division: ai}}, maxResources: {cpu: 9}}"),
		parseNamed("c-team", "{namespaceSelector: {matchLabels: {team: vision}}, tiers: [{}]}"),
		parseNamed("d-team", "{namespaceSelector: {matchLabels: {team: vision}}, tiers: [{}]}"),
	}
	for namespace, want := range map[string]string{
		"team=new":                "a-default, tiers of a-default",
		"division=ai":             "b-division",
		"division=ai,team=vision": "b-division, c-team, d-team, tiers of c-team",
	} {
		set, _ := labels.ConvertSelectorToLabelsMap(namespace)
		var got []string
		for _, c := range all.governing(set) {
			got = append(got, c.Name)
		}
		if tiered := all.governing(set).tiered(); tiered != nil {
			got = append(got, "tiers of "+tiered.Name)
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q, want %s", namespace, got, want)
		}
	}
}

func TestThePlatformsTiers(t *testing.T) {
	const three, outsiders = "{strategy: Required, tiers: [{}, {}, {}]}", " other:InNoClusterTier tenants:TargetNotAdmitted"
	for name, tc := range map[string]struct {
		platform, team string
		running        []string
		want           string
	}{
		"they apply by themselves":       {platform: three, want: "a b c" + outsiders},
		"a tenant's Target is admitted":  {platform: "{strategy: Required, admitNamespacedTargets: true, tiers: [{}, {}, {}]}", want: "a+tenants b c other:InNoClusterTier"},
		"or comes last":                  {platform: "{tiers: [{}, {}, {}]}", want: "a b c other+tenants"},
		"none is every ClusterTarget":    {platform: "{strategy: Required}", want: "a+b+c+other tenants:TargetNotAdmitted"},
		"a cap is for all namespaces":    {platform: "{tiers: [{maxPods: 2}, {maxResources: {cpu: 2}}, {}]}", running: []string{"a", "a", "b"}, want: "b c other+tenants a:ClusterCapReached"},
		"a proportion is too":            {platform: "{strategy: Required, tiers: [{weight: 1}, {weight: 1}, {weight: 1}]}", running: []string{"a", "c"}, want: "b a:ClusterShareReached c:ClusterShareReached" + outsiders},
		"a malformed one closes all":     {platform: "{maxResources: {gpu: 1}}", want: ":ClusterPolicyMalformed"},
		"a team prefers one":             {platform: three, team: "{tiers: [{name: mine, targetSelector: {matchLabels: {name: c}}}]}", want: "c a b" + outsiders},
		"a team keeps to one":            {platform: three, team: "{strategy: Required, tiers: [{name: mine, targetSelector: {matchLabels: {name: b}}}]}", want: "b a:InNoTier c:InNoTier" + outsiders},
		"a team cannot add one":          {platform: three, team: "{tiers: [{name: mine}]}", want: "a b c" + outsiders},
		"nor leave the platform's nodes": {platform: "{strategy: Required, tiers: [{nodeSelector: {spot: 'yes'}}, {nodeSelector: {x: z}}, {}]}", team: "{tiers: [{name: mine, nodeSelector: {spot: 'no'}}]}", want: "b/spot=no,x=z c/spot=no a:SelectorConflict" + outsiders},
	} {
		r := requestFor(1)
		var own []placement.Tier
		if tc.team != "" {
			object := &v1alpha1.PlacementPolicy{}
			if err := yaml.UnmarshalStrict([]byte(tc.team), &object.Spec); err != nil {
				t.Fatal(err)
			}
			own = Plan([]*Policy{Parse(object)}, r.Pods, nil, r.Nodes)
		}
		if got := describe(Within(own, platformOf(runningIn(tc.running...), tc.platform).tiers(r))); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tc.want)
		}
	}
}

func TestATeamNeverWidensWhatThePlatformAllows(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	spec := func() string {
		tier := func() string {
			return "{" + pick("", "maxPods: 0,", "maxPods: 2,") + pick("", "nodeSelector: {k: a},", "nodeSelector: {k: b},") + pick("", "whenFull: Wait") + "}"
		}
		return fmt.Sprintf("{strategy: %s, tiers: [%s%s]}", pick("Prefer", "Required"), tier(), pick("", ","+tier(), ","+tier()+","+tier()))
	}
	open := 0
	for range 500 {
		platformSpec, teamSpec, r := spec(), spec(), requestFor(1)
		allowed, own := platformOf(runningIn("a", "a", "b"), platformSpec).tiers(r), Plan([]*Policy{parse(teamSpec)}, r.Pods, nil, r.Nodes)
		for _, tier := range Within(own, allowed) {
			covers := func(wider placement.Tier) bool {
				return !wider.Closed.Given() && wider.Targets.IsSuperset(tier.Targets) && strings.Contains(tier.NodeSelector, wider.NodeSelector)
			}
			if tier.Closed.Given() {
				continue
			}
			if open++; !slices.ContainsFunc(allowed, covers) || !slices.ContainsFunc(own, covers) {
				t.Fatalf("%s under %s opens %+v", teamSpec, platformSpec, tier)
			}
		}
	}
	if open < 100 {
		t.Errorf("only %d tiers were open", open)
	}
}

func TestCapsOnTheWholeFleet(t *testing.T) {
	moving := runningIn("a")
	moving[0].Offer = placement.Place{Node: "b"}
	for name, tc := range map[string]struct {
		specs    []string
		running  []*state.Entry
		pods     int
		want     reason.Code
		of       string
		headroom int64
	}{
		"the last fits":                  {[]string{"{maxResources: {cpu: 3}}"}, runningIn("a", "other"), 1, reason.ClusterCapReached, "platform-1", 1},
		"the next does not":              {[]string{"{maxResources: {cpu: 2}}"}, runningIn("a", "tenants"), 1, reason.ClusterCapReached, "platform-1", 0},
		"a group counts whole":           {[]string{"{maxResources: {cpu: 3}}"}, runningIn("a"), 3, reason.ClusterCapReached, "platform-1", 0},
		"or could never fit":             {[]string{"{maxResources: {pods: 3}}"}, nil, 4, reason.ClusterCapTooSmall, "platform-1", 0},
		"a pod that moves counts once":   {[]string{"{maxResources: {cpu: 2}}"}, moving, 1, reason.ClusterCapReached, "platform-1", 1},
		"the tighter of two holds":       {[]string{"{maxResources: {cpu: 9}}", "{maxResources: {requests.cpu: 3}}"}, runningIn("a"), 1, reason.ClusterCapReached, "platform-2", 2},
		"a pod takes none of a resource": {[]string{"{maxResources: {nvidia.com/gpu: 0}}"}, nil, 1, "", "", 0},
	} {
		got := platformOf(tc.running, tc.specs...).limits(requestFor(tc.pods))
		if got.Nearest.Code != tc.want || got.Nearest.Name != tc.of || got.Headroom != tc.headroom || got.Policy != "platform-1" {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestALoweredCapKeepsTheEarlierCandidate(t *testing.T) {
	waiting := runningIn("a", "a")
	p := platformOf(waiting, "{maxResources: {cpu: 1}, tiers: [{maxPods: 1}]}")
	for i, juniors := range [][]*corev1.Pod{{waiting[1].Pod}, nil} {
		r := &Request{Pods: []*corev1.Pod{waiting[i].Pod}, Nodes: withTenant, Claim: waiting[i].Claim, Juniors: func() []*corev1.Pod { return juniors }}
		if headroom, closed := p.limits(r).Headroom, p.tiers(r)[0].Closed; (headroom == 0) != (i == 1) || closed.Given() != (i == 1) {
			t.Errorf("pod %d has a headroom of %d, and its tier is closed for %q", i, headroom, closed)
		}
	}
}

func TestThePlatformsCapsHoldThroughAResize(t *testing.T) {
	for _, spec := range []string{"{maxResources: {cpu: 3}}", "{tiers: [{maxResources: {cpu: 3}}]}"} {
		for cpu, want := range map[string]bool{"2": false, "3": true} {
			entries := runningIn("a", "a")
			asRunning := entries[0].Pod.DeepCopy()
			entries[0].Pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse(cpu)
			if got := platformOf(entries, spec).forbids(entries[0].Pod, asRunning, entries[0].Claim); got.Given() != want {
				t.Errorf("%s, to %s CPUs: got %q", spec, cpu, got)
			}
		}
	}
}

func TestStatusShowsEachCap(t *testing.T) {
	p := platformOf(runningIn("a", "b"), "{maxResources: {cpu: 8}, tiers: [{maxPods: 1}]}")
	held := &reason.Explanation{Answers: []reason.Answer{{Reason: p.tiers(requestFor(1))[0].Closed}}}
	status := p.status(p.policies[0], nil, &reach{namespaces: 1, waiting: []*reason.Explanation{held, held, {}}})
	if status.Summary != "cpu=2/8 a:pods=1/1" || status.Waiting != 2 || status.Caps[0].Waiting != 0 || status.Caps[1].Waiting != 2 {
		t.Errorf("got %+v", status)
	}
}

func TestAnyRequiredPolicyKeepsOutATenantsTarget(t *testing.T) {
	p := platformOf(nil, "{strategy: Required}", "{admitNamespacedTargets: true, tiers: [{}]}")
	if got, want := describe(p.tiers(requestFor(1))), "a b+c+other tenants:TargetNotAdmitted"; got != want || p.policies.allow("tenants", withTenant["tenants"]) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestStatusPointsOutAMistakenCap(t *testing.T) {
	entries := runningIn("a")
	entries[0].Takes["nvidia.com/gpu"] = resource.MustParse("1")
	for caps, want := range map[string]string{
		"nvidia.com/gpus: 2": "UnusedCap", "nvidia.com/gpu: 2, nvidia.com/mig-1g.5gb: 2": "Applied", "amd.com/gpu: 2": "Applied", "cpu: -1": "Malformed",
	} {
		p := platformOf(entries, "{maxResources: {"+caps+"}}")
		if got := p.status(p.policies[0], nil, &reach{namespaces: 1}).Conditions[0]; got.Reason != want {
			t.Errorf("%s: got %s (%s), want %s", caps, got.Reason, got.Message, want)
		}
	}
}
