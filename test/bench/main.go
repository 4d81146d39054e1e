// Command bench measures Outrigger in the lab, against pods that are created straight in a
// target. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// sizes are how much work each measure does.
type sizes struct {
	// runs is how often a measure is repeated, and samples how many pods a run of latency has.
	runs, samples int
	// burst is the pods of one burst, of which there are enough to leave running pods.
	burst, running                      int
	waiting, targets, nodes, namespaces int
	// strangers are the pods in a target that are not ours.
	strangers int
	// quotaNodes and quotaPods are for the second scheduler.
	quotaNodes, quotaPods int
	// selected, large and sharing are the pods of a team that has a large selector, large pods, or shared ConfigMaps.
	selected, large, sharing, configMaps int
	// rest is how long a fleet, or a summary, is watched.
	rest time.Duration
	// idle is that for CPU time at rest. Go collects every two minutes, which a shorter time hits or misses.
	idle time.Duration
}

var (
	full = sizes{runs: 5, samples: 100, burst: 1000, running: 10000, waiting: 1000, targets: 100, nodes: 5000, namespaces: 500, strangers: 50000,
		quotaNodes: 1000, quotaPods: 1200,
		selected: 200, large: 30, sharing: 20, configMaps: 200, rest: 20 * time.Second, idle: 2 * time.Minute}
	small = sizes{runs: 2, samples: 10, burst: 50, running: 100, waiting: 20, targets: 6, nodes: 50, namespaces: 10, strangers: 100,
		quotaNodes: 20, quotaPods: 80,
		selected: 20, large: 4, sharing: 10, configMaps: 20, rest: 2 * time.Second, idle: 2 * time.Second}
)

// scenario is a series of measures in a lab of its own.
type scenario struct {
	name    string
	targets int
	run     func(context.Context, *rig) error
}

var scenarios = []scenario{
	{"latency", 3, measureLatency},
	{"waiting", 3, measureWaiting},
	{"backlog", 3, measureBacklog},
	{"purchases", 2, measurePurchases},
	{"burst", 3, measureBursts},
	{"scale", 3, measureScale},
	{"fleet", 3, measureFleet},
	{"namespaces", 1, measureNamespaces},
	{"neighbours", 1, measureNeighbours},
	{"summary", 1, measureSummary},
	{"strangers", 1, measureStrangers},
	{"scheduler", 1, measureScheduler},
}

type options struct {
	sizes
	// only names the scenarios to run.
	only []string
	// out is the directory for the report, the plot and the profiles.
	out     string
	profile bool
}

func main() {
	o := options{sizes: full}
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	only := flag.String("only", strings.Join(names, ","), "the scenarios to run, with commas between")
	quick := flag.Bool("small", false, "use sizes that only show that the benchmark works")
	runs := flag.Int("runs", full.runs, "how often to repeat each measure")
	flag.StringVar(&o.out, "out", "bin/bench-results", "the directory for the report, the plot and the profiles")
	flag.BoolVar(&o.profile, "profile", false, "write profiles, which slows what is measured")
	flag.CommandLine.Init("make bench, in BENCH_FLAGS", flag.ExitOnError)
	flag.Parse()
	if *quick {
		o.sizes = small
	}
	flag.Visit(func(set *flag.Flag) {
		if set.Name == "runs" {
			o.runs = *runs
		}
	})
	o.only = strings.Split(*only, ",")

	var err error
	switch unknown := slices.IndexFunc(o.only, func(name string) bool { return !slices.Contains(names, name) }); {
	case unknown >= 0:
		err = fmt.Errorf("there is no scenario %q: choose among %s", o.only[unknown], strings.Join(names, ", "))
	case flag.NArg() > 0:
		err = fmt.Errorf("%q is not a flag: choose scenarios with -only", flag.Arg(0))
	case o.runs < 1:
		err = errors.New("-runs must be at least 1")
	case runtime.GOOS != "linux":
		err = errors.New("it reads CPU time and memory from /proc, so it needs Linux")
	default:
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = run(ctx, o)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run prints the report, but saves only a whole one. A goal that is missed is no error.
func run(ctx context.Context, o options) (err error) {
	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return err
	}
	results := &report{flags: os.Args[1:], repeats: o.runs}
	for _, s := range scenarios {
		if err == nil && slices.Contains(o.only, s.name) {
			fmt.Printf("== %s\n", s.name)
			err = inLab(ctx, o, s, results)
		}
	}
	if fmt.Print("\n", results.markdown()); err != nil {
		return err
	}
	return results.save(o.out)
}
