package fleet

import (
	"cmp"
	"flag"
	"maps"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

var (
	benchDays      = flag.Float64("bench-days", 0, "run TestBenchFleet for so many days of each seed")
	benchFirstSeed = flag.Uint64("bench-first-seed", 1, "the first of its -seeds")
	benchTraces    = flag.String("bench-traces", "", "directory of spot traces to replay, one JSON file for each zone")
	benchPlot      = flag.String("bench-plot", "", "file to write its plot to, as SVG")
)

const (
	nodeTime, jobTime, jobsPerHour = 3 * time.Minute, time.Hour, 6
	serviceZones, replicas         = 3, 8
	spotPrice, onDemandPrice       = 1, 3
)

// contender has no strategy for Outrigger. It may use so many of the best zones.
type contender struct {
	name     string
	strategy strategy
	zones    int
}

const outriggerName, oracleName = "Outrigger", "oracle"

var contenders = []contender{
	{"one cluster", oneCluster, 1}, {"a candidate in every cluster", everyCluster, 99}, {"a fixed order", fixedOrder, 99}, {outriggerName, nil, 99}, {oracleName, oracle, 99},
}

// score is what a contender has achieved in a scene, over all seeds.
type score struct {
	// waits are from each job's arrival to its start, and restarts from the loss of its node to its next start. Both are of pods
	// that came while some zone had stock. stranded are the waits of all others, which would drown any difference.
	waits, restarts, stranded []time.Duration
	// needed counts the pods that found no free GPU when they came.
	bought, needed int
	// served is how long replicas have run, of wanted.
	spent          float64
	served, wanted time.Duration
}

func (s *score) add(more *score) {
	s.waits, s.restarts, s.stranded = append(s.waits, more.waits...), append(s.restarts, more.restarts...), append(s.stranded, more.stranded...)
	s.bought, s.needed, s.spent, s.served, s.wanted = s.bought+more.bought, s.needed+more.needed, s.spent+more.spent, s.served+more.served, s.wanted+more.wanted
}

// race is one contender in one scene.
type race struct {
	*world
	contender
	placer
	seed   uint64
	length time.Duration
	score
}

const jobsScene, silentScene, serviceScene = "jobs", "jobs, a third silent", "service"

var scenes = []string{jobsScene, silentScene, serviceScene}

// TestBenchFleet is `make bench-fleet`.
func TestBenchFleet(t *testing.T) {
	if *benchDays <= 0 {
		t.Skip("it is a benchmark: run `make bench-fleet`")
	}
	sweepPause = 6 * time.Hour
	debug.SetGCPercent(400)
	scores := compete(t, *benchFirstSeed, *seeds, time.Duration(*benchDays*24*float64(time.Hour)))
	printScores(t.Output(), scores)
	if *benchPlot != "" {
		if err := plotWaits(*benchPlot, scores[silentScene]); err != nil {
			t.Error(err)
		}
	}
}

// compete returns the scores by scene, and then by contender.
func compete(t *testing.T, firstSeed, seeds uint64, length time.Duration) map[string]map[string]*score {
	var mu sync.Mutex
	scores := map[string]map[string]*score{jobsScene: {}, silentScene: {}, serviceScene: {}}
	t.Run("races", func(t *testing.T) {
		for seed := firstSeed; seed < firstSeed+seeds; seed++ {
			traces := makeTraces(seed, length)
			if *benchTraces != "" {
				var err error
				if traces, err = readTraces(*benchTraces); err != nil {
					t.Fatal(err)
				}
			}
			for _, scene := range scenes {
				for _, c := range contenders {
					t.Run(scene+"/"+c.name, func(t *testing.T) {
						t.Parallel()
						result := runRace(t, scene, &race{contender: c, seed: seed, length: length}, traces)
						mu.Lock()
						defer mu.Unlock()
						scores[scene][c.name] = cmp.Or(scores[scene][c.name], &score{})
						scores[scene][c.name].add(result)
					})
				}
			}
		}
	})
	return scores
}

func runRace(t *testing.T, scene string, r *race, traces []*trace) *score {
	zones := len(traces)
	if scene == serviceScene {
		// One from each third of the zones, and on-demand.
		traces, zones = []*trace{traces[zones/6], traces[zones/2], traces[zones*5/6]}, serviceZones+1
	}
	// The order of their names says nothing of their stock.
	traces = slices.Clone(traces)
	rand.New(rand.NewPCG(r.seed, 3)).Shuffle(len(traces), func(i, j int) { traces[i], traces[j] = traces[j], traces[i] })
	run(t, r.seed, zones, r.strategy != nil, func(w *world) {
		// Each seed replays another part of a recorded trace.
		began := time.Now().Add(-time.Duration(r.seed%1000) * r.length)
		for i, zone := range w.targets {
			m := &market{inStock: always, price: onDemandPrice}
			if i < len(traces) {
				m = &market{inStock: func() bool { return traces[i].at(time.Since(began)) }, price: spotPrice, share: traces[i].share(), silent: scene == silentScene && i%3 == 0}
			}
			zone.sell(m, nodeTime)
		}
		if r.world, r.placer = w, (viaOutrigger{w}); r.strategy != nil {
			r.placer = newDirect(w, r.strategy, r.zones)
		}
		if scene == serviceScene {
			r.serve()
		} else {
			r.runJobs()
		}
		for _, zone := range w.targets {
			r.bought, r.spent = r.bought+len(zone.free), r.spent+zone.cloud.market.spent
		}
	})
	return &r.score
}

// onBound also tells a strategy.
func (r *race) onBound(then func(pod string, in *target)) {
	r.bound = func(pod string, in *target) {
		if d, ok := r.placer.(*direct); ok {
			d.bound(pod, in)
		}
		then(pod, in)
	}
}

// runJobs starts a job again, for the time that it has left, when it loses its node. One that still waits at the end counts until then.
func (r *race) runJobs() {
	type attempt struct {
		since time.Time
		left  time.Duration
		waits *[]time.Duration
	}
	waiting, running := map[string]attempt{}, map[string]attempt{}
	start := func(left time.Duration, waits *[]time.Duration) {
		if !slices.ContainsFunc(r.targets, func(zone *target) bool { return zone.cloud.market.inStock() }) {
			waits = &r.stranded
		}
		free := 0
		for _, zone := range r.targets {
			free += len(zone.idleSince) - len(zone.running)
		}
		if free <= len(waiting) {
			r.needed++
		}
		waiting[r.submit(job{duration: left}.template())] = attempt{time.Now(), left, waits}
	}
	stopWaiting := func(pod string) {
		a := waiting[pod]
		*a.waits = append(*a.waits, time.Since(a.since))
		delete(waiting, pod)
		running[pod] = attempt{since: time.Now(), left: a.left}
	}
	var ended []string
	r.onBound(func(pod string, _ *target) { stopWaiting(pod) })
	r.ended = func(pod string, _ corev1.PodPhase) { ended = append(ended, pod) }
	arrivals := rand.New(rand.NewPCG(r.seed, 2))
	for range r.length / time.Second {
		if arrivals.Float64() < jobsPerHour*time.Second.Hours() {
			start(jobTime, &r.waits)
		}
		r.tick()
		over := ended
		ended = nil
		r.pass(time.Second)
		for _, pod := range over {
			if left := running[pod].left - time.Since(running[pod].since); left > time.Minute {
				start(left, &r.restarts)
			}
			delete(running, pod)
			r.remove(pod)
		}
	}
	for pod := range waiting {
		stopWaiting(pod)
	}
}

// serve stands in for a ReplicaSet. The oracle moves every replica back as soon as a spot zone has stock, and also gets its room first.
func (r *race) serve() {
	// A replica that waits is in no target.
	pods, successors := map[string]*target{}, map[string]string{}
	var ended []string
	r.onBound(func(pod string, in *target) {
		if old, moves := successors[pod]; moves {
			delete(successors, pod)
			delete(pods, old)
			pods[pod], ended = in, append(ended, old)
		} else if _, isReplica := pods[pod]; isReplica {
			pods[pod] = in
		}
	})
	r.ended = func(pod string, _ corev1.PodPhase) {
		if _, isReplica := pods[pod]; isReplica {
			delete(pods, pod)
			ended = append(ended, pod)
		}
	}
	apiserver.Create(r.source.Cluster, &v1alpha1.PlacementPolicy{ObjectMeta: inTeam("cheapest"), Spec: v1alpha1.PlacementPolicySpec{
		Rebalance: v1alpha1.Rebalance{Enabled: true},
	}})
	for range r.length / time.Second {
		// An owner hears of a pod's end a moment after its target does.
		for len(pods)+len(ended) < replicas {
			pods[r.submit(newReplica())] = nil
		}
		for pod, in := range pods {
			if in == nil {
				continue
			}
			if r.served += time.Second; r.name == oracleName && in.cloud.market.price > spotPrice && !slices.Contains(slices.Collect(maps.Values(successors)), pod) {
				successors[r.submit(newReplica())] = pod
				waiting := r.placer.(*direct).waiting
				waiting[len(waiting)-1].below = onDemandPrice
			}
		}
		r.wanted += replicas * time.Second
		r.tick()
		over := ended
		ended = nil
		r.pass(time.Second)
		for _, pod := range over {
			r.remove(pod)
		}
	}
}

func newReplica() *corev1.Pod {
	pod := job{}.template()
	pod.Labels = map[string]string{"app": "web"}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "web", Controller: new(true)}}
	return pod
}
