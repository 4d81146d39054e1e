// Package nodegroups reads Cluster Autoscaler's status ConfigMap.
package nodegroups

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/internal/text"
	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
)

// StatusName is the name of that ConfigMap.
const StatusName = "cluster-autoscaler-status"

// In returns none for the plain text that releases before 1.30 write.
func In(status *corev1.ConfigMap) (groups []v1alpha1.NodeGroup) {
	var parsed struct {
		NodeGroups []struct {
			Name   string
			Health struct{ MaxSize int32 }
		}
	}
	_ = yaml.Unmarshal([]byte(status.Data["status"]), &parsed)
	for _, group := range parsed.NodeGroups {
		// On GKE the name is a URL.
		groups = append(groups, v1alpha1.NodeGroup{Name: text.Truncate(path.Base(group.Name), 256), MaxNodes: group.Health.MaxSize})
	}
	slices.SortFunc(groups, func(a, b v1alpha1.NodeGroup) int { return cmp.Compare(a.Name, b.Name) })
	return groups
}
