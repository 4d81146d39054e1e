package placement

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/internal/affinity"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// awaitSite waits until a target's virtual node shows its cluster label.
func awaitSite(f *fixture.Fixture, target *lab.Cluster, site string) {
	f.Helper()
	node := f.VirtualNode(target)
	f.Await(f.Source, node, "has its site", func() error { return fixture.Want(node.Labels["site"] == site, "it has %v", node.Labels) })
}

func TestClusterLabelChoosesTheClusterAndIsLeftOutThere(t *testing.T) {
	f := setUp(t)
	for target, site := range map[*lab.Cluster]v1alpha1.LabelValue{two: "onprem", three: "cloud"} {
		f.EditTarget(target, func(object *v1alpha1.ClusterTarget) {
			object.Spec.ClusterLabels = map[string]v1alpha1.LabelValue{"site": site}
		})
		awaitSite(f, target, string(site))
	}
	requires := func(expression string) fixture.PodOption {
		return f.Spec("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [" + expression + "]}]}}}")
	}
	linux := f.Spec("nodeSelector: {kubernetes.io/os: linux}")

	// Kueue does this when it admits a pod.
	queued, queuedByAffinity := f.Submit("queued", linux, prefers(three), gated), f.Submit("queued-by-affinity", linux, prefers(two), gated)
	f.Edit(f.Source, queued, func() {
		queued.Spec.NodeSelector, queued.Spec.SchedulingGates = labels.Merge(queued.Spec.NodeSelector, labels.Set{"site": "onprem"}), nil
	})
	f.Edit(f.Source, queuedByAffinity, func() {
		added := f.Pod("", requires("{key: site, operator: In, values: [cloud]}")).Spec.Affinity
		queuedByAffinity.Spec.Affinity, queuedByAffinity.Spec.SchedulingGates = affinity.And(queuedByAffinity.Spec.Affinity, added), nil
	})
	for pod, target := range map[*corev1.Pod]*lab.Cluster{
		f.Submit("selector", prefers(three), f.Spec("nodeSelector: {site: onprem, kubernetes.io/os: linux}")):       two,
		f.Submit("affinity", prefers(two), linux, requires("{key: site, operator: In, values: [cloud, edge]}")):     three,
		f.Submit("neither", prefers(two), linux, requires("{key: site, operator: NotIn, values: [cloud, onprem]}")): one,
		queued:           two,
		queuedByAffinity: three,
	} {
		spec := f.AwaitRunningIn(pod, target).Spec
		if !labels.Equals(spec.NodeSelector, labels.Set{corev1.LabelOSStable: "linux"}) || affinity.RequiredNodes(&spec) != nil {
			t.Errorf("the delegate of %s selects %v and requires %v, want only its OS", pod.Name, spec.NodeSelector, affinity.RequiredNodes(&spec))
		}
	}
	f.AwaitMessage(f.Submit("nowhere", f.Spec("nodeSelector: {site: moon}")), "No target can take the pod", "its clusterLabels do not meet the pod's site")
}

func TestPodThatSelectsATargetsOwnLabelIsToldTheRemedy(t *testing.T) {
	f := setUp(t)
	label(f, two, labels.Set{"site": "onprem"})
	pod := f.Submit("pod", f.Spec("nodeSelector: {site: onprem}"))
	f.AwaitMessage(pod, "The pod selects site, which is a label of the target target-2 and not of its nodes: add it to that target's spec.clusterLabels.")
	awaitExplanation(f, pod.Name, "Z. That is in", "kubectl outrigger join target-2 --cluster-label site=")

	t.Log("The remedy works")
	f.Run("kubectl", "outrigger", "join", two.Name, "--cluster-label", "site=onprem")
	f.AwaitRunningIn(pod, two)
}

func TestMalformedClusterLabelIsRefused(t *testing.T) {
	f := setUp(t)
	for want, args := range map[string][]string{
		"each key must be that of a label": {"patch", "clustertarget", two.Name, "--type=merge", "--patch", `{"spec": {"clusterLabels": {"my site": "onprem"}}}`},
		"spec.clusterLabels.site":          {"patch", "clustertarget", two.Name, "--type=merge", "--patch", `{"spec": {"clusterLabels": {"site": "on prem"}}}`},
		"--cluster-label: Invalid value":   {"outrigger", "join", two.Name, "--cluster-label", "site=on prem"},
	} {
		if out, err := f.Try("kubectl", args...); err == nil || fixture.Contains(out, want) != nil {
			t.Errorf("kubectl %v: got %v and %q, want a refusal with %q", args, err, out, want)
		}
	}
}
