package chaos

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"outrigger.dev/outrigger/internal/podgroup"
	"outrigger.dev/outrigger/test/chaos/history"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

const (
	arrivalInterval = 80 * time.Millisecond
	// maxInFlight pauses arrivals, and with them new faults, while the fleet catches up.
	maxInFlight = 100
	// maxCreating keeps the suite's retries from swamping the source while its webhook is down.
	maxCreating = 4
	// patience is how long one pod or one fault may take before it counts as stuck. It is less
	// than the 5 minutes after which the scheduler would retry a pod that Outrigger had forgotten.
	patience = 4 * time.Minute
)

// run carries out a plan.
type run struct {
	*fixture.Fixture
	recorder *history.Recorder
	creating chan struct{}

	mu sync.Mutex
	// inflicted counts the faults that have begun, by kind.
	inflicted map[string]int
}

func newRun(f *fixture.Fixture, recorder *history.Recorder) *run {
	return &run{Fixture: f, recorder: recorder, creating: make(chan struct{}, maxCreating), inflicted: map[string]int{}}
}

// play returns when every pod has come and gone and every fault is over. Once something is stuck,
// it starts nothing new.
func (r *run) play(ctx context.Context, pods []plannedPod, faults []fault) {
	disturbAllWrites(r.Lab, usualChance)
	defer disturbAllWrites(r.Lab, 0)
	turns := map[string]*sync.Mutex{}
	for _, f := range faults {
		turns[f.subject] = &sync.Mutex{}
	}

	var all sync.WaitGroup
	inFlight := make(chan struct{}, maxInFlight)
	for start := 0; start < len(pods) && !r.Failed(); start += batchInterval {
		batch := pods[start].batch
		for i, target := range r.Targets {
			target.Autoscaler.SetStock(batch.stock[i])
		}
		var members sync.WaitGroup
		for i := start; i < min(start+batchInterval, len(pods)); i++ {
			group := &all
			if pods[i].batch != nil {
				group = &members
			}
			inFlight <- struct{}{}
			group.Go(func() {
				defer func() { <-inFlight }()
				r.attempt(ctx, "pod "+pods[i].Name, func(ctx context.Context) error { return r.live(ctx, pods[i]) })
			})
			for ; len(faults) > 0 && faults[0].withPod <= i; faults = faults[1:] {
				f := faults[0]
				all.Go(func() {
					turns[f.subject].Lock()
					defer turns[f.subject].Unlock()
					r.attempt(ctx, f.kind, func(ctx context.Context) error { return r.inflict(ctx, f) })
				})
			}
			pause(ctx, arrivalInterval)
		}
		all.Go(func() {
			members.Wait()
			r.attempt(ctx, "removing "+batch.shape.Pool, func(ctx context.Context) error { return r.removeNodes(ctx, batch) })
		})
	}
	for _, target := range r.Targets {
		target.Autoscaler.SetStock(lab.InStock)
	}
	r.logf("all pods have arrived")
	all.Wait()
}

func (r *run) attempt(ctx context.Context, what string, step func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := step(ctx); err != nil {
		r.Errorf("%s: %v", what, err)
	}
}

// live creates a pod, deletes it when it has ended or is to be interrupted, and waits until all
// that came of it is gone. Its requests have no timeout of their own, lest one land late.
func (r *run) live(ctx context.Context, p plannedPod) error {
	pods := r.Source.Client
	r.creating <- struct{}{}
	err := insist(ctx, func() error { return client.IgnoreAlreadyExists(pods.Create(ctx, p.DeepCopy())) })
	<-r.creating
	if err != nil {
		return fmt.Errorf("creating it: %w", err)
	}

	var options []client.DeleteOption
	if p.interruption != nil {
		options = p.interruption.options
		pause(ctx, p.interruption.after)
	} else if err := r.await(ctx, p, func(events []history.Event) bool {
		// A gang scheduler would not bind a pod whose partner is gone.
		return hasEnded(events) && (p.Labels[podgroup.Label] == "" || hasEnded(r.recorder.Of(p.partner)))
	}); err != nil {
		return fmt.Errorf("it did not end: %w", err)
	}

	if err := insist(ctx, func() error { return client.IgnoreNotFound(pods.Delete(ctx, p.Pod, options...)) }); err != nil {
		return fmt.Errorf("deleting it: %w", err)
	}
	if err := r.await(ctx, p, func(events []history.Event) bool { return len(events) > 0 && len(history.Remaining(events)) == 0 }); err != nil {
		return fmt.Errorf("it was not cleared away: %w", err)
	}
	return nil
}

func hasEnded(events []history.Event) bool {
	return slices.ContainsFunc(events, func(e history.Event) bool { return e.Kind == history.Proxy && (e.Ended() || e.Gone) })
}

func (r *run) await(ctx context.Context, p plannedPod, done func([]history.Event) bool) error {
	if insist(ctx, func() error { return fixture.Want(done(r.recorder.Of(p.Name)), "not yet") }) == nil {
		return nil
	}
	// Outrigger's own account is no evidence, but it helps to find the cause.
	asking, cancel := context.WithTimeout(r.Ctx, 5*time.Second)
	defer cancel()
	var pod corev1.Pod
	if err := r.Source.Client.Get(asking, client.ObjectKeyFromObject(p.Pod), &pod); err != nil {
		return err
	}
	return fmt.Errorf("its conditions are %+v", pod.Status.Conditions)
}

func (r *run) inflict(ctx context.Context, f fault) error {
	end, err := f.begin(ctx)
	if err != nil {
		return err
	}
	r.logf("with pod %d, for %v: %s (%s)", f.withPod, f.duration.Round(100*time.Millisecond), f.kind, f.subject)
	r.mu.Lock()
	r.inflicted[f.kind]++
	r.mu.Unlock()
	pause(ctx, f.duration)
	return end(ctx)
}

func (r *run) removeNodes(ctx context.Context, b *batch) error {
	for _, target := range r.Targets {
		if err := insist(ctx, func() error {
			return target.Client.DeleteAllOf(ctx, &corev1.Node{}, client.MatchingLabels{lab.PoolLabel: b.shape.Pool})
		}); err != nil {
			return err
		}
	}
	return nil
}

// settle lets the last late writes land, gives Outrigger time to clear away what they made, and
// returns the whole history.
func (r *run) settle(ctx context.Context) []history.Event {
	if !r.Failed() {
		r.attempt(ctx, "settling", func(ctx context.Context) error {
			return insist(ctx, func() error {
				if outstanding := countWrites(r.Lab).Outstanding; outstanding > 0 {
					return fmt.Errorf("%d writes have yet to land", outstanding)
				}
				events, err := r.recorder.Events(ctx)
				if err != nil {
					return err
				}
				return fixture.Want(len(history.Remaining(events)) == 0, "objects remain")
			})
		})
	}
	events, err := r.recorder.Events(ctx)
	r.Must(err)
	return events
}

func (r *run) logf(format string, args ...any) {
	r.Helper()
	r.Logf("%s %s", time.Now().Format(timeOfDay), fmt.Sprintf(format, args...))
}
