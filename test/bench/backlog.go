package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/lab"
)

// measureBacklog shows what pods cost while they wait for GPUs that no cloud has.
func measureBacklog(ctx context.Context, r *rig) error {
	for _, target := range r.Targets {
		target.Autoscaler.SetStock(lab.OutOfStock)
		target.Autoscaler.SetBackoff(5 * time.Minute) // As Cluster Autoscaler's first.
		target.Autoscaler.SetEnabled(true)
	}
	waiting := r.proxied
	waiting.unplaceable = true
	spread := waiting
	spread.spread = true
	capped := &v1alpha1.PlacementPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "capped"},
		Spec:       v1alpha1.PlacementPolicySpec{Strategy: v1alpha1.StrategyRequired, Tiers: []v1alpha1.Tier{{Name: "all", MaxPods: new(int32(warmUpPods + 2))}}},
	}
	for _, step := range []struct {
		condition string
		way       route
		pods      int
		policy    []client.Object
	}{
		{fmt.Sprintf("%d pods waiting, out of stock", r.waiting), waiting, r.waiting, nil},
		{fmt.Sprintf("%d more with a spread", r.waiting), spread, r.waiting, nil},
		{fmt.Sprintf("%d in all", r.running), waiting, r.running - 2*r.waiting, nil},
		{"those behind a cap", waiting, 0, []client.Object{capped}},
	} {
		if step.pods > 0 {
			if _, err := r.allAtOnce(ctx, step.way, step.pods); err != nil {
				return err
			}
		}
		if err := cmp.Or(create(ctx, r.Source, step.policy...), r.awaitQuiet(ctx)); err != nil {
			return err
		}
		var cpu cpuTimes
		counted, err := r.writesDuring(ctx, func() (err error) {
			cpu, err = r.cpuDuring(func() error { return sleep(ctx, r.idle) })
			return err
		})
		if err != nil {
			return err
		}
		r.check(step.condition+": writes in a minute", series{counted.total() / r.idle.Minutes()}, atMost(100))
		r.check(step.condition+": all our processes, % of a core", series{100 * cpu.ours().Seconds() / cpu.over.Seconds()}, atMost(2))
	}
	return nil
}

// measurePurchases counts the nodes that are bought for 16 pods, 8 to a node, if the first target can add only one.
func measurePurchases(ctx context.Context, r *rig) error {
	const pods = 16
	shape := lab.GPU.With(lab.ResourceGPU, "8")
	for i, target := range r.Targets {
		target.Autoscaler.SetPools(lab.Pool{Shape: shape, Max: 1 + 9*min(i, 1)})
		target.Autoscaler.SetIdleTime(time.Hour)
		target.Autoscaler.SetEnabled(true)
	}
	way := r.proxied
	way.gpu = true
	if _, err := r.allAtOnce(ctx, way, pods); err != nil {
		return err
	}
	if err := r.awaitQuiet(ctx); err != nil {
		return err
	}
	bought := 0
	for _, target := range r.Targets {
		var nodes corev1.NodeList
		if err := target.Client.List(ctx, &nodes, client.MatchingLabels{lab.PoolLabel: shape.Pool}); err != nil {
			return err
		}
		bought += len(nodes.Items)
	}
	r.check("Nodes bought for 16 pods, 8 to a node", series{float64(bought)}, atMost(2))
	return nil
}
