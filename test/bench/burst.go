package main

import (
	"context"
	"fmt"

	"outrigger.dev/outrigger/test/lab"
)

func measureBursts(ctx context.Context, r *rig) error {
	var plain, proxied []burst
	var writes series
	add := func(to *[]burst, way route) error {
		b, err := r.allAtOnce(ctx, way, r.burst)
		if *to = append(*to, b); err != nil {
			return err
		}
		// The events of one burst would slow the next.
		return sleep(ctx, settle)
	}
	for run := range r.runs {
		if err := add(&plain, route{clusters: r.Targets}); err != nil {
			return err
		}
		counted, err := r.writesDuring(ctx, func() error {
			return r.profiled(ctx, fmt.Sprint("burst-", run+1), func() error { return add(&proxied, r.proxied) })
		})
		if err != nil {
			return err
		}
		if writes = append(writes, counted.total()/float64(r.burst)); run == r.runs-1 {
			r.attach("The writes of the last burst", counted.table(r.burst))
		}
	}

	r.note(fmt.Sprintf("Burst of %d pods, plain, pods a second", r.burst), each(plain, burst.rate))
	r.note("Plain pods bound a second, with no wait for kwok", each(plain, func(b burst) float64 { return float64(b.pods) / b.bound.Seconds() }))
	r.note("The machine's load in a plain burst, %", each(plain, func(b burst) float64 { return b.cpu.busy() }))
	r.note("Burst through Outrigger, pods a second", each(proxied, burst.rate))
	r.check("Outrigger's rate ÷ plain rate", each(proxied, burst.rate).over(each(plain, burst.rate)), atLeast(0.25))
	r.check("Our CPU time ÷ the API servers'", each(proxied, func(b burst) float64 {
		return b.cpu.ours().Seconds() / b.cpu.of[lab.APIServer].Seconds()
	}), atMost(0.25))
	r.note("Writes for each pod of a burst", writes)
	r.note("Our CPU time for each pod of a burst, ms", each(proxied, burst.ownCPU))

	for _, process := range []string{lab.APIServer, etcd, lab.Proxy, lab.Agent, lab.Kwok, lab.ControllerManager, lab.Scheduler, driver} {
		of := func(b burst) float64 { return b.perPod(b.cpu.of[process]) }
		c := cost{process, each(plain, of).median(), each(proxied, of).median()}
		r.costs = append(r.costs, c)
		fmt.Printf("  %s: %.2f ms plain, %.2f ms through Outrigger\n", c.process, c.plain, c.proxied)
	}
	return nil
}

func (b burst) ownCPU() float64 { return b.perPod(b.cpu.ours()) }
