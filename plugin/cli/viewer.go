package cli

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/fleetsummary"
)

// viewer is what the user who asks about a namespace's pods can see, and may do.
type viewer struct {
	may rights
	// targets are by virtual node. One that the user cannot see is missing.
	targets map[string]seenTarget
}

type seenTarget struct {
	name        string
	silentSince *metav1.Time
}

// viewerIn reads the virtual nodes if the user may, as they are never behind, or else the namespace's FleetSummary.
func (c *Cluster) viewerIn(ctx context.Context, namespace string) viewer {
	v := viewer{may: c.rightsIn(ctx, namespace), targets: map[string]seenTarget{}}
	var nodes corev1.NodeList
	if c.List(ctx, &nodes, client.HasLabels{v1alpha1.VirtualNodeLabel}) == nil {
		for i := range nodes.Items {
			node := &nodes.Items[i]
			v.targets[node.Name] = seenTarget{node.Labels[v1alpha1.TargetLabel], fleetsummary.SilentSince(node)}
		}
	} else if summary, err := c.fleetSummary(ctx, namespace); err == nil {
		for _, t := range summary.Status.Targets {
			v.targets[t.Node] = seenTarget{t.Labels[v1alpha1.TargetLabel], t.SilentSince}
		}
	}
	return v
}

// nameOf returns the name of the target behind a virtual node, or the node's if that is unknown.
func (v viewer) nameOf(node string) string {
	return cmp.Or(v.targets[node].name, node)
}

func (c *Cluster) fleetSummary(ctx context.Context, namespace string) (*v1alpha1.FleetSummary, error) {
	summary := &v1alpha1.FleetSummary{}
	return summary, c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: v1alpha1.FleetSummaryName}, summary)
}
