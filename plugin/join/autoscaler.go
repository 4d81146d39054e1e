package join

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/internal/nodegroups"
)

// autoscaler is one that a cluster shows signs of, and the pools that it shows.
type autoscaler struct {
	name  string
	pools []string
}

func (a autoscaler) String() string {
	const most = 8
	switch {
	case len(a.pools) == 0:
		return a.name
	case len(a.pools) > most:
		return fmt.Sprintf("%s, with the pools %s and %d more", a.name, strings.Join(a.pools[:most], ", "), len(a.pools)-most)
	default:
		return a.name + ", with the pools " + strings.Join(a.pools, ", ")
	}
}

// autoscalers finds Cluster Autoscaler by its status ConfigMap, and Karpenter by its API. Either may be
// set up to have neither, so their events count too.
func (c *cluster) autoscalers(ctx context.Context) (found []autoscaler, err error) {
	var statuses corev1.ConfigMapList
	if err := c.List(ctx, &statuses, client.MatchingFields{metav1.ObjectNameField: nodegroups.StatusName}); err != nil {
		return nil, err
	}
	for _, status := range statuses.Items {
		found = append(found, autoscaler{"Cluster Autoscaler", nodeGroupsIn(&status)})
	}

	var pools metav1.PartialObjectMetadataList
	pools.SetGroupVersionKind(schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodePoolList"})
	if err := c.List(ctx, &pools); err == nil {
		karpenter := autoscaler{name: "Karpenter"}
		for _, pool := range pools.Items {
			karpenter.pools = append(karpenter.pools, pool.Name)
		}
		found = append(found, karpenter)
	} else if !meta.IsNoMatchError(err) {
		return nil, err
	}

	for _, source := range names.Autoscalers {
		if found != nil {
			break
		}
		var events corev1.EventList
		if err := c.List(ctx, &events, client.MatchingFields{"source": source}, client.Limit(1)); err != nil {
			return nil, err
		}
		if len(events.Items) > 0 {
			found = append(found, autoscaler{name: source})
		}
	}
	return found, nil
}

func nodeGroupsIn(status *corev1.ConfigMap) (groups []string) {
	for _, group := range nodegroups.In(status) {
		groups = append(groups, fmt.Sprintf("%q (up to %d nodes)", group.Name, group.MaxNodes))
	}
	return groups
}

// findAutoscalers says what can add nodes to the target, and reports whether there is surely nothing.
func (j *joiner) findAutoscalers(ctx context.Context) (none bool) {
	found, err := j.target.autoscalers(ctx)
	if err != nil {
		j.reportf("Warning: the target may have no autoscaler, in which case set spec.scaleUp.enabled: false: %v", err)
	}
	for _, a := range found {
		j.reportf("Target: nodes are added by %s", a)
	}
	return err == nil && found == nil
}
