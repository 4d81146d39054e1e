package fleet

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"outrigger.dev/outrigger/pkg/apis/v1alpha1"
	"outrigger.dev/outrigger/proxy/placement/reason"
	"outrigger.dev/outrigger/proxy/protocol"
	"outrigger.dev/outrigger/test/simulation/apiserver"
)

func (w *world) allOutOfStock() {
	for _, t := range w.targets {
		t.cloud.outOfStock = true
	}
}

// withNodes gives each target so many nodes, and no more to come.
func (w *world) withNodes(count int) {
	for _, t := range w.targets {
		t.addNodes(count)
		t.cloud.max = count
	}
	w.pass(3 * time.Second)
}

func (w *world) haveStarted(pods ...string) func() bool {
	return func() bool { return !slices.ContainsFunc(pods, func(pod string) bool { return w.where[pod] == "" }) }
}

func (w *world) usePolicy(spec string) *v1alpha1.PlacementPolicy {
	object := &v1alpha1.PlacementPolicy{ObjectMeta: inTeam("policy")}
	if err := yaml.UnmarshalStrict([]byte(spec), &object.Spec); err != nil {
		w.Fatal(err)
	}
	for i := range object.Spec.Tiers {
		tier := &object.Spec.Tiers[i]
		tier.WhenFull, w.targets[i].maxPods = cmp.Or(tier.WhenFull, v1alpha1.WhenFullDecline), int(ptr.Deref(tier.MaxPods, 0))
		tier.Name, tier.TargetSelector = w.targets[i].Name, &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.TargetLabel: w.targets[i].Name}}
	}
	object = apiserver.Create(w.source.Cluster, object)
	w.pass(time.Second)
	return object
}

func TestABacklogWaitsAtNoCostAndIsServedInOrder(t *testing.T) {
	each(t, 3, func(w *world) {
		w.allOutOfStock()
		pods := w.source.submit(job{pods: 300})
		w.pass(10 * time.Minute)
		rate := w.writesPerMinute(time.Hour)
		w.Logf("%.1f writes a minute", rate)
		if rate > 20 || w.candidates() != len(w.targets) || protocol.Awaits(&w.source.pod(pods[len(pods)-1]).Status) != reason.InLine {
			w.Fatalf("%d candidates\n%s", w.candidates(), w.source.describe())
		}

		w.Log("A new leader knows of the stock-outs")
		w.source.lead()
		if rate := w.writesPerMinute(time.Minute); rate > 100 || w.candidates() != len(w.targets) {
			w.Fatalf("it made %.0f writes, and has %d candidates", rate, w.candidates())
		}

		w.targets[1].addNodes(1)
		w.pass(5 * time.Second)
		if got := slices.Sorted(slices.Values(w.started)); !slices.Equal(got, pods[:gpusOnNode]) {
			w.Errorf("a new node went to %v", got)
		}
	})
}

func TestABacklogBehindACapWaitsAtNoCost(t *testing.T) {
	each(t, 2, func(w *world) {
		w.withNodes(2)
		w.usePolicy("{strategy: Required, tiers: [{maxPods: 4}]}")
		pods := w.source.submit(job{pods: 200, duration: time.Hour})
		w.pass(time.Minute)
		if rate := w.writesPerMinute(50 * time.Minute); rate > 0 {
			w.Errorf("%.1f writes a minute", rate)
		}
		w.pass(2 * time.Hour)
		if got := slices.Sorted(slices.Values(w.started)); !slices.Equal(got, pods[:12]) {
			w.Errorf("these have started: %v", got)
		}
	})
}

func TestNewGPUsGoByPriority(t *testing.T) {
	each(t, 3, func(w *world) {
		w.allOutOfStock()
		w.source.submit(job{pods: 4, gpus: 4})
		w.pass(10 * time.Minute)
		first := w.source.submit(job{pods: 2, gpus: 4, urgent: true})
		w.pass(time.Duration(60+w.rand.IntN(1800)) * time.Second)
		w.targets[w.rand.IntN(3)].addNodes(1)
		w.until(5*time.Second, "the urgent pods start", w.haveStarted(first...))
	})
}

