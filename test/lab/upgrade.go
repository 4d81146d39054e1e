package lab

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
)

// Upgrade moves a cluster to this checkout's chart and program, as `helm upgrade` does: first
// the objects, and then one replica at a time. It calls after with the name of each step.
func (c *Cluster) Upgrade(ctx context.Context, after func(step string)) error {
	c.release.mu.Lock()
	defer c.release.mu.Unlock()
	c.release.chart, c.release.program = "", ""
	deployments, objects, err := c.manifests(ctx, nil)
	if err == nil {
		err = c.applyRelease(ctx, objects)
	}
	if err != nil {
		return fmt.Errorf("upgrading the chart in %s: %w", c.Name, err)
	}
	after("chart")
	for _, deployment := range deployments {
		if err := c.roll(ctx, deployment, after); err != nil {
			return fmt.Errorf("upgrading %s in %s: %w", deployment.Name, c.Name, err)
		}
	}
	return nil
}

// roll replaces the leader last, so that the old program leads beside the new one for a while.
func (c *Cluster) roll(ctx context.Context, deployment *appsv1.Deployment, after func(step string)) error {
	w, err := c.prepareWorkload(ctx, deployment)
	if err != nil {
		return err
	}
	ordinals := w.ordinals()
	if leader, err := c.Leader(ctx, w.component); err == nil && leader == w.replicaName(0) {
		slices.Reverse(ordinals)
	}
	for _, i := range ordinals {
		for _, old := range c.removeReplica(w.component, w.replicaName(i)) {
			old.Stop(terminationGrace)
		}
		if err := c.runReplica(ctx, w, i); err != nil {
			return err
		}
		after(w.replicaName(i))
	}
	return nil
}
