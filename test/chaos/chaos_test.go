// Package chaos runs pods through a lab in which things keep breaking, and then checks the
// history of every pod. `make chaos` is the long run.
//
// The seed fixes the pods and the faults, and their order. It cannot fix how processes interleave,
// so a failure comes with the whole history of the pods concerned.
package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"outrigger.dev/outrigger/test/chaos/history"
	"outrigger.dev/outrigger/test/fixture"
	"outrigger.dev/outrigger/test/lab"
)

// timeOfDay is the format of times in the lab's logs.
const timeOfDay = "15:04:05.000"

var (
	seed       = flag.Uint64("seed", 1, "seed of the pods and the faults")
	podCount   = flag.Int("pods", 250, "number of pods")
	faultCount = flag.Int("faults", len(faultKinds), "number of faults; the default is one of each kind")

	shared *lab.Lab
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *podCount < batchInterval || *podCount%2 != 0 || *faultCount < 0 {
		fmt.Fprintf(os.Stderr, "-pods must be even and at least %d, and -faults at least 0\n", batchInterval)
		os.Exit(2)
	}
	gangs, err := lab.ReadValues(fixture.Example("values-gangs.yaml"))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fixture.Main(m, lab.Options{
		TargetValues: gangs,
		Targets:      3,
		Autoscaler:   true,
		Gateways:     true,
		Seed:         *seed,
		SourceValues: lab.Values{"podGroupCRD": true, "source": lab.Values{
			// Short enough that faults lead to taints and to new leaders. With a shorter lease, no
			// leader lasts on a busy machine.
			"extraArgs": []string{"--silence-timeout=5s"},
			"schedulerConfig": lab.Values{
				"leaderElection": lab.Values{"leaseDuration": "8s", "renewDeadline": "7s", "retryPeriod": "500ms"},
			},
		}},
	}, func(l *lab.Lab) { shared = l })
}

func TestChaos(t *testing.T) {
	f := fixture.New(t, shared)
	random := rand.New(rand.NewPCG(*seed, 0))
	pods := planPods(f, random, *podCount)
	faults := planFaults(f.Lab, random, *faultCount, *podCount)
	prepareTargets(f, pods)
	recorder, err := history.Record(t.Context(), f.Lab, f.Namespace)
	f.Must(err)

	began := time.Now()
	r := newRun(f, recorder)
	stopEvicting := keepEvicting(f)
	r.play(t.Context(), pods, faults)
	evictions := stopEvicting()
	events := r.settle(t.Context())

	interrupted := sets.New[string]()
	for _, p := range pods {
		if p.interruption != nil {
			interrupted.Insert(p.Name)
		}
	}
	report := history.Check(events, interrupted)
	writes := countWrites(f.Lab)
	printSummary(report, r.inflicted, writes, evictions, len(events), time.Since(began))

	const maxStories = 5
	for i, violation := range report.Violations {
		t.Error(violation)
		if i < maxStories {
			t.Log(describe(recorder.Of(violation.Pod)))
		}
	}
	checkPairs(f, pods, recorder)
	if report.Pods != len(pods) {
		t.Errorf("the history has %d pods, want %d", report.Pods, len(pods))
	}
	if evictions.fewest < replicas-1 {
		t.Errorf("evictions left %d of %d replicas, and their budget lets one be down", evictions.fewest, replicas)
	}
	if report.MovedOffers == 0 || report.MovedCandidates == 0 || writes.Late == 0 || writes.Unanswered == 0 || evictions.evicted == 0 || evictions.refused == 0 {
		t.Error("the run proves little: it needs moved offers, moved candidates, late writes, lost replies, and evictions both allowed and refused")
	}
}

func describe(events []history.Event) string {
	var text strings.Builder
	for _, e := range events {
		fmt.Fprintf(&text, "\n%s %v", e.Seen.Format(timeOfDay), e)
	}
	return text.String()
}

func printSummary(report history.Report, inflicted map[string]int, writes lab.WriteCounts, evictions evictionCounts, events int, took time.Duration) {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer out.Flush()
	total := 0
	for _, count := range inflicted {
		total += count
	}
	fmt.Fprintf(out, "seed\t%d\n", *seed)
	fmt.Fprintf(out, "pods\t%d, of which %d succeeded\n", report.Pods, report.Succeeded)
	fmt.Fprintf(out, "faults\t%d\n", total)
	for _, kind := range slices.Sorted(maps.Keys(inflicted)) {
		fmt.Fprintf(out, "  %s\t%d\n", kind, inflicted[kind])
	}
	fmt.Fprintf(out, "writes\t%d, of which %d were late and %d lost their reply\n", writes.Total, writes.Late, writes.Unanswered)
	fmt.Fprintf(out, "offers moved\t%d\n", report.MovedOffers)
	fmt.Fprintf(out, "candidates moved\t%d\n", report.MovedCandidates)
	fmt.Fprintf(out, "evictions under a budget\t%d, and %d refused; at least %d of %d replicas ran\n", evictions.evicted, evictions.refused, evictions.fewest, replicas)
	fmt.Fprintf(out, "events checked\t%d\n", events)
	fmt.Fprintf(out, "violations\t%d\n", len(report.Violations))
	fmt.Fprintf(out, "time\t%v\n", took.Round(time.Second))
}

// insist repeats a step that another fault may get in the way of, until it works.
func insist(ctx context.Context, step func() error) error {
	for {
		err := step()
		if err == nil {
			return nil
		}
		if pause(ctx, 200*time.Millisecond); ctx.Err() != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func oneOf[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }
