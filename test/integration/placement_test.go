package integration

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// burst submits pods at once, and returns how many run on each virtual node.
func burst(f *fixture.Fixture, count int, options ...fixture.PodOption) map[string]int {
	f.Helper()
	var pods []*corev1.Pod
	for i := range count {
		pods = append(pods, f.Submit(fmt.Sprint("burst-", i), options...))
	}
	perNode := map[string]int{}
	for _, pod := range pods {
		f.AwaitPhase(pod, corev1.PodRunning)
		perNode[pod.Spec.NodeName]++
	}
	return perNode
}

func TestTwoPodsAtOnceTakeTheRoomOfTwoTargets(t *testing.T) {
	f := fixture.Parallel(t)
	f.AddDevices(two, 1)
	f.AddDevices(three, 1)
	want := map[string]int{fixture.NodeOf(two): 1, fixture.NodeOf(three): 1}
	if diff := cmp.Diff(want, burst(f, 2, f.NeedsDevice())); diff != "" {
		t.Errorf("pods per virtual node (-want +got):\n%s", diff)
	}
}

// shunning gives a pod anti-affinity to the pods labelled role=rival.
func shunning(pod *corev1.Pod) {
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey:   corev1.LabelHostname,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"role": "rival"}},
		}},
	}}
}

// addRoomOnPaper adds a node with free devices, and a rival that no summary shows.
func addRoomOnPaper(f *fixture.Fixture, target *lab.Cluster) {
	f.Helper()
	node := f.AddDevices(target, 4)
	rival := f.Pod("rival", fixture.NotElected, fixture.Labelled("role", "rival"))
	rival.Spec.NodeName = node.Name
	f.CreateForNow(target, rival)
	f.Await(target, rival, "runs", func() error { return fixture.Want(fixture.Ready(rival), "it is %s", rival.Status.Phase) })
}

func preferring(target *lab.Cluster) fixture.PodOption {
	return fixture.Annotated(v1alpha1.TargetConstraintsAnnotation, fmt.Sprintf(
		`{"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
			{"weight": 100, "preference": {"matchExpressions": [{"key": %q, "operator": "In", "values": [%q]}]}}]}}}`,
		v1alpha1.TargetLabel, target.Name))
}

func TestWrongSummarySendsThePodToTheNextTarget(t *testing.T) {
	f := fixture.Parallel(t)
	addRoomOnPaper(f, one)
	f.AddDevices(two, 4)

	f.AwaitRunningIn(f.Submit("control", f.NeedsDevice(), preferring(one)), one)
	f.AwaitRunningIn(f.Submit("shy", f.NeedsDevice(), preferring(one), shunning), two)
}

func TestOneTargetGrowsWhenEverySummaryIsWrong(t *testing.T) {
	f := fixture.Parallel(t)
	for _, target := range f.Targets {
		addRoomOnPaper(f, target)
	}
	pod := f.Submit("shy", f.NeedsDevice(), shunning)
	runsOnceANodeAppears(f, pod, f.DeviceShape(1), "didn't match pod anti-affinity rules")
}

func TestTargetConstraintsChooseTheCluster(t *testing.T) {
	f := fixture.Parallel(t)
	region := "nodeSelector: {" + corev1.LabelTopologyRegion + ": " + two.Region + "}"
	const admiralty = "multicluster.admiralty.io/"
	for name, option := range map[string]fixture.PodOption{
		"annotation": fixture.Annotated(v1alpha1.TargetConstraintsAnnotation, region),
		"node-name":  func(pod *corev1.Pod) { pod.Spec.NodeName = fixture.NodeOf(two) },
		"admiralty":  fixture.Annotated(admiralty+"proxy-pod-scheduling-constraints", region),
		"admiralty-spec": func(pod *corev1.Pod) {
			fixture.Annotated(admiralty+"use-constraints-from-spec-for-proxy-pod-scheduling", "")(pod)
			pod.Spec.NodeSelector = map[string]string{admiralty + "cluster-target-name": two.Name}
		},
		"node-selector": func(pod *corev1.Pod) {
			pod.Spec.NodeSelector = map[string]string{corev1.LabelTopologyRegion: two.Region}
		},
	} {
		f.AwaitRunningIn(f.Submit(name, option), two)
	}
}

func TestPodsThatWaitCountForSpreading(t *testing.T) {
	f := fixture.Parallel(t)
	onePerCluster := fixture.Annotated(v1alpha1.TargetConstraintsAnnotation, `
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
    - {topologyKey: outrigger.dev/target, labelSelector: {matchLabels: {app: replica}}}`)
	var pods []*corev1.Pod
	for i := range f.Targets {
		pods = append(pods, f.Submit(fmt.Sprint("replica-", i), f.NeedsDevice(), fixture.Labelled("app", "replica"), onePerCluster))
	}
	asked := map[*lab.Cluster]bool{}
	for _, pod := range pods {
		target, _ := f.AwaitCandidate(pod)
		asked[target] = true
	}
	if len(asked) != len(f.Targets) {
		t.Errorf("%d pods that shun each other wait in %d targets", len(pods), len(asked))
	}
}
