package placement

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

const provider, site, rack = "example.com/provider", "example.com/site", "example.com/rack"

// twoProviders puts the first two targets at sites of one provider, and the third at another's.
func twoProviders(f *fixture.Fixture) {
	label(f, one, labels.Set{provider: "a", site: "a1"})
	label(f, two, labels.Set{provider: "a", site: "a2"})
	label(f, three, labels.Set{provider: "b", site: "b1"})
}

// labelNodes gives each of a target's two nodes its own value of a label, until the test ends.
func labelNodes(f *fixture.Fixture, target *lab.Cluster, key string) {
	f.Helper()
	summary := &v1alpha1.ClusterSummary{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterSummaryName}}
	set := func(on bool, pools int) {
		for i := 1; i <= 2; i++ {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(target.Name, "-cpu-", i)}}
			f.Edit(target, node, func() {
				if delete(node.Labels, key); on {
					node.Labels[key] = fmt.Sprint(target.Name, "-", i)
				}
			})
		}
		f.Await(target, summary, "shows the labels", func() error {
			have := slices.DeleteFunc(summary.Status.Pools, func(pool v1alpha1.NodePool) bool { return pool.Nodes == 0 || pool.Labels[key] == "" })
			return fixture.Want(len(have) == pools, "%d pools do", len(have))
		})
	}
	f.Cleanup(func() { set(false, 0) })
	set(true, 2)
	// The source has that summary once it shows a later one.
	f.AddDevices(target, 1)
}

func TestWeightedSpreadOverLevels(t *testing.T) {
	f := setUp(t)
	twoProviders(f)
	labelNodes(f, three, "example.com/power-feed")
	f.Kubectl("apply", "-f", fixture.Example("topology.yaml"))
	f.AwaitRollout(&appsv1.Deployment{ObjectMeta: f.Meta("shop")})
	f.AwaitRollout(&appsv1.Deployment{ObjectMeta: f.Meta("shop-canary")})
	// Providers weigh most, so each has two, and one of them has two sites.
	wantRunning(f, 1, 1, 2)
	for _, delegate := range f.Pods(three) {
		terms := delegate.Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		if len(terms) != 1 || terms[0].PodAffinityTerm.TopologyKey != "example.com/power-feed" {
			t.Errorf("a delegate spreads by %v, want the label on its nodes", terms)
		}
	}
}

func TestPodsThatWaitForNodesSpreadToo(t *testing.T) {
	f := setUp(t)
	spread := fixture.Annotated(v1alpha1.TargetConstraintsAnnotation, "topology: {spread: [{key: outrigger.dev/target}]}")
	asked := map[*lab.Cluster]bool{}
	for i := range f.Targets {
		target, _ := f.AwaitCandidate(f.Submit(fmt.Sprint("replica-", i), f.NeedsDevice(), fixture.Labelled("app", "replica"), spread))
		asked[target] = true
	}
	if len(asked) != len(f.Targets) {
		t.Errorf("the pods wait in %d targets, want %d", len(asked), len(f.Targets))
	}
}

func TestTogetherRequireAndForbid(t *testing.T) {
	f := setUp(t)
	const certified, maintenance = "example.com/certified", "example.com/maintenance"
	labelNodes(f, one, rack)
	labelNodes(f, two, rack)
	label(f, one, labels.Set{certified: "yes", maintenance: "soon"})
	label(f, three, labels.Set{certified: "yes"})
	f.Kubectl("apply", "-f", fixture.Example("together.yaml"))
	f.Eventually("there are pods", func() error { return fixture.Want(len(f.Pods(f.Source)) == 4, "not yet") })
	f.AwaitMessage(&f.Pods(f.Source)[0],
		"[target-1: it has the forbidden label "+maintenance, "[target-2: neither it nor its nodes have the label "+certified, "[target-3: neither it nor its nodes have the label "+rack)

	label(f, two, labels.Set{certified: "yes"})
	f.AwaitRollout(&appsv1.Deployment{ObjectMeta: f.Meta("ring")})
	wantRunning(f, 0, 4, 0)
	if nodes := nodesOf(f.Pods(two)); len(nodes) != 1 {
		t.Errorf("the pods are on %v, each in a rack of its own", nodes)
	}
}

func TestPeersThatWaitTogetherMoveTogether(t *testing.T) {
	f := setUp(t)
	twoProviders(f)
	var pods []*corev1.Pod
	for i := range 3 {
		pods = append(pods, f.Submit(fmt.Sprint("peer-", i), f.NeedsDevice(), fixture.Labelled("app", "peer"), fixture.Annotated(v1alpha1.TargetConstraintsAnnotation, "topology: {together: ["+site+"]}")))
		if target, _ := f.AwaitCandidate(pods[i]); target != one {
			t.Fatalf("%s waits in %s", pods[i].Name, target.Name)
		}
	}
	f.Autoscale(lab.Pool{Shape: f.DeviceShape(1), Max: 3}, two)
	f.Autoscale(lab.Pool{Shape: f.DeviceShape(1), Max: 0}, one)
	awaitAllIn(f, pods, two)
}

func TestProfilesCarryTopology(t *testing.T) {
	f := setUp(t)
	values, err := lab.ReadValues(fixture.Example("values-topology.yaml"))
	f.Must(err)
	f.Reinstall(values)
	twoProviders(f)
	submit := func(app string, options ...fixture.PodOption) []int {
		var pods []*corev1.Pod
		for i := range 4 {
			pods = append(pods, f.Submit(fmt.Sprint(app, "-", i), append(options, fixture.Labelled("app", app))...))
		}
		for _, pod := range pods {
			f.AwaitPhase(pod, corev1.PodRunning)
		}
		return running(f, client.MatchingLabels{"app": app})
	}
	if got := submit("spread"); !slices.Equal(got, []int{1, 1, 2}) {
		t.Errorf("the first profile placed %v", got)
	}
	if got := submit("near", fixture.Annotated(v1alpha1.ProfileAnnotation, "together")); slices.Max(got) != 4 {
		t.Errorf("the second profile placed %v", got)
	}
}

func TestBadTopology(t *testing.T) {
	f := setUp(t)
	rules := func(text string) fixture.PodOption {
		return fixture.Annotated(v1alpha1.TargetConstraintsAnnotation, "topology: "+text)
	}
	for text, cause := range map[string]string{
		"{spread: [{key: site, weight: 101}]}": "topology.spread[0].weight",
		"{togther: [site]}":                    `unknown field "topology.togther"`,
		"{forbid: ['a b']}":                    "topology.forbid[0]",
	} {
		f.Must(fixture.Contains(fmt.Sprint(f.Source.Client.Create(f.Ctx, f.Pod("bad", rules(text)))), cause))
	}

	pod := f.Submit("early", rules("{peers: {service: late}, spread: [{key: site}]}"))
	f.AwaitMessage(pod, `names "late", and there is no such Service`)
	f.Create(f.Source, &corev1.Service{ObjectMeta: f.Meta("late"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: labels.Set{"app": "x"}}})
	f.AwaitPhase(pod, corev1.PodRunning)
}
