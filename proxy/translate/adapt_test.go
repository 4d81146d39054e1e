package translate

import (
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/topology"
)

func TestRewrite(t *testing.T) {
	rules := []v1alpha1.ImageRewrite{{From: "example.com/team/app", To: "mirror/one"}, {From: "example.com", To: "mirror/all/"}, {From: "docker.io/", To: "mirror/hub"}}
	for image, want := range map[string]string{
		"nginx":                  "mirror/hub/library/nginx",
		"user/app:1":             "mirror/hub/user/app:1",
		"example.com/team/app:1": "mirror/one:1",
		"example.com/team/apple": "mirror/all/team/apple",
		"example.company/app":    "example.company/app",
		"example.com:5000/app":   "example.com:5000/app",
		"Not An Image":           "Not An Image",
	} {
		if got := rewrite(image, rules); got != want {
			t.Errorf("%s became %s, want %s", image, got, want)
		}
	}
}

func TestOnlyThePodsOwnSelectorLosesAClusterLabel(t *testing.T) {
	template := templateOf(t, `spec: {nodeSelector: {site: onprem, disk: ssd}}`)
	cluster := topology.ClusterLabels{Values: map[string]v1alpha1.LabelValue{"site": "onprem", "spot": "yes"}}
	Adaptation{ClusterLabels: cluster, NodeSelector: labels.Set{"spot": "yes"}}.ApplyTo(template)
	expect(t, "the selector", map[string]string{"disk": "ssd", "spot": "yes"}, template.Spec.NodeSelector)
}

func TestAFollowerStaysBesideItsLeader(t *testing.T) {
	for apart, terms := range map[string]int{"": 1, "rack": 0} {
		template := templateOf(t, `
metadata:
  labels: {leaderworkerset.sigs.k8s.io/group-key: a, leaderworkerset.sigs.k8s.io/worker-index: "1"}
  annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: rack}`)
		Adaptation{Apart: apart}.ApplyTo(template)
		expect(t, "the terms, with clusters told apart by "+apart, terms, len(template.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution))
	}
}
