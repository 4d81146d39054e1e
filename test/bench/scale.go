package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/internal/names"
	"outrigger.dev/outrigger/test/lab"
)

// footprint is what pods cost while some number of them run.
type footprint struct {
	running int
	memory
	*latencies
}

// measureScale compares a few running pods with many, and then restarts Outrigger under the many.
func measureScale(ctx context.Context, r *rig) error {
	empty, err := r.memory(ctx)
	if err != nil {
		return err
	}
	var prints []footprint
	running := warmUpPods
	for _, goal := range []int{r.running / 10, r.running} {
		for running < goal {
			count := min(r.burst, goal-running)
			if _, err := r.allAtOnce(ctx, r.proxied, count); err != nil {
				return err
			}
			running += count
			fmt.Printf("  %d pods run\n", running)
		}
		f := footprint{running: running}
		if err := r.awaitQuiet(ctx); err != nil {
			return err
		}
		if f.memory, err = r.memory(ctx); err != nil {
			return err
		}
		if f.latencies, err = r.sampleRuns(ctx, fmt.Sprint("scale-", goal)); err != nil {
			return err
		}
		running, prints = running+r.runs*r.samples, append(prints, f)
	}

	few, many := prints[0], prints[1]
	perPod := func(f footprint) float64 { return 1000 * (f.live - empty.live) / float64(max(f.running-warmUpPods, 1)) }
	against := fmt.Sprintf(" ÷ that with %d", few.running)
	r.note(fmt.Sprintf("Latency with %d running pods, ms", many.running), many.medians())
	r.check("That latency"+against, many.medians().over(few.medians()), atMost(1))
	r.note("That ratio for plain pods", many.plainMedians().over(few.plainMedians()))
	r.check("Our CPU time for each new pod"+against, many.ownCPU.over(few.ownCPU), atMost(1.1))
	r.note("The proxy's live memory for each running pod, KB", series{perPod(many)})
	r.check("That memory"+against, series{perPod(many) / perPod(few)}, atMost(1))
	if err := r.checkPeak(ctx, "The proxy's peak resident memory, MB"); err != nil {
		return err
	}
	if err := r.checkTakeovers(ctx); err != nil {
		return err
	}
	return r.checkRestarts(ctx)
}

func (r *rig) checkTakeovers(ctx context.Context) error {
	var took series
	for range r.runs {
		one, err := r.takeOver(ctx)
		if err != nil {
			return err
		}
		took = append(took, one.Seconds())
	}
	r.check("From a standby's taking the lease until a new pod runs, s", took, atMost(1))
	return nil
}

// standbyDelay is how long a new standby waits before it fills its caches.
const standbyDelay = 10 * time.Second

// takeOver kills the leading proxy, and times a pod that waits for the next.
func (r *rig) takeOver(ctx context.Context) (time.Duration, error) {
	leader, err := r.Source.Leader(ctx, lab.Proxy)
	if err := cmp.Or(err, sleep(ctx, standbyDelay), r.awaitIdle(ctx)); err != nil {
		return 0, err
	}
	b, err := r.newBatch(ctx, r.proxied, 1)
	if err != nil {
		return 0, err
	}
	defer b.stop()
	if err := cmp.Or(r.Source.Kill(leader), lab.WaitFor(ctx, "the webhook", func(ctx context.Context) error { return b.submit(ctx, 0) })); err != nil {
		return 0, err
	}
	running, err := b.nextArrival(ctx)
	if err != nil {
		return 0, err
	}
	lease, err := r.clients[r.Source].CoordinationV1().Leases(lab.Namespace).Get(ctx, names.Proxy, metav1.GetOptions{})
	if err != nil {
		return 0, err
	}
	return running.Sub(lease.Spec.AcquireTime.Time), r.Source.Start(ctx, leader)
}

func (r *rig) checkPeak(ctx context.Context, measure string) error {
	m, err := r.memory(ctx)
	if err == nil {
		r.check(measure, series{m.peak}, atMost(300))
	}
	return err
}

func (r *rig) checkRestarts(ctx context.Context) error {
	for _, component := range []string{lab.Proxy, lab.Agent} {
		var placed series
		for range r.runs {
			took, err := r.restart(ctx, component)
			if err != nil {
				return err
			}
			placed = append(placed, took.Seconds())
		}
		r.check(fmt.Sprintf("From kill -9 of every %s until each target has run a new pod, s", component), placed, atMost(10))
	}

	// With no new pod, so that every write is a needless one.
	counted, err := r.writesDuring(ctx, func() error {
		if err := errors.Join(r.killAndStart(ctx, lab.Proxy), r.killAndStart(ctx, lab.Agent)); err != nil {
			return err
		}
		return sleep(ctx, r.rest)
	})
	if err != nil {
		return err
	}
	var rewritten float64
	for kind, t := range counted {
		if strings.Contains(kind, " pod") {
			rewritten += t.count
		}
	}
	r.check("Writes to pods and chaperons after a restart", series{rewritten}, atMost(0))
	return r.checkPeak(ctx, "The proxy's peak resident memory after a restart, MB")
}

// restart includes the start of the processes, and so bounds the time from taking the lease.
func (r *rig) restart(ctx context.Context, component string) (time.Duration, error) {
	began := time.Now()
	if err := r.killAndStart(ctx, component); err != nil {
		return 0, err
	}
	err := inParallel(ctx, len(r.Targets), func(ctx context.Context, i int) error {
		pinned := r.proxied
		pinned.onlyIn = r.Targets[i]
		_, err := r.oneByOne(ctx, pinned, 1)
		return err
	})
	return time.Since(began), err
}

// killAndStart restarts all replicas of the source's proxy, or of the targets' agents.
func (r *rig) killAndStart(ctx context.Context, component string) error {
	clusters := r.Targets
	if component == lab.Proxy {
		clusters = []*lab.Cluster{r.Source}
	}
	return inParallel(ctx, len(clusters), func(ctx context.Context, i int) error {
		return errors.Join(clusters[i].Kill(component), clusters[i].Start(ctx, component))
	})
}