func TestAnAutoscalerBuysInOneStep(t *testing.T) {
	each(t, 2, func(w *world) {
		w.until(5*time.Minute, "all start", w.haveStarted(w.source.submit(job{pods: 80})...))
		if first, second := w.targets[0].cloud.steps, w.targets[1].cloud.steps; !slices.Equal(first, []int{10}) || second != nil {
			w.Errorf("the targets bought %v and %v nodes", first, second)
		}
	})
}

func TestOnlyTheSurplusMovesOn(t *testing.T) {
	each(t, 2, func(w *world) {
		w.targets[0].cloud.max = 1
		w.until(20*time.Minute, "all start", w.haveStarted(w.source.submit(job{pods: 16})...))
		if first, second := len(w.targets[0].free), len(w.targets[1].free); first != 1 || second != 1 {
			w.Errorf("the targets bought %d and %d nodes", first, second)
		}
	})
}

func TestABacklogFindsStockThatReturns(t *testing.T) {
	each(t, 3, func(w *world) {
		w.allOutOfStock()
		pods := w.source.submit(job{pods: 1 + w.rand.IntN(80)})
		w.pass(2 * time.Hour)
		lucky := w.targets[w.rand.IntN(3)]
		lucky.cloud.outOfStock = false
		w.until(maxBackoff+15*time.Minute, "all start", w.haveStarted(pods...))
		if steps := lucky.cloud.steps; len(steps) > 2 {
			w.Errorf("it bought %v nodes", steps)
		}
	})
}

func TestALonePodGoesRoundEverMoreSlowly(t *testing.T) {
	each(t, 2, func(w *world) {
		w.allOutOfStock()
		pod := w.source.submit(job{pods: 1})[0]
		moves := func(over time.Duration) int {
			before := w.candidacies[pod]
			w.pass(over)
			return w.candidacies[pod] - before
		}
		if early, _, late := moves(10*time.Minute), moves(time.Hour), moves(time.Hour); early < 6 || late < 6 || late > 12 {
			w.Errorf("it moved %d times in the first ten minutes, and %d times in a later hour", early, late)
		}
	})
}

func TestFullTargetsServeTheirLineInOrder(t *testing.T) {
	for name, prepare := range map[string]func(*target){
		"at their pools' limit": func(*target) {},
		"with no autoscaler":    func(t *target) { t.cloud.max = 0 },
		"that cannot grow":      (*target).cannotGrow,
	} {
		t.Run(name, func(t *testing.T) {
			each(t, 2, func(w *world) {
				w.withNodes(1)
				prepare(w.targets[0])
				prepare(w.targets[1])
				w.source.submit(job{pods: gpusOnNode, only: "target-1"})
				var pods []string
				for range 100 {
					pods = append(pods, w.source.submit(job{pods: 1, duration: time.Duration(300+w.rand.IntN(600)) * time.Second})...)
				}
				w.until(8*time.Hour, "all start", w.haveStarted(pods...))
				w.Logf("%d writes for each pod", w.network.Writes()/len(pods))
				// The candidates in one target are in the order of its own queue.
				for turn, pod := range w.started[gpusOnNode:] {
					if late := turn - slices.Index(pods, pod); late > 4*gpusOnNode {
						w.Fatalf("%s started %d turns late", pod, late)
					}
				}
			})
		})
	}
}

