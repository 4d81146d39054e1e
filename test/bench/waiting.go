package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// measureWaiting shows what pods that fit nowhere cost the others, and an idle fleet.
func measureWaiting(ctx context.Context, r *rig) error {
	if err := r.checkIdle(ctx, "Idle"); err != nil {
		return err
	}
	healthy, err := r.sampleRuns(ctx, "healthy")
	if err != nil {
		return err
	}
	unplaceable := r.proxied
	unplaceable.unplaceable = true
	if _, err := r.allAtOnce(ctx, unplaceable, r.waiting); err != nil {
		return err
	}
	if err := r.awaitQuiet(ctx); err != nil {
		return err
	}
	condition := fmt.Sprintf("with %d pods that fit nowhere", r.waiting)
	if err := r.checkIdle(ctx, "Idle "+condition); err != nil {
		return err
	}
	burdened, err := r.sampleRuns(ctx, "waiting")
	if err != nil {
		return err
	}
	r.compare(condition, burdened, healthy, 1.2)

	// A policy's caps have every pod of the namespace counted.
	err = create(ctx, r.Source, &v1alpha1.PlacementPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "capped"},
		Spec:       v1alpha1.PlacementPolicySpec{Tiers: []v1alpha1.Tier{{Name: "all", MaxPods: new(int32(1_000_000))}}},
	})
	if err != nil {
		return err
	}
	if err := r.awaitQuiet(ctx); err != nil {
		return err
	}
	capped, err := r.sampleRuns(ctx, "capped")
	if err == nil {
		r.note("Latency with those and a PlacementPolicy ÷ healthy", capped.medians().over(healthy.medians()))
	}
	return err
}

// awaitQuiet waits for the writes that a burst leaves behind, such as its events.
func (r *rig) awaitQuiet(ctx context.Context) error {
	return lab.WaitFor(ctx, "the writes to stop", func(ctx context.Context) error {
		counted, err := r.writesDuring(ctx, func() error { return nil })
		return cmp.Or(err, fixture.Want(counted.total() == 0, "%v", counted))
	})
}

// awaitIdle waits until our processes have worked through what they were sent.
func (r *rig) awaitIdle(ctx context.Context) error {
	return lab.WaitFor(ctx, "our processes to rest", func(ctx context.Context) error {
		cpu, err := r.cpuDuring(func() error { return sleep(ctx, 3*time.Second) })
		return cmp.Or(err, fixture.Want(cpu.ours() < cpu.over/20, "they used %s in %s", cpu.ours(), cpu.over))
	})
}

func (r *rig) checkIdle(ctx context.Context, condition string) error {
	var cpu cpuTimes
	counted, err := r.writesDuring(ctx, func() (err error) {
		cpu, err = r.cpuDuring(func() error { return sleep(ctx, r.idle) })
		return err
	})
	if err != nil {
		return err
	}
	r.check(fmt.Sprintf("%s, writes in %s but for leases", condition, r.idle), series{counted.total()}, atMost(0))
	if len(counted) > 0 {
		r.attach(condition, counted.table(1))
	}
	r.check(condition+", all our processes, % of a core", series{100 * cpu.ours().Seconds() / cpu.over.Seconds()}, atMost(2))
	return nil
}
