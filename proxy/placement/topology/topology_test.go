package topology

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func rules(text string) *Rules {
	r := &Rules{}
	if err := yaml.UnmarshalStrict([]byte(text), r); err != nil {
		panic(err)
	}
	return r
}

func describe(a *corev1.Affinity) string {
	var words []string
	if a != nil && a.NodeAffinity != nil {
		for _, e := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchExpressions {
			words = append(words, fmt.Sprint(e.Key, " ", e.Operator))
		}
	}
	if a != nil && a.PodAffinity != nil {
		for _, term := range a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			words = append(words, "same "+term.TopologyKey)
		}
		for _, term := range a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			words = append(words, fmt.Sprint("other ", term.PodAffinityTerm.TopologyKey, " x", term.Weight))
		}
	}
	return strings.Join(words, ", ")
}

func TestRulesBecomeAffinity(t *testing.T) {
	// site is the Target's own, row has one value on some nodes, and rack has several.
	target := Target{
		Own: labels.Set{"site": "a"}, Virtual: labels.Set{"site": "a", "row": "1"},
		Summary: &v1alpha1.ClusterSummaryStatus{Pools: []v1alpha1.NodePool{{NodeShape: v1alpha1.NodeShape{Labels: labels.Set{"row": "1", "rack": "1"}}}}},
	}
	for _, tc := range []struct{ rules, among, within string }{
		{"spread: [{key: site, weight: 3}, {key: rack}, {key: absent}]", "other site x3, other rack x1, other absent x1", "other rack x1"},
		{"together: [site]", "same site", ""},
		{"together: [row]", "same row", "row Exists, same row"},
		{"together: [rack]", "same outrigger.dev/target", "rack Exists, same rack"},
		{"require: [site, row]", "", "row Exists"},
		{"require: [absent]", "", "neither it nor its nodes have the label absent"},
		{"forbid: [row, absent]", "", "row DoesNotExist, absent DoesNotExist"},
		{"forbid: [site]", "", "it has the forbidden label site"},
	} {
		r, peers := rules(tc.rules), &metav1.LabelSelector{}
		if got := describe(r.AmongTargets(peers, []Target{target})); got != tc.among {
			t.Errorf("%s: among targets %q, want %q", tc.rules, got, tc.among)
		}
		if affinity, barred := r.Within(peers, target); describe(affinity)+barred != tc.within {
			t.Errorf("%s: within the target %q, want %q", tc.rules, describe(affinity)+barred, tc.within)
		}
	}
}

func TestAPodCannotDropWhatItsProfileForbids(t *testing.T) {
	got := rules("{together: [rack], forbid: [b]}").Over(*rules("{spread: [{key: site}], together: [row], forbid: [a]}"))
	if want := "[{site <nil>}] [rack] [a b]"; fmt.Sprint(got.Spread, got.Together, got.Forbid) != want {
		t.Errorf("got %+v, want %s", got, want)
	}
}

func TestPeers(t *testing.T) {
	service := func(name string, selector labels.Set) *corev1.Service {
		return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{Selector: selector}}
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: labels.Set{"app": "shop", "track": "canary", "hash": "1"}}}
	services := []*corev1.Service{service("canary", labels.Set{"app": "shop", "track": "canary"}), service("shop", labels.Set{"app": "shop"}), service("db", labels.Set{"app": "db"}), service("external", nil)}
	for _, tc := range []struct {
		peers    string
		services []*corev1.Service
		want     string
	}{
		{"{}", services, "app=shop"},
		{"{}", services[2:], "app=shop,hash=1,track=canary"},
		{"{service: db}", services, "app=db"},
		{"{selector: {matchLabels: {team: x}}}", services, "team=x"},
		{"{service: external}", services, "no such Service with a selector"},
	} {
		selector, err := rules("peers: "+tc.peers).Peers.Select(pod, tc.services, pod.Labels)
		if got := metav1.FormatLabelSelector(selector); got != tc.want && !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%s: got %s and the error %v, want %s", tc.peers, got, err, tc.want)
		}
	}
}
