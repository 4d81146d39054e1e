package virtualnode

import (
	"regexp"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

var earlier, now = time.Unix(100, 0), time.Unix(200, 0)

func expect(t *testing.T, what string, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestLabels(t *testing.T) {
	target := &Target{
		Node: "outrigger-a", Name: "a", Excluded: regexp.MustCompile("^(rack=r1|tier=)"),
		Labels: map[string]string{"tier": "own", "region": "own", v1alpha1.TargetLabel: "b", v1alpha1.TargetNamespaceLabel: "b"},
		Summary: &v1alpha1.ClusterSummaryStatus{Labels: map[string]string{
			"region": "theirs", "rack": "r1", "kubernetes.io/os": "linux", "kubernetes.io/hostname": "n1", "notgoogle.com/a": "kept",
			"karpenter.sh/nodepool": "", "eks.amazonaws.com/nodegroup": "", "cloud.google.com/gke-nodepool": "", "agentpool": "",
			"node-role.kubernetes.io/control-plane": "", "nvidia.com/gpu.deploy.driver": "",
		}},
	}
	want := map[string]string{
		"tier": "own", "region": "own", "kubernetes.io/os": "linux", "notgoogle.com/a": "kept",
		"outrigger.dev/virtual-node": "true", "outrigger.dev/target": "a", "type": "virtual-kubelet", "kubernetes.io/hostname": "outrigger-a",
		"node.kubernetes.io/exclude-from-external-load-balancers": "true", "multicluster.admiralty.io/cluster-target-name": "a",
	}
	expect(t, "a ClusterTarget's labels", want, target.labels())

	target.Namespace = "team"
	delete(want, "multicluster.admiralty.io/cluster-target-name")
	want["outrigger.dev/target-namespace"], want["multicluster.admiralty.io/target-namespace"], want["multicluster.admiralty.io/target-name"] = "team", "team", "a"
	expect(t, "a Target's labels", want, target.labels())
}

func TestLabelsThatAControllerReads(t *testing.T) {
	const pool, karpenters = "cloud.google.com/gke-nodepool", "karpenter.sh/nodepool"
	target := &Target{
		Node: "outrigger-a", Name: "a", Labels: map[string]string{"site": "own"}, ClusterLabels: map[string]v1alpha1.LabelValue{"site": "onprem"},
		Summary: &v1alpha1.ClusterSummaryStatus{Labels: map[string]string{"rack": "r1", pool: "gpu"}}, TopologyKeys: []string{"rack", "row", pool, karpenters},
	}
	valuesOn := func(node *corev1.Node) (values []string) {
		for _, key := range []string{"site", "rack", "row", pool, karpenters} {
			values = append(values, node.Labels[key])
		}
		return values
	}
	node, want := target.describe(&corev1.Node{}, earlier), []string{"onprem", "r1", "outrigger-a", "outrigger-a", ""}
	expect(t, "with one rack", want, valuesOn(node))

	// JobSet deletes a follower whose value is no longer that of its leader's Node.
	target.Summary = &v1alpha1.ClusterSummaryStatus{Labels: map[string]string{"row": "1"}}
	expect(t, "with several racks and one row", want, valuesOn(target.describe(node, now)))

	target.TopologyKeys = nil
	expect(t, "once those pods are gone", []string{"onprem", "", "1", "", ""}, valuesOn(target.describe(node, now)))
}

func TestDescribe(t *testing.T) {
	cpus := func(n string) corev1.ResourceList {
		return corev1.ResourceList{"cpu": resource.MustParse(n), "pods": {}}
	}
	summary := &v1alpha1.ClusterSummaryStatus{Labels: map[string]string{"region": "eu"}, KubernetesVersion: "v1.37.2", Capacity: cpus("16"), Free: cpus("4")}
	known := (&Target{Summary: summary, Requested: cpus("2"), Contact: Reachable}).describe(&corev1.Node{}, earlier)
	expect(t, "capacity", cpus("16"), known.Status.Capacity)
	expect(t, "allocatable, which is less only others' pods", cpus("6"), known.Status.Allocatable)
	expect(t, "the node after a restart", known, (&Target{}).describe(known, now))

	silent := (&Target{Contact: Silent, Problem: "cut"}).describe(known, now)
	expect(t, "a silent target's Ready", corev1.ConditionTrue, findCondition(silent, corev1.NodeReady).Status)
	expect(t, "its own condition", &corev1.NodeCondition{
		Type: conditionReachable, Status: corev1.ConditionFalse, Reason: "Silent", Message: "cut", LastTransitionTime: metav1.NewTime(now),
	}, findCondition(silent, conditionReachable))
	expect(t, "its node after a restart", silent, (&Target{}).describe(silent, now.Add(time.Hour)))

	empty := (&Target{Summary: &v1alpha1.ClusterSummaryStatus{}}).describe(known, now)
	expect(t, "the allocatable of no nodes", corev1.ResourceList{"pods": {}}, empty.Status.Allocatable)
	expect(t, "the region of no nodes", "", empty.Labels["region"])
}

func TestTaints(t *testing.T) {
	type taints = []corev1.Taint
	virtual := corev1.Taint{Key: "virtual-kubelet.io/provider", Value: "outrigger", Effect: corev1.TaintEffectNoSchedule}
	theirs := corev1.Taint{Key: corev1.TaintNodeOutOfService}
	silent := func(since time.Time) corev1.Taint {
		return corev1.Taint{Key: "outrigger.dev/unreachable", Effect: corev1.TaintEffectNoExecute, TimeAdded: &metav1.Time{Time: since}}
	}
	for _, tc := range []struct {
		name       string
		contact    Contact
		have, want taints
	}{
		{"ours is added to others'", Unsure, taints{theirs}, taints{theirs, virtual}},
		{"silence taints the node", Silent, taints{virtual}, taints{virtual, silent(now)}},
		{"and keeps its start", Silent, taints{virtual, silent(earlier)}, taints{virtual, silent(earlier)}},
		{"also across a restart", Unsure, taints{virtual, silent(earlier)}, taints{virtual, silent(earlier)}},
		{"contact lifts it", Reachable, taints{virtual, silent(earlier), theirs}, taints{virtual, theirs}},
	} {
		expect(t, tc.name, tc.want, (&Target{Contact: tc.contact}).taints(tc.have, now))
	}
}
