package nodegroups

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

func TestIn(t *testing.T) {
	const whole = `
time: 2026-01-01 00:00:00.000000000 +0000 UTC
autoscalerStatus: Running
clusterWide:
  health: {status: Healthy}
nodeGroups:
- name: zone-b
  health: {status: Healthy, nodeCounts: {registered: {total: 1}}, cloudProviderTarget: 1, minSize: 0, maxSize: 3}
  scaleUp: {status: NoActivity}
- name: zone-a
  health: {status: Healthy, minSize: 0, maxSize: 10}
`
	for _, tc := range []struct {
		name, status string
		want         []v1alpha1.NodeGroup
	}{
		{"no status", "", nil},
		{"the plain text of old releases", "Cluster-autoscaler status at 2023-01-01:\nNodeGroups:\n  Name:   a\n  Health: Healthy (minSize=0, maxSize=3)\n\n  Name:   b\n", nil},
		{"in order of their names", whole, []v1alpha1.NodeGroup{{Name: "zone-a", MaxNodes: 10}, {Name: "zone-b", MaxNodes: 3}}},
		{
			"a URL, as on GKE", `nodeGroups: [{name: "https://example.com/zones/a/instanceGroups/gke-gpu-grp", health: {maxSize: 2}}]`,
			[]v1alpha1.NodeGroup{{Name: "gke-gpu-grp", MaxNodes: 2}},
		},
	} {
		if diff := cmp.Diff(tc.want, In(&corev1.ConfigMap{Data: map[string]string{"status": tc.status}})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.name, diff)
		}
	}
}

// The API server would refuse the whole summary.
func TestALongNameIsCut(t *testing.T) {
	groups := In(&corev1.ConfigMap{Data: map[string]string{"status": "nodeGroups: [{name: " + strings.Repeat("a", 300) + "}]"}})
	if len(groups) != 1 || len(groups[0].Name) > 256 {
		t.Errorf("got %v", groups)
	}
}