func TestSmallPodsDoNotStarveAGang(t *testing.T) {
	each(t, 1, func(w *world) {
		w.withNodes(2)
		trickle := func(over time.Duration) {
			for range over / (30 * time.Second) {
				w.source.submit(job{pods: 1, duration: time.Duration(300+w.rand.IntN(600)) * time.Second})
				w.pass(30 * time.Second)
			}
		}
		trickle(20 * time.Minute)
		tooLarge := w.source.submit(job{pods: 3, gpus: 8, gang: true, duration: time.Minute})
		gang := w.source.submit(job{pods: 2, gpus: 8, gang: true, duration: time.Minute})
		if trickle(30 * time.Minute); !w.haveStarted(gang...)() {
			w.Fatalf("the gang waits\n%s", w.source.describe())
		}
		w.Log("One that fits nowhere blocks nobody")
		w.until(2*time.Hour, "all others start", func() bool { return len(w.started) == w.source.made-len(tooLarge) })
	})
}

func TestADeletedGangLeavesItsRoom(t *testing.T) {
	each(t, 2, func(w *world) {
		w.targets[0].cloud.max, w.targets[1].cloud.max = 0, 0
		deleted := w.source.submit(job{pods: 2, gpus: 4, gang: true, only: "target-2"})
		next := w.source.submit(job{pods: 2, gpus: 4, gang: true})
		w.pass(time.Minute)
		w.source.remove(deleted...)
		w.pass(time.Second)
		w.targets[1].addNodes(1)
		w.until(10*time.Second, "the next gang starts", w.haveStarted(next...))
	})
}

func TestATargetThatRejectsPodsIsTriedLast(t *testing.T) {
	each(t, 2, func(w *world) {
		w.withNodes(1)
		w.usePolicy("tiers: [{}, {}]")
		goesTo := func(want string) {
			w.Helper()
			pod := w.source.submit(job{pods: 1, duration: time.Second})[0]
			if w.pass(10 * time.Second); w.where[pod] != want {
				w.Fatalf("%s went to %q, want %s", pod, w.where[pod], want)
			}
		}
		w.targets[0].rejects = true
		goesTo("target-1")
		goesTo("target-2")
		w.targets[0].rejects = false
		w.pass(2 * time.Minute)
		goesTo("target-1")
		goesTo("target-1")
	})
}

var hours = flag.Int("hours", 2, "for how long pods arrive in the mixed scenario")

func TestAMixedLoadKeepsEveryCapAndEndsEveryPod(t *testing.T) {
	each(t, 3, func(w *world) {
		caps := []int{4 + w.rand.IntN(12), 4 + w.rand.IntN(12)}
		whenFull := []v1alpha1.WhenFull{v1alpha1.WhenFullWait, v1alpha1.WhenFullDecline}
		w.usePolicy(fmt.Sprintf("tiers: [{maxPods: %d, whenFull: %s}, {maxPods: %d, whenFull: %s}]", caps[0], whenFull[w.rand.IntN(2)], caps[1], whenFull[w.rand.IntN(2)]))
		for _, t := range w.targets {
			t.cloud.max = 1 + w.rand.IntN(3)
		}
		var pods []string
		for range *hours * 60 {
			switch t := w.targets[w.rand.IntN(3)]; w.rand.IntN(60) {
			case 0, 1:
				t.cloud.outOfStock = !t.cloud.outOfStock
			case 2:
				w.source.lead()
			case 3, 4, 5:
				pods = append(pods, w.source.submit(job{pods: 2 + w.rand.IntN(3), gpus: 1 + w.rand.IntN(2), gang: true, duration: 20 * time.Minute})...)
			case 6, 7, 8, 9:
				count := 1 + w.rand.IntN(12)
				pods = append(pods, w.source.submit(job{
					pods: count, claims: []int{0, 0, 1, count}[w.rand.IntN(4)],
					gpus: 1 << w.rand.IntN(4), urgent: w.rand.IntN(2) == 0, duration: time.Duration(1+w.rand.IntN(40)) * time.Minute,
				})...)
			}
			w.pass(time.Minute)
		}
		for _, t := range w.targets {
			t.cloud.outOfStock = false
		}
		w.until(48*time.Hour, "all start", w.haveStarted(pods...))
		w.Logf("%d pods, with %d writes for each", len(pods), w.network.Writes()/len(pods))
	})
}
